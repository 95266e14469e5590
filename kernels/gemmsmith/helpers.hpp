// The small kernels around a GEMM: reducing split-K sums, packing operands, uploading lists.
#pragma once

#include "gemmsmith/output.hpp"
#include "gemmsmith/pack.hpp"

namespace gemmsmith {

// Adds the partial sums in a fixed order and finishes them. With none, it computes K = 0.
template <class Sum, class Scheduler, int Columns>
GS_DEVICE void reduce(const Arguments& arguments) {
  constexpr int kInFlight = 8;
  const int row = thread_id() / (Columns / 4);
  const int column = thread_id() % (Columns / 4) * 4;
  Scheduler scheduler(arguments);
  for (Work work; scheduler.next(work);) {
    if (row >= work.rows || column >= work.columns) continue;
    const char* source =
        address(scheduler.matrix(kPartial, work), work.row + row, work.column + column);
    Vec<Sum, 4> sums{};
    for (int first = 0; first < arguments.partials; first += kInFlight) {
      Vec<Sum, 4> parts[kInFlight] = {};
      GS_UNROLL
      for (int i = 0; i < kInFlight; ++i, source += arguments.split_stride) {
        if (first + i < arguments.partials) parts[i] = global_load<Vec<Sum, 4>>(source);
      }
      GS_UNROLL
      for (int i = 0; i < kInFlight * 4; ++i) sums[i % 4] += parts[i / 4][i % 4];
    }
    // Calls that reach here are never plain, so the output type given is not used.
    const Output<Sum, Type::i32, MemoryOp::store, Scheduler> output(arguments, scheduler, work);
    if (output.template has_runs<4>()) {
      output.template finish<4, 1>({row, column, 1, row + 1}, {sums});
      continue;
    }
    GS_ROLLED
    for (int i = 0; i < least(4, work.columns - column); ++i) {
      const Vec<Sum, 1> sum{i == 0 ? sums[0] : i == 1 ? sums[1] : i == 2 ? sums[2] : sums[3]};
      output.template finish<1, 1>({row, column + i, 1, row + 1}, {sum});
    }
  }
}

template <int Threads>
GS_DEVICE void upload(const UploadArguments& arguments) {
  const int words = arguments.count * static_cast<int>(sizeof(Problem) / sizeof(u64));
  for (int i = thread_id(); i < words; i += Threads) {
    u64 word;
    __builtin_memcpy(&word, reinterpret_cast<const u64*>(arguments.problems) + i, sizeof word);
    global_store(reinterpret_cast<u64*>(arguments.target) + i, word);
  }
}

}  // namespace gemmsmith
