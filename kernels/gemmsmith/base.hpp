// Selects the builtin layer, the only code that differs between vendors and the simulator.
#pragma once

#include "gemmsmith/arguments.hpp"

namespace gemmsmith {
constexpr int kWaveSize = GS_WAVE_SIZE;
// A streaming load is non-temporal: the caches evict its line first.
enum class Caching : u8 { normal, streaming, reused };
}  // namespace gemmsmith

#if defined(GS_SIMULATOR)
#include "simulator/target.hpp"
#elif defined(__AMDGCN__)
#include "gemmsmith/target/amdgpu.hpp"
#else
#include "gemmsmith/target/cuda.hpp"
#endif

#define GS_SELDOM(condition) __builtin_expect(condition, 0)

namespace gemmsmith {

// The 16 bytes that one lane moves at a time.
using Chunk = Vec<u32, 4>;
constexpr int kChunkBytes = 16;

template <class To, class From>
GS_DEVICE To bit_cast(const From& value) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  __builtin_memcpy(&result, &value, sizeof result);  // nvcc cannot __builtin_bit_cast a struct
  return result;
}

GS_DEVICE constexpr int min(int a, int b) { return a < b ? a : b; }
GS_DEVICE constexpr int max(int a, int b) { return a < b ? b : a; }
GS_DEVICE constexpr int clamp(int x, int low, int high) { return min(max(x, low), high); }
GS_DEVICE constexpr u32 ceil_div(u32 a, u32 b) { return (a + b - 1) / b; }

// GPUs have no integer divider. A float reciprocal is exact for small numbers, at a fifth of the
// latency.
GS_DEVICE u32 quotient(u32 a, u32 b) {
#ifdef __AMDGCN__  // floats would move the scheduler to vector registers, which large tiles lack
  return a / b;
#else
  if (a >= 1 << 20) return a / b;
  return static_cast<u32>((static_cast<float>(a) + 0.5F) * reciprocal(static_cast<float>(b)));
#endif
}

GS_DEVICE int lane_id() { return thread_id() & (kWaveSize - 1); }
GS_DEVICE int wave_id() { return uniform(thread_id() / kWaveSize); }

GS_DEVICE char* address(const Matrix& matrix, u32 row, u32 column) {
  return matrix.data + row * matrix.row_stride + column * matrix.column_stride;
}

GS_DEVICE Matrix from_origin(Matrix matrix, u32 row, u32 column) {
  matrix.data = address(matrix, row, column);
  return matrix;
}

// Bit i of a lane or register index adds the i-th weight to a coordinate.
template <int... Weights>
struct BitMap {
  // A mask of the index bits whose weight is not zero.
  static constexpr int kBits = [] {
    int bits = 0;
    [[maybe_unused]] int bit = 0;
    ((bits |= int{Weights != 0} << bit++), ...);
    return bits;
  }();

  GS_DEVICE static constexpr int of([[maybe_unused]] int index) {
    int sum = 0;
    [[maybe_unused]] int bit = 0;
    ((sum |= (index >> bit++ & 1) * Weights), ...);
    return sum;
  }
};

template <class T, int Rows, int Columns, class Element>
GS_DEVICE void assign(T (&values)[Rows][Columns], const Element& element) {
  GS_UNROLL
  for (int n = 0; n < Rows * Columns; ++n) {
    values[n / Columns][n % Columns] = element(n / Columns, n % Columns);
  }
}

template <auto Value>
struct Constant {
  static constexpr auto value = Value;
};

// Calls `body` with a run-time index as a constant: registers cannot be indexed at run time.
template <int End, int Begin = 0, class Body>
GS_DEVICE void with_constant(int index, const Body& body) {
  if constexpr (End - Begin == 1) {
    body(Constant<Begin>{});
  } else if (index < (Begin + End) / 2) {
    with_constant<(Begin + End) / 2, Begin>(index, body);
  } else {
    with_constant<End, (Begin + End) / 2>(index, body);
  }
}

}  // namespace gemmsmith
