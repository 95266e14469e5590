// Finishes outputs that are sums of partial accumulators, four adjacent columns to a thread.
#pragma once

#include "gemmsmith/epilogue/output.hpp"

namespace gemmsmith {

// `sum(Constant<N>{}, half, column)` gives N adjacent accumulators of this row, in one gated part.
template <class Accumulator, class Out, class Sum>
GS_DEVICE void finish_run(const Out& output, int row, int first, const Sum& sum) {
  const Work& work = output.work;
  if (row >= work.rows || first >= work.columns) return;
  const auto finish = [&](auto run, int column) {
    constexpr int kRun = decltype(run)::value;
    Vec<Accumulator, kRun> acc[Out::kGatedParts];
    GS_UNROLL
    for (int half = 0; half < Out::kGatedParts; ++half) acc[half] = sum(run, half, column);
    if (output.plain()) {
      output.template store_plain<kRun>(address(output.target(), row, column), acc[0]);
    } else if constexpr (Out::kFinishes) {
      output.finish(Patch<Accumulator, 1, kRun>{row, column, 1, work.rows, work.columns},
                    [&](int half, int /*i*/, int j) { return acc[half][j]; });
    }
  };
  constexpr int kInChunk = kChunkBytes / sizeof(Accumulator);
  if (output.template has_runs<kInChunk>()) {
    finish(Constant<kInChunk>{}, first);
    if (kInChunk < 4 && first + kInChunk < work.columns)
      finish(Constant<kInChunk>{}, first + kInChunk);
    return;
  }
  GS_ROLLED
  for (int column = first; column < min(first + 4, work.columns); ++column) {
    finish(Constant<1>{}, column);
  }
}

}  // namespace gemmsmith
