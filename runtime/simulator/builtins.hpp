// What a simulated kernel calls. Every kernel includes this, so it includes no standard header.
#pragma once

#include "gemmsmith/arguments.hpp"

namespace gemmsmith::simulator {

// machine.cpp
int thread_id();
u32 block_id();
u32 block_count();
void barrier(int line);
void cluster_barrier();
void wave_sync();
int shuffle(int value, int lane);
int uniform(int value);
int count_lanes(bool vote);

// memory.cpp. Each checks an access and returns where to make it.
const void* global_read(const void* pointer, u32 bytes);
void* global_write(void* pointer, u32 bytes);
void allocate_lds(u32 bytes);
const void* lds_read(u32 address, u32 bytes);
void* lds_write(u32 address, u32 bytes);
void lds_load_blocks(u32 address, u32* words);

// formats.cpp
float from_f16(u16 bits);
u16 to_f16(float value);
u16 to_bf16(float value);

// matrix.cpp. `constants` are the instruction's other arguments.
void multiply(const char* opcode, const void* a, const void* b, void* sums,
              const int* constants = nullptr, int count = 0);

// hopper.cpp
void mbarrier_init(u32 barrier, u32 arrivals);
void mbarrier_arrive(u32 barrier, int rank, u32 bytes);  // a negative rank is this block
void mbarrier_wait(u32 barrier, u32 parity);
void tma_load(u32 target, const TensorMap& map, const int* at, u32 barrier, int blocks);
void tma_store(const TensorMap& map, const int* at, u32 source);
void tma_store_wait(int pending);
void wgmma(const char* opcode, u64 a, u64 b, void* sums, bool keep, int transpose_a, int transpose_b);
void wgmma_commit();
void wgmma_wait(int pending);

}  // namespace gemmsmith::simulator
