// Reads and writes short runs of elements in the types of `Type`. All rounding is to nearest even.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

GS_DEVICE constexpr int size_of(Type type) {
  return type == Type::f16 || type == Type::bf16 ? 2 : 4;
}

template <Type To>
GS_DEVICE u32 pack_pair(float low, float high) {
  return To == Type::f16 ? pack_f16(low, high) : pack_bf16(low, high);
}

GS_DEVICE int to_i32(int value) { return value; }
// Saturates; NaN gives the lowest value.
GS_DEVICE int to_i32(double value) {
  value = value >= -2147483648.0 ? value : -2147483648.0;
  return static_cast<int>(round_even(value < 2147483647.0 ? value : 2147483647.0));
}

// N values as the bits of N elements of type `To`.
template <Type To, int N, class Values>
GS_DEVICE auto encode(const Values& values) {
  if constexpr (size_of(To) == 4) {
    Vec<u32, N> words;
    GS_UNROLL
    for (int i = 0; i < N; ++i) {
      if constexpr (To == Type::i32) {
        words[i] = to_i32(values[i]);
      } else {
        words[i] = bit_cast<u32>(static_cast<float>(values[i]));
      }
    }
    return words;
  } else if constexpr (N == 1) {
    return static_cast<u16>(pack_pair<To>(static_cast<float>(values[0]), 0));
  } else {
    Vec<u32, N / 2> words;
    GS_UNROLL
    for (int i = 0; i < N; i += 2) {
      words[i / 2] =
          pack_pair<To>(static_cast<float>(values[i]), static_cast<float>(values[i + 1]));
    }
    return words;
  }
}

// Where a lane's runs of columns are in a tile: `step` rows apart, and absent from row `end` on.
struct Runs {
  int row, column, step, end;

  GS_DEVICE bool has(int i) const { return row + i * step < end; }
  // An absent run reads the first one again.
  GS_DEVICE char* in(const Matrix& matrix, int i) const {
    return address(matrix, row, column) + (has(i) ? i * step * matrix.row_stride : 0);
  }
};

template <class Real, int Count, int N, class Element>
GS_DEVICE void assign(Real (&values)[Count][N], const Element& element) {
  GS_UNROLL
  for (int n = 0; n < Count * N; ++n) values[n / N][n % N] = element(n / N, n % N);
}

template <Type To, class Real, int Count, int N>
GS_DEVICE void store_runs(const Matrix& matrix, Runs runs, const Real (&values)[Count][N]) {
  GS_UNROLL
  for (int i = 0; i < Count; ++i) {
    if (runs.has(i)) global_store(runs.in(matrix, i), encode<To, N>(values[i]));
  }
}

// `Real` is double exactly where int32 can occur.
template <class Real, int Count, int N>
GS_DEVICE void store_as(Type type, const Matrix& matrix, Runs runs,
                        const Real (&values)[Count][N]) {
  if (type == Type::f16) {
    store_runs<Type::f16>(matrix, runs, values);
  } else if (type == Type::bf16) {
    store_runs<Type::bf16>(matrix, runs, values);
  } else if (type == Type::f32) {
    store_runs<Type::f32>(matrix, runs, values);
  } else if constexpr (sizeof(Real) == 8) {
    store_runs<Type::i32>(matrix, runs, values);
  }
}

template <class Bits, class Real, int Count, int N, class Decode>
GS_DEVICE void load_runs(const Matrix& matrix, Runs runs, Real (&values)[Count][N],
                         const Decode& decode) {
  Vec<Bits, N> bits[Count];
  GS_UNROLL
  for (int i = 0; i < Count; ++i) bits[i] = global_load<Vec<Bits, N>>(runs.in(matrix, i));
  assign(values, [&](int i, int j) { return decode(bits[i][j]); });
}

template <class Real, int Count, int N>
GS_DEVICE void load_as(Type type, const Matrix& matrix, Runs runs, Real (&values)[Count][N]) {
  if (size_of(type) == 2) {
    load_runs<u16>(matrix, runs, values, [&](u16 bits) {
      return type == Type::f16 ? from_f16(bits) : bit_cast<float>(u32{bits} << 16);
    });
  } else {
    load_runs<int>(matrix, runs, values, [&](int bits) {
      const bool integer = sizeof(Real) == 8 && type == Type::i32;
      return integer ? static_cast<Real>(bits) : static_cast<Real>(bit_cast<float>(bits));
    });
  }
}

}  // namespace gemmsmith
