// Encodes short runs of values in the output types. All rounding is to nearest even.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// Calls `body` with an output's type as a constant.
template <bool MayBeInteger, class Body>
GS_DEVICE void with_type(Type type, const Body& body) {
  if (type == Type::f16) return body(Constant<Type::f16>{});
  if (type == Type::bf16) return body(Constant<Type::bf16>{});
  if (type == Type::f32) return body(Constant<Type::f32>{});
#ifdef GS_FP8_FNUZ
  if (type == Type::fp8) return body(Constant<Type::fp8>{});
  if (type == Type::bf8) return body(Constant<Type::bf8>{});
#endif
  if constexpr (MayBeInteger) body(Constant<Type::i32>{});
}

template <Type To>
GS_DEVICE u32 pack_pair(float low, float high) {
  if constexpr (size_of(To) == 1) {
    return pack_fp8<To == Type::bf8>(low, high);
  } else {
    return To == Type::f16 ? pack_f16(low, high) : pack_bf16(low, high);
  }
}

// Of f16 or bf16.
GS_DEVICE float decode(Type type, u16 bits) {
  return type == Type::f16 ? from_f16(bits) : bit_cast<float>(u32{bits} << 16);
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
  if constexpr (To == Type::f64) {
    Vec<double, N> doubles;
    GS_UNROLL
    for (int i = 0; i < N; ++i) doubles[i] = values[i];
    return doubles;
  } else if constexpr (size_of(To) == 4) {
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
  } else if constexpr (size_of(To) == 1) {
    static_assert(N <= 4);
    u32 word = pack_pair<To>(static_cast<float>(values[0]), static_cast<float>(values[1 % N]));
    if constexpr (N == 1) {
      return static_cast<u8>(word);
    } else if constexpr (N == 2) {
      return static_cast<u16>(word);
    } else {
      return word | pack_pair<To>(static_cast<float>(values[2]), static_cast<float>(values[3]))
                        << 16;
    }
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

}  // namespace gemmsmith
