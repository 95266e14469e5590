// The builtin layer for AMD GPUs. It needs no HIP header, and tolerates one.
#pragma once

#define GS_DEVICE __attribute__((device, always_inline)) inline
#define GS_KERNEL(threads, waves_per_simd, blocks_per_cu)                          \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(threads, threads), \
                            amdgpu_waves_per_eu(waves_per_simd))) void
#define GS_ARGUMENTS(type) const type
#define GS_UNROLL _Pragma("unroll")
#define GS_ROLLED _Pragma("nounroll")
#define GS_AMDGCN(name) __builtin_amdgcn_##name

namespace gemmsmith {

template <class T, int N>
using Vec = T __attribute__((ext_vector_type(N)));
using f16 = _Float16;
using bf16 = __bf16;

template <class T>
using GlobalPointer = __attribute__((address_space(1))) T*;
template <class T>
using LdsPointer = __attribute__((address_space(3))) T*;
template <class T>
using ConstantPointer = const __attribute__((address_space(4))) T*;

GS_DEVICE int thread_id() { return static_cast<int>(__builtin_amdgcn_workitem_id_x()); }
GS_DEVICE u32 block_id() { return __builtin_amdgcn_workgroup_id_x(); }
GS_DEVICE u32 block_count() {
  // The first hidden argument, in code object versions 5 and later.
  return *(ConstantPointer<u32>)__builtin_amdgcn_implicitarg_ptr();
}
GS_DEVICE void dependent_launch_wait() {}
// Starts to bring aligned bytes to the L2, where one instruction can.
GS_DEVICE void prefetch_bytes(const void* /*pointer*/, int /*bytes*/) {}

// Moves a value that all lanes share to a scalar register.
GS_DEVICE int uniform(int value) { return __builtin_amdgcn_readfirstlane(value); }
// Stops the compiler from hoisting what derives from `value` and holding it across a main loop.
GS_DEVICE int opt_barrier(int value) {
  int zero = 0;  // scalar, since gfx1250 can constrain only its first 256 vector registers
  asm volatile("" : "+s"(zero));
  return value | zero;
}
// Fixes the register file that holds the accumulators. Otherwise clang 22 moves those of a large
// tile between VGPRs, AGPRs and scratch in every iteration of the main loop.
template <class Accumulators>
GS_DEVICE void opt_barrier_acc([[maybe_unused]] Accumulators& acc) {
#ifdef GS_ACCUMULATORS_IN_AGPRS
  asm volatile("" : "+a"(acc));
#elif !defined(__gfx1250__)  // where the constraint means the first 256 registers only
  if constexpr (sizeof(Accumulators) > sizeof(acc[0]))
    asm volatile("" : "+v"(acc));  // no constraint fits a one-element vector
#endif
}
// Forces a value to be computed or loaded by this point; clang 22 would put that off until its use.
template <class T>
GS_DEVICE void opt_barrier_vgpr(T& value) {
  asm volatile("" : "+v"(value));
}
// The kernel's only argument, read where it is used. Left to itself, clang 22 loads all of it on
// entry, runs out of scalar registers, and reserves scratch that it never touches.
template <class T>
GS_DEVICE const T& read_on_use(const T& /*argument*/) {
  auto pointer = (ConstantPointer<T>)__builtin_amdgcn_kernarg_segment_ptr();
  asm volatile("" : "+s"(pointer));
  return *(const T*)__builtin_align_down(pointer, 4);  // known alignment allows scalar byte loads
}
// Brings all the arguments to the scalar cache at once. Read on use, their cache lines would miss
// one after another, four of them before the first load of an operand.
template <class T>
GS_DEVICE void preload(const T& arguments) {
  constexpr int kLineBytes = 64, kLines = (sizeof(T) + kLineBytes - 1) / kLineBytes;
  u32 words[kLines + 1] = {block_count()};
  GS_UNROLL
  for (int i = 0; i < kLines; ++i) {
    words[i + 1] = ((ConstantPointer<u32>)&arguments)[i * kLineBytes / sizeof(u32)];
  }
  __builtin_amdgcn_sched_barrier(0);
  GS_UNROLL
  for (const u32 word : words) asm volatile("" : : "s"(word));
}
GS_DEVICE int shuffle(int value, int lane) { return __builtin_amdgcn_ds_bpermute(lane * 4, value); }
GS_DEVICE int count_lanes(bool vote) {
  return __builtin_popcountll(__builtin_amdgcn_ballot_w64(vote));
}
GS_DEVICE int count_lanes_before(bool vote) {
  const u64 votes = __builtin_amdgcn_ballot_w64(vote);
  const u32 low = __builtin_amdgcn_mbcnt_lo(static_cast<u32>(votes), 0);
  return static_cast<int>(kWaveSize == 32 ? low : __builtin_amdgcn_mbcnt_hi(votes >> 32, low));
}

// Picks four of the eight bytes of (low, high).
template <u32 B0, u32 B1, u32 B2, u32 B3>
GS_DEVICE u32 select_bytes(u32 low, u32 high) {
  return __builtin_amdgcn_perm(high, low, B0 | B1 << 8 | B2 << 16 | B3 << 24);
}
// The same, with an index in each byte of `indices`.
GS_DEVICE u32 look_up_bytes(u32 low, u32 high, u32 indices) {
  return __builtin_amdgcn_perm(high, low, indices);
}
GS_DEVICE u32 funnel_shift(u32 low, u32 high, u32 bytes) {
  return __builtin_amdgcn_alignbyte(high, low, bytes);
}

// In one instruction, which can have only one literal.
template <u32 Mask>
GS_DEVICE u32 masked_or(u32 bits, u32 others) {
  u32 mask = Mask;
  asm("" : "+s"(mask));
  return (bits & mask) | others;
}

GS_DEVICE float from_f16(u16 bits) { return static_cast<float>(__builtin_bit_cast(f16, bits)); }
GS_DEVICE u32 pack_f16(float low, float high) {
  return __builtin_bit_cast(u32, __builtin_convertvector((Vec<float, 2>{low, high}), Vec<f16, 2>));
}
GS_DEVICE u32 pack_bf16(float low, float high) {
  return __builtin_bit_cast(u32, __builtin_convertvector((Vec<float, 2>{low, high}), Vec<bf16, 2>));
}
// The same, for values under 2^111. Without an instruction for it, adding and taking off 65536
// times a value rounds it in fewer operations than integers do.
GS_DEVICE u32 pack_finite_bf16(Vec<float, 2> x) {
#if defined(__gfx950__) || defined(__gfx1250__)
  return pack_bf16(x[0], x[1]);
#else
  const Vec<float, 2> factor = 0x1p16F;
  x = __builtin_elementwise_fma(x, -factor, __builtin_elementwise_fma(x, factor, x));
  const auto bits = __builtin_bit_cast(Vec<u32, 2>, x);
  return select_bytes<2, 3, 6, 7>(bits[0], bits[1]);
#endif
}
// Arithmetic on both 16-bit halves of a word. Most AMD GPUs have it for f16 alone.
template <Type In>
GS_DEVICE u32 subtract_pairs(u32 a, u32 b) {
  static_assert(In == Type::f16);
  using Pair = Vec<f16, 2>;
  return __builtin_bit_cast(u32, __builtin_bit_cast(Pair, a) - __builtin_bit_cast(Pair, b));
}
template <Type In>
GS_DEVICE u32 multiply_pairs(u32 a, u32 b) {
  static_assert(In == Type::f16);
  using Pair = Vec<f16, 2>;
  return __builtin_bit_cast(u32, __builtin_bit_cast(Pair, a) * __builtin_bit_cast(Pair, b));
}
template <Type In>
GS_DEVICE u32 pair_of_e8m0(u32 both, int half);  // of bf16, so only in cuda.hpp
// Converts to the architecture's own fp8 encoding. The instruction does not saturate, so this
// clamps first, keeping NaN.
template <bool E5M2>
GS_DEVICE u32 pack_fp8(float low, float high);
#ifdef GS_FP8_FNUZ
template <bool E5M2>
GS_DEVICE u32 pack_fp8(float low, float high) {
  constexpr float kMax = E5M2 ? 57344 : GS_FP8_FNUZ ? 240 : 448;
  low = low > kMax ? kMax : low < -kMax ? -kMax : low;
  high = high > kMax ? kMax : high < -kMax ? -kMax : high;
  return (E5M2 ? __builtin_amdgcn_cvt_pk_bf8_f32(low, high, 0, false)
               : __builtin_amdgcn_cvt_pk_fp8_f32(low, high, 0, false)) &
         0xffff;
}
#endif
GS_DEVICE float exp2(float x) { return __builtin_amdgcn_exp2f(x); }
GS_DEVICE float positive_part(float x) { return x < 0 ? 0 : x; }  // keeps a NaN
GS_DEVICE float reciprocal(float x) { return __builtin_amdgcn_rcpf(x); }
GS_DEVICE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
GS_DEVICE double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
GS_DEVICE Vec<float, 2> multiply_add(Vec<float, 2> a, float b, float c) {
  // A packed FMA reads a pair of registers for each. Unless that pair is these two, its other half
  // may be the target of a load, which the FMA then waits for.
  Vec<float, 2> both{b, c};
#if defined(__GFX9__) || defined(__gfx1250__)
  asm("" : "+v"(both));
#endif
  return __builtin_elementwise_fma(a, both.xx, both.yy);
}
GS_DEVICE double round_even(double x) { return __builtin_rint(x); }

template <class T>
GS_DEVICE T global_load(const void* pointer) {
  return *(GlobalPointer<const T>)pointer;
}
template <int Bytes>
GS_DEVICE u32 global_load_unaligned(const void* pointer) {
  static_assert(Bytes == 1 || Bytes == 4);
  using Word [[gnu::aligned(1)]] = u32;
  return Bytes == 1 ? global_load<u8>(pointer)
                    : *(const __attribute__((address_space(1))) Word*)pointer;
}
template <class T>
GS_DEVICE void global_store(void* pointer, T value) {
  *(GlobalPointer<T>)pointer = value;
}
// For memory that this kernel never writes: a uniform address then takes a scalar load.
template <class T>
GS_DEVICE T constant_load(const T* pointer) {
  return *(ConstantPointer<T>)pointer;
}
// The address of a constant in global memory that holds `Word`.
template <u32 Word>
GS_DEVICE char* constant_word() {
  static constexpr u32 kWord = Word;
  return reinterpret_cast<char*>(const_cast<u32*>(&kWord));
}
constexpr int kAgentScope = 4;
template <class T>
GS_DEVICE void global_add(void* pointer, T value) {
#if __has_cpp_attribute(clang::atomic)  // clang 20 is given -munsafe-fp-atomics instead
  [[clang::atomic(no_remote_memory, no_fine_grained_memory, ignore_denormal_mode)]]
#endif
  {
    __hip_atomic_fetch_add((GlobalPointer<T>)pointer, value, __ATOMIC_RELAXED, kAgentScope);
  }
}

// A load's cache policy bits: TH_LOAD_NT from gfx12 on, nt on gfx942 and gfx950, and else slc.
template <Caching Policy>
#ifdef __GFX12__
constexpr int kPolicyBits = Policy == Caching::streaming ? 1 : 0;
#else
constexpr int kPolicyBits = Policy == Caching::streaming ? 2 : 0;
#endif

// Fences and relaxed atomics for the whole GPU, whose XCDs each have a write-back L2.
GS_DEVICE void release_fence() { __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent"); }
GS_DEVICE void acquire_fence() { __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent"); }
GS_DEVICE u64 atomic_load(u64* counter) {
  return __hip_atomic_load((GlobalPointer<u64>)counter, __ATOMIC_RELAXED, kAgentScope);
}
GS_DEVICE void atomic_store(u64* counter, u64 value) {
  __hip_atomic_store((GlobalPointer<u64>)counter, value, __ATOMIC_RELAXED, kAgentScope);
}
GS_DEVICE u64 atomic_increment(u64* counter) {
  return __hip_atomic_fetch_add((GlobalPointer<u64>)counter, 1, __ATOMIC_RELAXED, kAgentScope);
}
GS_DEVICE void atomic_compare_swap(u64* counter, u64 expected, u64 value) {
  __hip_atomic_compare_exchange_strong((GlobalPointer<u64>)counter, &expected, value,
                                       __ATOMIC_RELAXED, __ATOMIC_RELAXED, kAgentScope);
}

// 16-byte loads at offsets under 2 GiB from a uniform base.
class Buffer {
 public:
  GS_DEVICE Buffer(char* base, bool live)
      : resource_(
            __builtin_amdgcn_make_buffer_rsrc(base, 0, live ? 0x7fffffff : 0, GS_BUFFER_FLAGS)),
        base_(base),
        live_(live) {}

  // All lanes share `step`, which therefore needs no vector register. A load that is switched off
  // gives zeros here; on NVIDIA it leaves `v` as it is.
  template <Caching Policy = Caching::normal>
  GS_DEVICE void load(Vec<u32, 4>& v, u32 offset, u32 step, bool wanted) const {
    v = __builtin_amdgcn_raw_buffer_load_b128(
        resource_, masked(offset, wanted), live_ ? static_cast<int>(step) : 0, kPolicyBits<Policy>);
  }

  GS_DEVICE void load_word(u32& word, u32 offset, bool wanted) const {
    word = __builtin_amdgcn_raw_buffer_load_b32(resource_, masked(offset, wanted), 0, 0);
  }

  // Each group of eight lanes loads 8x8 16-bit elements, and a lane receives its column. RDNA4
  // only.
  GS_DEVICE Vec<u32, 4> load_transposed(u32 offset, u32 step, bool wanted) const;

  // Starts a copy to LDS at `start`, which all lanes share, plus 16 bytes for each lane.
  template <Caching Policy>
  GS_DEVICE void copy(u32 start, u32 offset, bool wanted) const;

 private:
  // Only the per-lane offset is range-checked on every architecture.
  GS_DEVICE static int masked(u32 offset, bool wanted) {
    return static_cast<int>(wanted ? offset : 0x80000000);
  }

  __amdgpu_buffer_rsrc_t resource_;
  char* base_;
  bool live_;
};

#if defined(__gfx1200__) || defined(__gfx1201__)
GS_DEVICE Vec<u32, 4> Buffer::load_transposed(u32 offset, u32 step, bool wanted) const {
  // It has no range check and needs all lanes, so those that are switched off point at zeros.
  static constexpr Vec<u32, 4> kZeros{};
  const bool reads = live_ && wanted;
  const char* const start = reads ? base_ + step : reinterpret_cast<const char*>(&kZeros);
  return (Vec<u32, 4>)__builtin_amdgcn_global_load_tr_b128_v8i16(
      (GlobalPointer<Vec<short, 8>>)(start + (reads ? offset : 0)));
}
#endif

template <int Bytes>
GS_DEVICE u32 allocate_lds() {
  __attribute__((shared, aligned(1024))) char memory[Bytes];
  return static_cast<u32>(reinterpret_cast<u64>((LdsPointer<char>)memory));
}
template <class T>
GS_DEVICE T lds_load(u32 address) {
  return *(LdsPointer<const T>)static_cast<u64>(address);
}
template <class T>
GS_DEVICE void lds_store(u32 address, T value) {
  *(LdsPointer<T>)static_cast<u64>(address) = value;
}
// Volatile, or the compiler would permute adjacent 16-bit values into one store.
GS_DEVICE void lds_store_half(u32 address, u16 value) {
  *(LdsPointer<volatile u16>)static_cast<u64>(address) = value;
}

GS_DEVICE void barrier_arrive();
GS_DEVICE void barrier_wait();
// s_barrier alone does not wait for LDS writes; the fences leave global loads in flight.
GS_DEVICE void barrier() {
#ifdef __gfx908__  // the compiler would drain global loads before the builtin
  asm volatile("s_waitcnt lgkmcnt(0)\n\ts_barrier" ::: "memory");
#elif defined(__gfx1250__)  // the builtin is miscompiled; see barrier_arrive
  barrier_arrive();
  barrier_wait();
#else
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local");
#endif
}
// Orders LDS accesses among the lanes of one wave.
GS_DEVICE void wave_sync() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront", "local");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront", "local");
}

// Tells the instruction scheduler to place `Count` instructions of this kind next.
template <int Kind, int Count>
GS_DEVICE void schedule_next() {
  if constexpr (Count > 0) __builtin_amdgcn_sched_group_barrier(Kind, Count, 0);
}
GS_DEVICE void schedule_fence() { __builtin_amdgcn_sched_barrier(0); }
// Of two waves on one SIMD, the one with the higher priority issues first.
template <int Priority>
GS_DEVICE void set_priority() {
  __builtin_amdgcn_s_setprio(Priority);
}

}  // namespace gemmsmith

#include "gemmsmith/target/amdgpu_copies.hpp"
