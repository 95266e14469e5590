// What the kernels around an expert layer's products share: rows, and their runs as f32.
#pragma once

#include "gemmsmith/epilogue/convert.hpp"
#include "gemmsmith/experts/arguments.hpp"

namespace gemmsmith {

// The rows that have an expert here.
GS_DEVICE int local_rows(const Routing& routing) {
  return routing.experts > 0 ? global_load<int>(routing.ends + routing.experts - 1) : 0;
}

GS_DEVICE int token_of(const Routing& routing, int row) {
  return global_load<int>(routing.assignments + row) / routing.top_k;
}

// Combines the values of each `Lanes` adjacent lanes, and gives the result to all of them.
template <int Lanes, class Combine>
GS_DEVICE float reduce_lanes(float value, const Combine& combine) {
  GS_UNROLL
  for (int step = 1; step < Lanes; step *= 2)
    value = combine(value, bit_cast<float>(shuffle(bit_cast<int>(value), lane_id() ^ step)));
  return value;
}

// Likewise for a block, through a word of LDS for each wave.
template <int Threads, class Combine>
GS_DEVICE float reduce_block(float value, u32 lds, const Combine& combine) {
  value = reduce_lanes<kWaveSize>(value, combine);
  const int wave = wave_id();
  if (lane_id() == 0) lds_store(lds + 4 * wave, value);
  barrier();
  value = lds_load<float>(lds);
  GS_UNROLL
  for (int other = 1; other < Threads / kWaveSize; ++other)
    value = combine(value, lds_load<float>(lds + 4 * other));
  barrier();
  return value;
}

template <Type Of>
GS_DEVICE char* element_at(const Rows& rows, int row, int column) {
  return rows.data + row * rows.stride + i64{column} * size_of(Of);
}

// A run's bits, so that several loads can be in flight before any is decoded.
template <Type Of, int N>
struct RunBits {
  using Bits = decltype(encode<Of, N>(Vec<float, 8>{}));

  GS_DEVICE float operator[](int i) const {
    if constexpr (Of == Type::f32) {
      return bit_cast<float>(u32{bits[i]});
    } else if constexpr (N == 1) {
      return decode(Of, bits);
    } else {
      return decode(Of, static_cast<u16>(bits[i / 2] >> i % 2 * 16));
    }
  }

  Bits bits;
};

template <Type Of, int N>
GS_DEVICE RunBits<Of, N> load_run(const Rows& rows, int row, int column) {
  return {global_load<typename RunBits<Of, N>::Bits>(element_at<Of>(rows, row, column))};
}

template <Type Of, int N>
GS_DEVICE void store_run(const Rows& rows, int row, int column, const float (&values)[N]) {
  global_store(element_at<Of>(rows, row, column), encode<Of, N>(values));
}

GS_DEVICE float load_weight(const Rows& weights, int assignment) {
  if (weights.data == nullptr) return 1;
  const char* const source = weights.data + assignment * weights.stride;
  return weights.type == Type::f32 ? global_load<float>(source)
                                   : decode(weights.type, global_load<u16>(source));
}

// Calls `body` with the type, and the length of a run, as constants.
template <class Body>
GS_DEVICE void with_runs(Type type, bool aligned, const Body& body) {
  with_constant<3>(static_cast<int>(type), [&](auto index) {
    constexpr auto kType = static_cast<Type>(decltype(index)::value);
    static_assert(kType == Type::f16 || kType == Type::bf16 || kType == Type::f32);
    if (aligned) return body(Constant<kType>{}, Constant<kChunkBytes / size_of(kType)>{});
    body(Constant<kType>{}, Constant<1>{});
  });
}

}  // namespace gemmsmith
