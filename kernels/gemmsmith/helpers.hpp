// The small kernels around a GEMM: split-K reduction, operand packing and list upload.
#pragma once

#include "gemmsmith/epilogue/output.hpp"
#include "gemmsmith/load/pack.hpp"

namespace gemmsmith {

// Adds `count` runs that are `stride` apart, in a fixed order.
template <class Accumulator, int N>
GS_DEVICE Vec<Accumulator, N> total(const char* source, int count, i64 stride) {
  constexpr int kInFlight = 8;
  Vec<Accumulator, N> acc{};
  for (int first = 0; first < count; first += kInFlight) {
    Vec<Accumulator, N> parts[kInFlight] = {};
    GS_UNROLL
    for (int i = 0; i < kInFlight; ++i, source += stride) {
      if (first + i < count) parts[i] = global_load<Vec<Accumulator, N>>(source);
    }
    GS_UNROLL
    for (int i = 0; i < kInFlight * N; ++i) acc[i % N] += parts[i / N][i % N];
  }
  return acc;
}

// Adds the partial sums and applies the epilogue. With no partial sums, it serves K = 0.
template <class Accumulator, class Scheduler, class Formula, int Columns>
GS_DEVICE void reduce(const Arguments& arguments) {
  constexpr int kGatedParts = Formula::kGatedParts;
  const int row = thread_id() / (Columns / kGatedParts / 4);
  const int first = thread_id() % (Columns / kGatedParts / 4) * 4;
  Scheduler scheduler(arguments);
  for (Work whole; scheduler.next(whole);) {
    const Work work = in_output<kGatedParts>(whole);
    if (row >= work.rows || first >= work.columns) continue;
    // Calls that reach here are never plain, so the output type given is not used.
    const Output<Accumulator, Type::i32, MemoryOp::store, Scheduler, Formula> output(
        arguments, scheduler, work);
    const Matrix partials = from_origin(scheduler.matrix(kPartial, work), work.row, work.column);
    const auto finish = [&](auto run, int column) {
      constexpr int kRun = decltype(run)::value;
      Vec<Accumulator, kRun> acc[kGatedParts];
      GS_UNROLL
      for (int half = 0; half < kGatedParts; ++half) {
        acc[half] = total<Accumulator, kRun>(
            address(partials, row, column + half * scheduler.columns(work) / 2), arguments.partials,
            arguments.split_stride);
      }
      output.finish(Patch<Accumulator, 1, kRun>{row, column, 1, work.rows, work.columns},
                    [&](int half, int /*i*/, int j) { return acc[half][j]; });
    };
    if (output.template has_runs<4>()) {
      finish(Constant<4>{}, first);
      continue;
    }
    GS_ROLLED
    for (int column = first; column < min(first + 4, work.columns); ++column) {
      finish(Constant<1>{}, column);
    }
  }
}

template <int Threads>
GS_DEVICE void upload(const UploadArguments& arguments) {
  constexpr int kWords = sizeof(Problem) / sizeof(u64);
  constexpr int kSizes = UploadArguments::kSizeWords;
  constexpr int kMatrix = UploadArguments::kMatrixWords;
  for (int i = thread_id(); i < arguments.count * kWords; i += Threads) {
    int source = i % kWords;
    bool is_sent = true;
    if (source >= kSizes) {
      const int operand = (source - kSizes) / kMatrix;
      is_sent = (arguments.present >> operand & 1) != 0;
      for (int earlier = 0; earlier < operand; ++earlier) {
        source -= (arguments.present >> earlier & 1) != 0 ? 0 : kMatrix;
      }
    }
    global_store(reinterpret_cast<u64*>(arguments.target) + i,
                 is_sent ? arguments.words[i / kWords * arguments.problem_words + source] : 0);
  }
}

}  // namespace gemmsmith
