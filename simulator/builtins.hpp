// What a simulated kernel calls. Every kernel includes this, so it includes no standard header.
#pragma once

#include "gemmsmith/arguments.hpp"

namespace gemmsmith::simulator {

// machine.cpp
int thread_id();
u32 block_id();
u32 block_count();
void barrier(int line);
void barrier_arrive(int line);
void barrier_wait(int line);
void cluster_barrier();
void warpgroup_barrier(int warpgroup);
void wave_sync();
int shuffle(int value, int lane);
int uniform(int value);
int count_lanes(bool vote);
int count_lanes_before(bool vote);

// memory.cpp. Each checks an access and returns where to make it.
const void* global_read(const void* pointer, u32 bytes);
void* global_write(void* pointer, u32 bytes);
void allow_reads(const void* constant, u32 bytes);  // for a constant in the kernel's code
void allocate_lds(u32 bytes);
const void* lds_read(u32 address, u32 bytes);
void* lds_write(u32 address, u32 bytes);
void lds_load_blocks(u32 address, bool transposes, u32* words);

// coherence.cpp. Other blocks run before each atomic.
void release_fence();
void acquire_fence();
u64* global_atomic(u64* counter, bool synchronises);

// copies.cpp. A null source gives zeros.
void copy_lanes(u32 start, const char* source);
void copy_box(u32 target, int lines, int line_bytes, int padding, const char* source, u32 stride,
              int valid_lines, int valid_bytes);
void wait_for_copies(int pending);
void transpose(const void* given, int element_bytes, int bytes, void* result);

// formats.cpp
float from_f16(u16 bits);
u16 to_f16(float value);
u16 to_bf16(float value);
u8 to_fp8(float value, bool e5m2);  // saturates

// matrix.cpp. `constants` are the instruction's other arguments, and `scales` points at the
// two of an MX instruction.
void multiply(const char* opcode, const void* a, const void* b, void* acc,
              const int* constants = nullptr, int count = 0, const void* const* scales = nullptr);

}  // namespace gemmsmith::simulator
