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

// `Real` is double exactly where int32 can occur.
template <class Real, int N>
GS_DEVICE void store_as(Type type, char* target, const Real (&values)[N]) {
  if (type == Type::f16) {
    global_store(target, encode<Type::f16, N>(values));
  } else if (type == Type::bf16) {
    global_store(target, encode<Type::bf16, N>(values));
  } else if (type == Type::f32) {
    global_store(target, encode<Type::f32, N>(values));
  } else if constexpr (sizeof(Real) == 8) {
    global_store(target, encode<Type::i32, N>(values));
  }
}

template <class Real, int N>
GS_DEVICE void load_as(Type type, const char* source, Real (&values)[N]) {
  if (size_of(type) == 2) {
    const auto halves = global_load<Vec<u16, N>>(source);
    GS_UNROLL
    for (int i = 0; i < N; ++i) {
      values[i] = type == Type::f16 ? from_f16(halves[i]) : bit_cast<float>(u32{halves[i]} << 16);
    }
  } else {
    const auto words = global_load<Vec<int, N>>(source);
    GS_UNROLL
    for (int i = 0; i < N; ++i) {
      const int word = words[i];
      const bool integer = sizeof(Real) == 8 && type == Type::i32;
      values[i] = integer ? static_cast<Real>(word) : static_cast<Real>(bit_cast<float>(word));
    }
  }
}

}  // namespace gemmsmith
