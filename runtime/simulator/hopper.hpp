// The simulator's side of kernels/gemmsmith/target/hopper.hpp.
#pragma once

#include "gemmsmith/target/array.hpp"
#include "simulator/builtins.hpp"

namespace gemmsmith {
namespace simulator {

void mbarrier_init(u32 barrier, u32 arrivals);
void mbarrier_arrive(u32 barrier, int rank, u32 bytes);  // a negative rank is this block
void mbarrier_wait(u32 barrier, u32 parity);
void tma_load(u32 target, const TensorMap& map, const int* at, u32 barrier, int blocks);
void tma_store(const TensorMap& map, const int* at, u32 source);
void tma_store_wait(int pending);
void wgmma(const char* opcode, u64 a, u64 b, void* sums, bool keep, int transpose_a,
           int transpose_b);
void wgmma_commit();
void wgmma_wait(int pending);

}  // namespace simulator

using simulator::cluster_barrier;
using simulator::mbarrier_init;
using simulator::mbarrier_wait;
using simulator::wgmma_commit;

// These only instruct a compiler or a cache.
template <class Sum>
void hold_register(Sum& /*sum*/) {}
template <int Registers>
void shrink_registers() {}
template <int Registers>
void grow_registers() {}
inline void tma_prefetch_map(const TensorMap& /*map*/) {}
// Fences between proxies are not modelled; compute-sanitizer and the GPU tests cover them.
inline void async_fence() {}
inline void wgmma_fence() {}

inline void mbarrier_arrive(u32 barrier, int rank = -1) {
  simulator::mbarrier_arrive(barrier, rank, 0);
}
inline void mbarrier_arrive_expecting(u32 barrier, u32 bytes) {
  simulator::mbarrier_arrive(barrier, -1, bytes);
}
template <int Blocks>
void tma_load(u32 target, const TensorMap& map, Vec<int, 4> at, u32 barrier) {
  simulator::tma_load(target, map, at.elements, barrier, Blocks);
}
inline void tma_store(const TensorMap& map, Vec<int, 4> at, u32 source) {
  simulator::tma_store(map, at.elements, source);
}
template <int Pending>
void tma_store_wait() {
  simulator::tma_store_wait(Pending);
}
template <int Pending>
void wgmma_wait() {
  simulator::wgmma_wait(Pending);
}

}  // namespace gemmsmith
