// The simulator's side of kernels/gemmsmith/target/sm90.hpp.
#pragma once

#include "simulator/builtins.hpp"

namespace gemmsmith {
namespace simulator {

void mbarrier_init(u32 barrier, u32 arrivals);
void mbarrier_arrive(u32 barrier, int rank, u32 bytes);  // a negative rank is this block
void mbarrier_wait(u32 barrier, u32 parity);
void copy_async(u32 target, const void* source, int bytes);
void mbarrier_arrive_after_copies(u32 barrier);
void tma_load(u32 target, const TensorMap& map, Coordinates at, u32 barrier, int blocks);
void tma_store(const TensorMap& map, Coordinates at, u32 source);
void tma_store_wait(int pending);
// A is the lane's `registers`, unless they are null.
void wgmma(const char* opcode, u64 a, u64 b, void* sums, bool keep, int transpose_a,
           int transpose_b, const void* registers = nullptr);
void wgmma_commit();
void wgmma_wait(int pending);

}  // namespace simulator

using simulator::cluster_barrier;
using simulator::mbarrier_arrive_after_copies;
using simulator::mbarrier_init;
using simulator::mbarrier_wait;
using simulator::warpgroup_barrier;
using simulator::wgmma_commit;

#define GS_EXIT() return

template <int Bytes>
void copy_async(u32 target, const void* source) {
  simulator::copy_async(target, source, Bytes);
}

// These are only hints to a compiler or a cache, so they do nothing here.
template <class Sum>
void hold_register(Sum& /*acc*/) {}
template <int Registers>
void shrink_registers() {}
template <int Registers>
void grow_registers() {}
inline u64 cache_policy(bool /*streams*/) { return 0; }
inline void prefetch_line(const void* /*pointer*/) {}
inline void tma_prefetch_map(const TensorMap& /*map*/) {}
// Fences between proxies are not modelled; compute-sanitizer and the GPU tests cover them.
inline void async_fence() {}
inline void wgmma_fence() {}

inline bool elect_one() { return simulator::thread_id() % 32 == 0; }
inline u32 fetch_dynamic_tile(u32* counter) {
  return (*static_cast<u32*>(simulator::global_write(counter, sizeof *counter)))++;
}
// Fills the bytes with NaN, which shows in any stored result that depends on them.
inline void may_stay_unwritten(u32 address, int bytes) {
  if (simulator::thread_id() == 0)
    __builtin_memset(simulator::lds_write(address, bytes), 0xff, bytes);
}

template <class T>
T lds_load_element(u32 address) {
  return static_cast<const T*>(simulator::lds_read(address & ~3U, 4))[address % 4 / sizeof(T)];
}
template <class T>
void lds_store_element(u32 address, T value) {
  void* const word = simulator::lds_write(address & ~3U, sizeof(T) < 4 ? 4 : sizeof(T));
  __builtin_memcpy(static_cast<char*>(word) + address % 4, &value, sizeof value);
}

// stmatrix: row r of block b is at lane 8b + r's address, and lanes 4r to 4r + 3 hold its words.
// Transposed, they hold its column r.
template <bool Transposes = false>
void lds_store_blocks(u32 address, const u32 (&words)[4]) {
  const int lane = simulator::thread_id() % 32;
  const auto row = [&](int index) -> u32 {
    return simulator::shuffle(static_cast<int>(address), index);
  };
  for (int block = 0; block < 4; ++block) {
    if constexpr (Transposes) {
      for (int i = 0; i < 2; ++i) {
        lds_store_element<u16>(row(8 * block + lane % 4 * 2 + i) + lane / 4 * 2,
                               words[block] >> 16 * i);
      }
    } else {
      lds_store_element(row(8 * block + lane / 4) + lane % 4 * 4, words[block]);
    }
  }
}

inline void mbarrier_arrive(u32 barrier, int rank = -1) {
  simulator::mbarrier_arrive(barrier, rank, 0);
}
inline void mbarrier_arrive_expecting(u32 barrier, u32 bytes) {
  simulator::mbarrier_arrive(barrier, -1, bytes);
}
template <int Blocks, bool Streams>
void tma_load(u32 target, const TensorMap& map, Coordinates at, u32 barrier) {
  simulator::tma_load(target, map, at, barrier, Blocks);
}
inline void tma_store(const TensorMap& map, Coordinates at, u32 source, u64 /*policy*/) {
  simulator::tma_store(map, at, source);
}
template <int Pending>
void tma_store_wait() {
  if (elect_one()) simulator::tma_store_wait(Pending);
}
template <int Pending>
void wgmma_wait() {
  simulator::wgmma_wait(Pending);
}

}  // namespace gemmsmith
