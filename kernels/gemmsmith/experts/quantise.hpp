// Rounds the rows of a product's A to fp8, with a scale for each row or each block of 128.
#pragma once

#include "gemmsmith/epilogue/functions.hpp"
#include "gemmsmith/experts/rows.hpp"

namespace gemmsmith {

template <int Threads>
class Quantiser {
  static constexpr int kRun = QuantiseArguments::kRun, kStep = Threads * kRun;
  static constexpr float kLargestFp8 = GS_FP8_FNUZ ? 240 : 448;
  static constexpr float kLeastMaximum = 0x1p-100F;  // keeps the scale of zeros finite

 public:
  static constexpr int kLdsBytes = 4 * Threads / kWaveSize;

  GS_DEVICE Quantiser(const QuantiseArguments& arguments, u32 lds, int row)
      : given_(arguments),
        mix_(arguments.mix),
        lds_(lds),
        row_(row),
        source_(mix_.gathers ? token_of(mix_.routing, row) : row) {}

  GS_DEVICE void blocks(int part) const {
    const int column = part * kStep + thread_id() * kRun;
    const Vec<float, kRun> values = load(column);
    store(column, values, reduce_lanes<kScaleBlock / kRun>(maximum(values), Max{}), kScaleBlock);
  }

  // The row is read twice, the second time from the cache.
  GS_DEVICE void whole_row() const {
    float largest = 0;
    for (int column = thread_id() * kRun; column < mix_.columns; column += kStep)
      largest = functions::max(largest, maximum(load(column)));
    largest = reduce_block<Threads>(largest, lds_, Max{});
    for (int column = thread_id() * kRun; column < mix_.columns; column += kStep)
      store(column, load(column), largest, mix_.columns);
  }

 private:
  struct Max {
    GS_DEVICE float operator()(float a, float b) const { return functions::max(a, b); }
  };

  // Zeros past the row's end.
  GS_DEVICE Vec<float, kRun> load(int column) const {
    Vec<float, kRun> values{};
    with_runs(mix_.source.type, mix_.aligned, [&](auto type, auto run) {
      constexpr int kWidth = decltype(run)::value;
      GS_UNROLL
      for (int first = 0; first < kRun; first += kWidth) {
        if (column + first >= mix_.columns) break;
        const auto bits =
            load_run<decltype(type)::value, kWidth>(mix_.source, source_, column + first);
        GS_UNROLL
        for (int i = 0; i < kWidth; ++i) values[first + i] = bits[i];
      }
    });
    return values;
  }

  // A NaN or an infinity becomes the scale, and so reaches the token's result.
  GS_DEVICE static float maximum(const Vec<float, kRun>& values) {
    float largest = 0;
    GS_UNROLL
    for (int i = 0; i < kRun; ++i) largest = functions::max(largest, functions::abs(values[i]));
    return largest;
  }

  // `block` columns share the scale.
  GS_DEVICE void store(int column, const Vec<float, kRun>& values, float largest, int block) const {
    if (column >= mix_.columns) return;
    const float scale = functions::max(largest, kLeastMaximum) / kLargestFp8;
    const float factor = 1 / scale;
    Vec<float, 4> halves[2];
    GS_UNROLL
    for (int i = 0; i < kRun; ++i) halves[i / 4][i % 4] = values[i] * factor;
    global_store(element_at<Type::fp8>(mix_.target, row_, column),
                 Vec<u32, 2>{encode<Type::fp8, 4>(halves[0]), encode<Type::fp8, 4>(halves[1])});
    if (column % block == 0) global_store(address(given_.scales, row_, column / block), scale);
  }

  const QuantiseArguments& given_;
  const MixArguments& mix_;
  u32 lds_;
  int row_, source_;
};

// A block takes a whole row at a time or, with block scales, a run for each thread.
template <int Threads, int LdsBytes>
GS_DEVICE void quantise_experts(const QuantiseArguments& given) {
  static_assert(Quantiser<Threads>::kLdsBytes <= LdsBytes);
  const u32 lds = allocate_lds<LdsBytes>();
  const u32 parts =
      given.has_blocks ? ceil_div(given.mix.columns, Threads * QuantiseArguments::kRun) : 1;
  const u32 rows = local_rows(given.mix.routing);
  GS_ROLLED
  for (u32 part = block_id(); part < rows * parts; part += block_count()) {
    const Quantiser<Threads> quantiser(given, lds, static_cast<int>(part / parts));
    given.has_blocks ? quantiser.blocks(static_cast<int>(part % parts)) : quantiser.whole_row();
  }
}

}  // namespace gemmsmith
