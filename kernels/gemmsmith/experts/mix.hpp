// Gathers the tokens' rows for the experts, or adds each token's results in the order of its top k.
#pragma once

#include "gemmsmith/experts/rows.hpp"

namespace gemmsmith {

template <Type Of, int N>
GS_DEVICE void copy_run(const MixArguments& mix, int token, int row, int column) {
  global_store(element_at<Of>(mix.target, row, column),
               load_run<Of, N>(mix.source, token, column).bits);
}

template <Type Of, int N>
GS_DEVICE void add_runs(const MixArguments& mix, int token, int column, int end) {
  constexpr int kInFlight = 8;
  const Routing& routing = mix.routing;
  float sums[N] = {};
  GS_ROLLED
  for (int first = 0; first < routing.top_k; first += kInFlight) {
    int rows[kInFlight];
    float weights[kInFlight];
    RunBits<Of, N> runs[kInFlight] = {};
    GS_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      const int assignment = token * routing.top_k + min(first + i, routing.top_k - 1);
      rows[i] = first + i < routing.top_k ? global_load<int>(routing.rows + assignment) : end;
      weights[i] = load_weight(mix.weights, assignment);
    }
    GS_UNROLL
    for (int i = 0; i < kInFlight; ++i) {
      if (rows[i] < end) runs[i] = load_run<Of, N>(mix.source, rows[i], column);
    }
    GS_UNROLL
    for (int n = 0; n < kInFlight * N; ++n) {  // a skipped assignment's weight may be anything
      const float weight = rows[n / N] < end ? weights[n / N] : 0;
      sums[n % N] = multiply_add(weight, runs[n / N][n % N], sums[n % N]);
    }
  }
  store_run<Of>(mix.target, token, column, sums);
}

// A block takes `Threads` runs of a row at a time.
template <int Threads>
GS_DEVICE void mix_experts(const MixArguments& mix) {
  const Routing& routing = mix.routing;
  const int end = local_rows(routing);
  with_runs(mix.target.type, mix.aligned, [&](auto type, auto run) {
    constexpr Type kType = decltype(type)::value;
    constexpr int kRun = decltype(run)::value;
    const u32 parts = ceil_div(mix.columns, Threads * kRun);
    const u32 rows = mix.gathers ? end : mix.tokens;
    GS_ROLLED
    for (u32 part = block_id(); part < rows * parts; part += block_count()) {
      const auto row = static_cast<int>(part / parts);
      const int column = static_cast<int>(part % parts * Threads + thread_id()) * kRun;
      if (column >= mix.columns) continue;
      if (mix.gathers) {
        copy_run<kType, kRun>(mix, token_of(routing, row), row, column);
      } else {
        add_runs<kType, kRun>(mix, row, column, end);
      }
    }
  });
}

}  // namespace gemmsmith
