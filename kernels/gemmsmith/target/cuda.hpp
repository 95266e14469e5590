// The builtin layer for NVIDIA Hopper; amdgpu.hpp documents the functions that both have.
#pragma once

#define GS_DEVICE __device__ __forceinline__
#define GS_KERNEL(threads, waves_per_simd, blocks_per_cu) \
  extern "C" __global__ void __launch_bounds__(threads, blocks_per_cu)
#define GS_ARGUMENTS(type) const __grid_constant__ type
#define GS_UNROLL _Pragma("unroll")
#define GS_ROLLED _Pragma("unroll 1")

#include "gemmsmith/target/array.hpp"

namespace gemmsmith {

GS_DEVICE int thread_id() { return static_cast<int>(threadIdx.x); }
GS_DEVICE u32 block_id() { return blockIdx.x; }
GS_DEVICE u32 block_count() { return gridDim.x; }

// Kernels start before their predecessor ends; none may touch global memory before this call.
GS_DEVICE void dependent_launch_wait() {
  asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");
}

template <class T>
GS_DEVICE void preload(const T& /*arguments*/) {}
GS_DEVICE int shuffle(int value, int lane) { return __shfl_sync(~0U, value, lane); }
GS_DEVICE int uniform(int value) { return shuffle(value, 0); }
GS_DEVICE int opt_barrier(int value) {
  asm volatile("" : "+r"(value));
  return value;
}
template <class Accumulators>
GS_DEVICE void opt_barrier_acc(Accumulators& /*acc*/) {}
template <class T>
GS_DEVICE void opt_barrier_vgpr(T& /*value*/) {}
template <class T>
GS_DEVICE const T& read_on_use(const T& argument) {
  return argument;
}
GS_DEVICE int count_lanes(bool vote) { return __popc(__ballot_sync(~0U, vote)); }
GS_DEVICE int count_lanes_before(bool vote) {
  return __popc(__ballot_sync(~0U, vote) & ((1U << threadIdx.x % 32) - 1));
}

template <u32 B0, u32 B1, u32 B2, u32 B3>
GS_DEVICE u32 select_bytes(u32 low, u32 high) {
  return __byte_perm(low, high, B0 | B1 << 4 | B2 << 8 | B3 << 12);
}
GS_DEVICE u32 look_up_bytes(u32 low, u32 high, u32 indices) {
  return __byte_perm(low, high, select_bytes<0, 2, 4, 4>(indices | indices >> 4, 0));
}
GS_DEVICE u32 funnel_shift(u32 low, u32 high, u32 bytes) {
  return __funnelshift_r(low, high, bytes * 8);
}

template <u32 Mask>
GS_DEVICE u32 masked_or(u32 bits, u32 others) {
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(bits) : "n"(Mask), "r"(others));
  return bits;
}

GS_DEVICE float from_f16(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
GS_DEVICE u32 pack_f16(float low, float high) {
  u32 bits;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}
GS_DEVICE u32 pack_bf16(float low, float high) {
  u32 bits;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(bits) : "f"(high), "f"(low));
  return bits;
}
GS_DEVICE u32 pack_finite_bf16(Vec<float, 2> x) { return pack_bf16(x[0], x[1]); }
template <Type In>
GS_DEVICE u32 subtract_pairs(u32 a, u32 b) {
  if constexpr (In == Type::f16) asm("sub.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (In == Type::bf16) asm("sub.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
template <Type In>
GS_DEVICE u32 multiply_pairs(u32 a, u32 b) {
  if constexpr (In == Type::f16) asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  if constexpr (In == Type::bf16) asm("mul.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
}
// The E8M0 scale in the exponent of one half of `both`, twice. Its 0 is a subnormal, and 255 NaN.
template <Type In>
GS_DEVICE u32 pair_of_e8m0(u32 both, int half) {
  static_assert(In == Type::bf16);
  u16 low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(both));
  u16 scale = half == 0 ? low : high;
  asm("max.bf16 %1, %1, %2; fma.rn.bf16 %1, %1, %3, %1; mov.b32 %0, {%1, %1};"
      : "=r"(both), "+h"(scale)
      : "h"(u16{0x40}), "h"(u16{0}));
  return both;
}
template <bool E5M2>
GS_DEVICE u32 pack_fp8(float low, float high) {
  u16 bits;
  if constexpr (E5M2) {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
  }
  return bits;
}
GS_DEVICE float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
GS_DEVICE float positive_part(float x) {
  asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(x));
  return x;
}
GS_DEVICE float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
GS_DEVICE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
GS_DEVICE Vec<float, 2> multiply_add(Vec<float, 2> a, float b, float c) {
  return {fmaf(a[0], b, c), fmaf(a[1], b, c)};
}
GS_DEVICE double round_even(double x) { return rint(x); }

template <class T>
GS_DEVICE T global_load(const void* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return *static_cast<const T*>(pointer);
}
template <int Bytes>
GS_DEVICE u32 global_load_unaligned(const void* pointer);  // only for MX, which Hopper lacks
template <class T>
GS_DEVICE void global_store(void* pointer, T value) {
  __builtin_assume(__isGlobal(pointer));
  *static_cast<T*>(pointer) = value;
}
template <class T>
GS_DEVICE T constant_load(const T* pointer) {
  return global_load<T>(pointer);
}
template <u32 Word>
GS_DEVICE char* constant_word() {
  static __device__ u32 word = Word;
  return reinterpret_cast<char*>(&word);
}
template <class T>
GS_DEVICE void global_add(void* pointer, T value) {
  atomicAdd(static_cast<T*>(pointer), value);
}

GS_DEVICE void release_fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }
GS_DEVICE void acquire_fence() { release_fence(); }
GS_DEVICE u64 atomic_load(u64* counter) { return *static_cast<volatile u64*>(counter); }
GS_DEVICE void atomic_store(u64* counter, u64 value) {
  *static_cast<volatile u64*>(counter) = value;
}
GS_DEVICE u64 atomic_increment(u64* counter) { return atomicAdd(counter, 1); }
GS_DEVICE void atomic_compare_swap(u64* counter, u64 expected, u64 value) {
  atomicCAS(counter, expected, value);
}

