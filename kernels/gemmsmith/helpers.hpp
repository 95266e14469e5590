// The small kernels around a GEMM: split-K reduction, operand packing and list upload.
#pragma once

#include "gemmsmith/epilogue/runs.hpp"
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
    // A plain call is one whose output has the commonest type.
    constexpr Type kPlain = Precision<Accumulator>::kIsDouble ? Type::f64 : Type::bf16;
    const Output<Accumulator, kPlain, MemoryOp::store, Scheduler, Formula> output(arguments,
                                                                                  scheduler, work);
    const Matrix partials = from_origin(scheduler.matrix(kPartial, work), work.row, work.column);
    finish_run<Accumulator>(output, row, first, [&](auto run, int half, int column) {
      return total<Accumulator, decltype(run)::value>(
          address(partials, row, column + half * scheduler.columns(work) / 2), arguments.partials,
          arguments.split_stride);
    });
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
