// The small kernels around a GEMM: reducing split-K sums, packing operands, uploading lists.
#pragma once

#include "gemmsmith/loaders.hpp"
#include "gemmsmith/output.hpp"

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
      output.template finish<4>(row, column, sums);
      continue;
    }
    GS_ROLLED
    for (int i = 0; i < least(4, work.columns - column); ++i) {
      const Vec<Sum, 1> sum{i == 0 ? sums[0] : i == 1 ? sums[1] : i == 2 ? sums[2] : sums[3]};
      output.template finish<1>(row, column + i, sum);
    }
  }
}

// A chunk at any address, from the five aligned words around it.
GS_DEVICE Chunk load_unaligned(const char* first) {
  const u32 shift = reinterpret_cast<u64>(first) % 4;
  u32 words[5];
  GS_UNROLL
  for (int i = 0; i < 5; ++i) words[i] = global_load<u32>(first - shift + i * sizeof(u32));
  Chunk chunk;
  GS_UNROLL
  for (int i = 0; i < 4; ++i) chunk[i] = funnel_shift(words[i], words[i + 1], shift);
  return chunk;
}

// Each thread writes whole chunks; the one that ends a row is filled up with zeros.
template <class Element, int Threads>
GS_DEVICE void pack(const PackArguments& arguments) {
  constexpr int kVector = kChunkBytes / sizeof(Element);
  const bool second = block_id() >= arguments.first_job_blocks;
  const PackJob& job = arguments.jobs[second ? 1 : 0];
  const u32 block = second ? block_id() - arguments.first_job_blocks : block_id();
  const u32 blocks =
      second ? block_count() - arguments.first_job_blocks : arguments.first_job_blocks;

  // A transposing copy walks strips two chunks wide, so that both sides move whole sectors.
  const bool contiguous = job.source.column_stride == sizeof(Element);
  const u32 row_chunks = ceil_div(job.columns, kVector);
  const u32 strip = contiguous ? row_chunks : 2;
  const u32 strips = ceil_div(row_chunks, strip);
  const u32 chunks = job.batch * strips * job.rows * strip;
  for (u32 id = block * Threads + thread_id(); id < chunks; id += blocks * Threads) {
    const u32 row = id / strip % job.rows;
    const u32 outer = id / strip / job.rows;
    const u32 batch = outer / strips;
    const u32 column = (outer % strips * strip + id % strip) * kVector;
    const int left = static_cast<int>(job.columns - column);
    if (left <= 0) continue;
    const char* first = address(job.source, row, column) + batch * job.source.batch_stride;
    const bool inside = contiguous && column > 0 && left >= kVector + 4;
    global_store(
        address(job.target, row, column) + batch * job.target.batch_stride,
        inside ? load_unaligned(first) : gather<Element>(first, job.source.column_stride, left));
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