class Buffer {
 public:
  GS_DEVICE Buffer(char* base, bool live) : base_(base), live_(live) {}

  template <Caching Policy = Caching::normal>
  GS_DEVICE void load(Vec<u32, 4>& v, u32 offset, u32 step, bool wanted) const {
    // Adding inside the statement keeps the compiler from holding a 64-bit address for each load.
#define GS_LOAD(policy)                                                    \
  asm volatile(                                                            \
      "{\n\t.reg .pred p;\n\t.reg .u64 a;\n\tsetp.ne.b32 p, %6, 0;\n\t"    \
      "cvt.u64.u32 a, %5;\n\tadd.u64 a, a, %4;\n\t"                        \
      "@p ld.global" policy ".L2::256B.v4.b32 {%0, %1, %2, %3}, [a];\n\t}" \
      : "+r"(v[0]), "+r"(v[1]), "+r"(v[2]), "+r"(v[3])                     \
      : "l"(base_ + step), "r"(offset), "r"(static_cast<int>(live_ && wanted)))
    if constexpr (Policy == Caching::streaming) GS_LOAD(".L1::no_allocate");
    if constexpr (Policy == Caching::reused) GS_LOAD("");
    if constexpr (Policy == Caching::normal) GS_LOAD(".cg");
#undef GS_LOAD
  }
  GS_DEVICE void load_word(u32& word, u32 offset, bool wanted) const {
    asm volatile(
        "{\n\t.reg .pred p;\n\t.reg .u64 a;\n\tsetp.ne.b32 p, %3, 0;\n\t"
        "cvt.u64.u32 a, %2;\n\tadd.u64 a, a, %1;\n\t@p ld.global.b32 %0, [a];\n\t}"
        : "+r"(word)
        : "l"(base_), "r"(offset), "r"(static_cast<int>(live_ && wanted)));
  }
  // Each copy is a group of its own, so that waits count them as AMD's do.
  template <Caching Policy>
  GS_DEVICE void copy(u32 start, u32 offset, bool wanted) const {
    asm volatile(
        "{\n\t.reg .u64 a;\n\tcvt.u64.u32 a, %2;\n\tadd.u64 a, a, %1;\n\t"
        "cp.async.cg.shared.global.L2::128B [%0], [a], 16, %3;\n\tcp.async.commit_group;\n\t}" ::
            "r"(start + threadIdx.x % 32 * 16),
        "l"(base_), "r"(offset), "r"(live_ && wanted ? 16 : 0)
        : "memory");
  }

 private:
  char* base_;
  bool live_;
};

// Shared memory is dynamic, sized at launch, because static shared memory is limited to 48 KiB.
template <int Bytes>
GS_DEVICE u32 allocate_lds() {
  extern __shared__ __align__(1024) char memory[];
  return static_cast<u32>(__cvta_generic_to_shared(memory));
}
template <class T>
GS_DEVICE T lds_load(u32 address) {
  return *static_cast<const T*>(__cvta_shared_to_generic(address));
}
template <class T>
GS_DEVICE void lds_store(u32 address, T value) {
  *static_cast<T*>(__cvta_shared_to_generic(address)) = value;
}
// Each lane names one 16-byte row of four 8x8 blocks, and receives its mma.sync share of each.
// It can transpose each block.
template <bool Transposes = false>
GS_DEVICE Vec<u32, 4> lds_load_blocks(u32 address) {
  Vec<u32, 4> v;
#define GS_LOAD_BLOCKS(modifier)                                                              \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];" \
               : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3])                               \
               : "r"(address)                                                                 \
               : "memory")
  if constexpr (Transposes) GS_LOAD_BLOCKS(".trans");
  if constexpr (!Transposes) GS_LOAD_BLOCKS("");
  return v;
}
GS_DEVICE void prefetch_bytes(const void* pointer, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(pointer), "r"(bytes));
}
// Only declared, since no Hopper pipeline uses them.
GS_DEVICE void lds_store_half(u32 address, u16 value);
template <class Run, int ElementBytes>
GS_DEVICE Run lds_load_transposed(u32 address);

GS_DEVICE void barrier() { __syncthreads(); }
GS_DEVICE void barrier_arrive() { barrier(); }
GS_DEVICE void barrier_wait() {}
template <int Pending>
GS_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}
GS_DEVICE void wave_sync() { __syncwarp(); }

// ptxas takes no scheduling hints.
template <int Kind, int Count>
GS_DEVICE void schedule_next() {}
GS_DEVICE void schedule_fence() {}

}  // namespace gemmsmith

#include "gemmsmith/target/sm90.hpp"
