// The builtin layer of the simulator: it replaces kernels/gemmsmith/target, and nothing else.
#pragma once

#define GS_DEVICE inline
#define GS_KERNEL(threads, waves_per_simd, blocks_per_cu) extern "C" void
#define GS_ARGUMENTS(type) const type&
#define GS_UNROLL
#define GS_ROLLED
#define GS_AMDGCN(name) \
  simulator::MatrixBuiltin { #name }

#include "gemmsmith/target/array.hpp"
#include "simulator/builtins.hpp"
#include "simulator/hopper.hpp"

namespace gemmsmith {

using simulator::acquire_fence;
using simulator::block_count;
using simulator::block_id;
using simulator::count_lanes;
using simulator::count_lanes_before;
using simulator::from_f16;
using simulator::release_fence;
using simulator::shuffle;
using simulator::thread_id;
using simulator::uniform;
using simulator::wave_sync;

using f16 = u16;
using bf16 = u16;

// These are only hints to a compiler or a cache, so they do nothing here.
inline void dependent_launch_wait() {}
inline int opt_barrier(int value) { return value; }
template <class Accumulators>
void opt_barrier_acc(Accumulators& /*acc*/) {}
template <class T>
void opt_barrier_vgpr(T& /*value*/) {}
template <class T>
const T& read_on_use(const T& argument) {
  return argument;  // NOLINT(bugprone-return-const-ref-from-parameter): never a temporary
}
template <class T>
void preload(const T& /*arguments*/) {}
template <int Kind, int Count>
void schedule_next() {}
inline void schedule_fence() {}
template <int Priority>
void set_priority() {}

template <u32... Bytes>
u32 select_bytes(u32 low, u32 high) {
  u32 word = 0;
  ((word = word >> 8 | static_cast<u32>((u64{high} << 32 | low) >> 8 * Bytes) << 24), ...);
  return word;
}
inline u32 look_up_bytes(u32 low, u32 high, u32 indices) {
  u32 word = 0;
  for (int bit = 0; bit < 32; bit += 8)
    word |= static_cast<u32>((u64{high} << 32 | low) >> 8 * (indices >> bit & 7) & 0xff) << bit;
  return word;
}
inline u32 funnel_shift(u32 low, u32 high, u32 bytes) {
  return (u64{high} << 32 | low) >> 8 * bytes;
}
inline u32 pack_f16(float low, float high) {
  return simulator::to_f16(low) | u32{simulator::to_f16(high)} << 16;
}
inline u32 pack_bf16(float low, float high) {
  return simulator::to_bf16(low) | u32{simulator::to_bf16(high)} << 16;
}
inline u32 pack_finite_bf16(Vec<float, 2> x) { return pack_bf16(x[0], x[1]); }
// f32 has over twice the bits of either type, so rounding twice changes nothing.
template <Type In, class Operation>
u32 in_pairs(u32 a, u32 b, Operation operation) {
  const auto value = [](u32 bits) {
    return In == Type::f16 ? from_f16(bits) : __builtin_bit_cast(float, bits << 16);
  };
  return (In == Type::f16 ? pack_f16 : pack_bf16)(operation(value(a), value(b)),
                                                  operation(value(a >> 16), value(b >> 16)));
}
template <Type In>
u32 subtract_pairs(u32 a, u32 b) {
  return in_pairs<In>(a, b, [](float x, float y) { return x - y; });
}
template <Type In>
u32 multiply_pairs(u32 a, u32 b) {
  return in_pairs<In>(a, b, [](float x, float y) { return x * y; });
}
template <Type In>
u32 pair_of_e8m0(u32 both, int half) {
  return in_pairs<In>((both >> 16 * half & 0xffff) * 0x10001, 0x400040,
                      [](float x, float least) { return x * 0 + (x < least ? least : x); });
}
template <u32 Mask>
u32 masked_or(u32 bits, u32 others) {
  return (bits & Mask) | others;
}
template <bool E5M2>
u32 pack_fp8(float low, float high) {
  return simulator::to_fp8(low, E5M2) | u32{simulator::to_fp8(high, E5M2)} << 8;
}
inline float exp2(float x) { return __builtin_exp2f(x); }
inline float positive_part(float x) { return x < 0 ? 0 : x; }
inline float reciprocal(float x) { return 1 / x; }
inline float multiply_add(float a, float b, float c) {
  return static_cast<float>(static_cast<double>(a) * b + c);
}
inline double multiply_add(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline Vec<float, 2> multiply_add(Vec<float, 2> a, float b, float c) {
  return {multiply_add(a[0], b, c), multiply_add(a[1], b, c)};
}
inline double round_even(double x) { return __builtin_rint(x); }

template <class T>
T read_bytes(const void* source) {
  T value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}
template <class T>
T global_load(const void* pointer) {
  return read_bytes<T>(simulator::global_read(pointer, sizeof(T)));
}
// It takes whole, aligned chunks.
inline void prefetch_bytes(const void* pointer, int bytes) {
  simulator::global_read(pointer, 16);
  simulator::global_read(static_cast<const char*>(pointer) + bytes - 16, 16);
}
template <int Bytes>
u32 global_load_unaligned(const void* pointer) {
  u32 word = 0;
  for (int i = 0; i < Bytes; ++i)
    word |= u32{global_load<u8>(static_cast<const u8*>(pointer) + i)} << 8 * i;
  return word;
}
template <class T>
void global_store(void* pointer, T value) {
  __builtin_memcpy(simulator::global_write(pointer, sizeof value), &value, sizeof value);
}
template <class T>
T constant_load(const T* pointer) {
  return global_load<T>(static_cast<const void*>(pointer));
}
template <u32 Word>
char* constant_word() {
  static u32 word = Word;
  simulator::allow_reads(&word, sizeof word);
  return reinterpret_cast<char*>(&word);
}
template <class T>
void global_add(void* pointer, T value) {
  global_store<T>(pointer, global_load<T>(pointer) + value);
}

inline u64 atomic_load(u64* counter) { return *simulator::global_atomic(counter, false); }
inline void atomic_store(u64* counter, u64 value) {
  *simulator::global_atomic(counter, false) = value;
}
inline u64 atomic_increment(u64* counter) { return (*simulator::global_atomic(counter, true))++; }
inline void atomic_compare_swap(u64* counter, u64 expected, u64 value) {
  u64& found = *simulator::global_atomic(counter, false);
  if (found == expected) found = value;
}

class Buffer {
 public:
  Buffer(char* base, bool live) : base_(base), live_(live) {}

  template <Caching Policy = Caching::normal>
  void load(Vec<u32, 4>& v, u32 offset, u32 step, bool wanted) const {
    const char* from = source(u64{offset} + step, wanted);
    if (from != nullptr) v = global_load<Vec<u32, 4>>(from);
  }
  void load_word(u32& word, u32 offset, bool wanted) const {
    if (const char* from = source(offset, wanted)) word = global_load<u32>(from);
  }
  Vec<u32, 4> load_transposed(u32 offset, u32 step, bool wanted) const {
    Vec<u32, 4> given{};
    Vec<u32, 4> received;
    load(given, offset, step, wanted);
    simulator::transpose(&given, 2, sizeof given, &received);
    return received;
  }
  template <Caching Policy>
  void copy(u32 start, u32 offset, bool wanted) const {
    simulator::copy_lanes(start, source(offset, wanted));
  }

 private:
  // As on AMD hardware, an offset of 2 GiB or more is out of range and reads zeros.
  const char* source(u64 offset, bool wanted) const {
    return live_ && wanted && offset < 0x7ffffff0 ? base_ + offset : nullptr;
  }

  char* base_;
  bool live_;
};

template <int Bytes>
u32 allocate_lds() {
  simulator::allocate_lds(Bytes);
  return 0;
}
template <class T>
T lds_load(u32 address) {
  return read_bytes<T>(simulator::lds_read(address, sizeof(T)));
}
template <class T>
void lds_store(u32 address, T value) {
  __builtin_memcpy(simulator::lds_write(address, sizeof value), &value, sizeof value);
}
inline void lds_store_half(u32 address, u16 value) { lds_store(address, value); }
template <bool Transposes = false>
Vec<u32, 4> lds_load_blocks(u32 address) {
  Vec<u32, 4> words;
  simulator::lds_load_blocks(address, Transposes, words.elements);
  return words;
}
inline void barrier(int line = __builtin_LINE()) { simulator::barrier(line); }
inline void barrier_arrive(int line = __builtin_LINE()) { simulator::barrier_arrive(line); }
inline void barrier_wait(int line = __builtin_LINE()) { simulator::barrier_wait(line); }

template <class Run, int ElementBytes>
Run lds_load_transposed(u32 address) {
  Run run;
  simulator::transpose(simulator::lds_read(address, sizeof run), ElementBytes, sizeof run, &run);
  return run;
}
template <int Lines, int LineBytes, int Padding, Caching Policy>
void copy_box(u32 target, const char* source, u32 stride, int lines, int bytes) {
  simulator::copy_box(target, Lines, LineBytes, Padding, source, stride, lines, bytes);
}
template <int Pending>
void wait_for_copies() {
  simulator::wait_for_copies(Pending);
}

namespace simulator {

// Stands in for any __builtin_amdgcn matrix instruction. They differ in where their constants go,
// so the arguments are sorted by kind: the named ones are a, b, c and scales, and literals are
// constants.
struct MatrixBuiltin {
  const char* opcode;
  const void* inputs[4] = {};
  int constants[9] = {};
  int input_count = 0, constant_count = 0;

  template <class... Parameters>
  auto operator()(Parameters&&... arguments) {
    return sort(static_cast<Parameters&&>(arguments)...);
  }

  template <class Input>
  void take(const Input& input) {
    inputs[input_count++] = &input;
  }
  void take(int&& constant) { constants[constant_count++] = constant; }
  void take(bool&& constant) { take(int{constant}); }

  template <class First, class... Rest>
  auto sort(First&& first, Rest&&... rest) {
    take(static_cast<First&&>(first));
    return sort(static_cast<Rest&&>(rest)...);
  }
  template <class Accumulator, int N, class... Rest>
  Vec<Accumulator, N> sort(Vec<Accumulator, N>& c, Rest&&... rest) {
    (take(static_cast<Rest&&>(rest)), ...);
    Vec<Accumulator, N> d = c;
    multiply(opcode, inputs[0], inputs[1], &d, constants, constant_count,
             input_count > 2 ? inputs + 2 : nullptr);
    return d;
  }
};

}  // namespace simulator
}  // namespace gemmsmith
