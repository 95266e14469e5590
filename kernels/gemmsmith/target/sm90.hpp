// The builtin layer for Hopper's asynchronous units: mbarriers, TMA and wgmma.
#pragma once

// The four accumulators of a fragment as operands of an asm statement.
#define GS_FRAGMENT(kind, acc) kind((acc)[0]), kind((acc)[1]), kind((acc)[2]), kind((acc)[3])

// Ends the thread. Unlike after a return, ptxas keeps the code before it ahead of what follows.
#define GS_EXIT() asm volatile("exit;")

namespace gemmsmith {

GS_DEVICE u32 fetch_dynamic_tile(u32* counter) { return atomicAdd(counter, 1); }

template <int Registers>
GS_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}
template <int Registers>
GS_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

// True in one lane of a converged warp, in a way that lets ptxas use its uniform registers.
GS_DEVICE bool elect_one() {
  u32 elected;
  asm volatile("{\n\t.reg .pred p;\n\telect.sync _|p, ~0;\n\tselp.b32 %0, 1, 0, p;\n\t}"
               : "=r"(elected));
  return elected != 0;
}

GS_DEVICE void warpgroup_barrier(int warpgroup) {
  asm volatile("bar.sync %0, 128;" ::"r"(warpgroup + 1) : "memory");
}

// Tells the simulator that these bytes may be read before they are written.
GS_DEVICE void may_stay_unwritten(u32 /*address*/, int /*bytes*/) {}

// Publishes only initialised mbarriers, which spares the device-wide fence of a full release.
GS_DEVICE void cluster_barrier() {
  asm volatile(
      "fence.mbarrier_init.release.cluster;\n\tbarrier.cluster.arrive.relaxed;\n\tbarrier.cluster."
      "wait;" ::
          : "memory");
}

// Makes this thread's shared-memory writes visible to TMA.
GS_DEVICE void async_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

GS_DEVICE void mbarrier_init(u32 barrier, u32 arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}
GS_DEVICE void mbarrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}
// Arrives at the same barrier in block `rank` of the cluster.
GS_DEVICE void mbarrier_arrive(u32 barrier, u32 rank) {
  asm volatile(
      "{\n\t.reg .b32 remote;\n\tmapa.shared::cluster.u32 remote, %0, %1;\n\t"
      "mbarrier.arrive.shared::cluster.b64 _, [remote];\n\t}" ::"r"(barrier),
      "r"(rank)
      : "memory");
}
GS_DEVICE void mbarrier_arrive_expecting(u32 barrier, u32 bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}
// Waits until the phase of this parity is complete.
GS_DEVICE void mbarrier_wait(u32 barrier, u32 parity) {
  asm volatile(
      "{\n\t.reg .pred done;\n\tagain:\n\t"
      "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n\t"
      "@!done bra again;\n\t}" ::"r"(barrier),
      "r"(parity)
      : "memory");
}

// Starts a copy to shared memory.
template <int Bytes>
GS_DEVICE void copy_async(u32 target, const void* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(target), "l"(source), "n"(Bytes)
               : "memory");
}
// This lane arrives once its copies have landed.
GS_DEVICE void mbarrier_arrive_after_copies(u32 barrier) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(barrier) : "memory");
}

GS_DEVICE void prefetch_line(const void* pointer) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(pointer));
}
GS_DEVICE void tma_prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}
// Returns the evict-first L2 policy for a copy that `streams`, and otherwise 0, which means no
// policy: even evict_normal slows a line that several blocks read.
GS_DEVICE u64 cache_policy(bool streams) {
  u64 policy;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  return streams ? policy : 0;
}
#define GS_TENSOR_COPY(instruction, operands, policy)                                            \
  "{\n\t.reg .pred p;\n\tsetp.ne.b64 p, " policy                                                 \
  ", 0;\n\t"                                                                                     \
  "@p " instruction ".L2::cache_hint " operands ", " policy ";\n\t@!p " instruction " " operands \
  ";\n\t}"
#define GS_TENSOR_LOAD(modifiers, more)                                                       \
  asm volatile(                                                                               \
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" modifiers \
      " [%0], [%1, {%2, %3, %4}], [%5]" more ";" ::"r"(target),                               \
      "l"(&map), "r"(at.column), "r"(at.row), "r"(at.layer), "r"(barrier),                    \
      "l"(cache_policy(Streams)), "h"(static_cast<u16>((1 << Blocks) - 1))                    \
      : "memory")

// Copies one box to the same place in each of the cluster's first `Blocks` blocks.
template <int Blocks, bool Streams>
GS_DEVICE void tma_load(u32 target, const TensorMap& map, Coordinates at, u32 barrier) {
  if constexpr (Blocks == 1 && !Streams) GS_TENSOR_LOAD("", "");
  if constexpr (Blocks == 1 && Streams) GS_TENSOR_LOAD(".L2::cache_hint", ", %6");
  if constexpr (Blocks > 1 && !Streams) GS_TENSOR_LOAD(".multicast::cluster", ", %7");
  if constexpr (Blocks > 1 && Streams)
    GS_TENSOR_LOAD(".multicast::cluster.L2::cache_hint", ", %7, %6");
}
GS_DEVICE void tma_store(const TensorMap& map, Coordinates at, u32 source, u64 policy) {
  asm volatile(GS_TENSOR_COPY("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group",
                              "[%0, {%1, %2, %3}], [%4]",
                              "%5") "\n\tcp.async.bulk.commit_group;" ::"l"(&map),
               "r"(at.column), "r"(at.row), "r"(at.layer), "r"(source), "l"(policy)
               : "memory");
}
// Waits until all but this thread's last `Pending` stores have read their source.
template <int Pending>
GS_DEVICE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

// The inverse of lds_load_blocks. It can transpose each block.
template <bool Transposes = false>
GS_DEVICE void lds_store_blocks(u32 address, const u32 (&v)[4]) {
#define GS_STORE_BLOCKS(modifier)                                    \
  asm volatile("stmatrix.sync.aligned.m8n8.x4" modifier              \
               ".shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(address), \
               "r"(v[0]), "r"(v[1]), "r"(v[2]), "r"(v[3])            \
               : "memory")
  if constexpr (Transposes) GS_STORE_BLOCKS(".trans");
  if constexpr (!Transposes) GS_STORE_BLOCKS("");
}

// Accesses that may be narrower than the words that the simulator tracks.
template <class T>
GS_DEVICE T lds_load_element(u32 address) {
  return lds_load<T>(address);
}
template <class T>
GS_DEVICE void lds_store_element(u32 address, T value) {
  lds_store(address, value);
}

GS_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
GS_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int Pending>
GS_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}
// Keeps the compiler from moving a use of an accumulator across a wgmma fence or wait.
GS_DEVICE void hold_register(float& value) { asm volatile("" : "+f"(value)::"memory"); }
GS_DEVICE void hold_register(u32& value) { asm volatile("" : "+r"(value)::"memory"); }
GS_DEVICE void hold_register(int& value) { asm volatile("" : "+r"(value)::"memory"); }

}  // namespace gemmsmith
