// Copies a matrix of any layout and alignment to rows that 16-byte loads can read.
#pragma once

#include "gemmsmith/load/gather.hpp"
#include "gemmsmith/load/register_staged.hpp"

namespace gemmsmith {

GS_DEVICE char* in_batch(const Matrix& matrix, u32 batch, u32 row, u32 column) {
  return address(matrix, row, column) + batch * matrix.batch_stride;
}

// A thread moves the same chunk of kPackRows rows, so that it has that many loads in flight.
template <class Element>
class Packer {
  static constexpr int kSize = sizeof(Element);
  static constexpr int kVector = kChunkBytes / kSize;

 public:
  GS_DEVICE explicit Packer(const PackJob& job) : job_(job) {}

  GS_DEVICE void run(u32 thread, u32 threads) const {
    // A transposing copy walks strips two chunks wide, so that both sides move whole sectors.
    const u32 row_chunks = ceil_div(job_.columns, kVector);
    const u32 strip = contiguous() ? row_chunks : 2;
    const u32 strips = ceil_div(row_chunks, strip);
    const u32 row_sets = ceil_div(job_.rows, kPackRows);
    for (u32 id = thread; id < job_.batch * strips * row_sets * strip; id += threads) {
      const u32 outer = id / strip / row_sets;
      const u32 column = (outer % strips * strip + id % strip) * kVector;
      if (column < static_cast<u32>(job_.columns)) {
        copy(outer / strips, static_cast<int>(id / strip % row_sets * kPackRows), column);
      }
    }
  }

 private:
  GS_DEVICE bool contiguous() const { return job_.source.column_stride == kSize; }
  GS_DEVICE bool is_aligned() const {
    const auto& [data, row_stride, column_stride, batch_stride] = job_.source;
    return contiguous() &&
           (reinterpret_cast<u64>(data) | row_stride | batch_stride) % kChunkBytes == 0;
  }

  // The chunk that ends a row is filled up with zeros.
  GS_DEVICE void copy(u32 batch, int row, u32 column) const {
    const int rows = min(kPackRows, job_.rows - row);
    const int count = static_cast<int>(job_.columns - column);
    const RowIndices& gather = job_.gather;
    const u32 last = gather.indices ? gather.divisor.divide(gather.last) : job_.rows - 1;
    const char* const end = in_batch(job_.source, job_.batch - 1, last, job_.columns);
    const char* sources[kPackRows];
    bool is_inside = contiguous();
    GS_UNROLL
    for (int i = 0; i < kPackRows; ++i) {
      const u32 own = row + min(i, rows - 1);
      sources[i] =
          in_batch(job_.source, batch, gather.indices ? source_row(gather, own) : own, column);
      is_inside &= sources[i] >= job_.source.data + 4 && sources[i] + 20 <= end;
    }
    Chunk chunks[kPackRows];
    if (is_aligned() && count >= kVector) {
      GS_UNROLL
      for (int i = 0; i < kPackRows; ++i) chunks[i] = global_load<Chunk>(sources[i]);
    } else if (is_inside) {
      GS_UNROLL
      for (int i = 0; i < kPackRows; ++i) chunks[i] = load_unaligned(sources[i]);
    } else {
      GS_UNROLL
      for (int i = 0; i < kPackRows; ++i) {
        ScalarChunk<Element> elements;
        elements.load(sources[i], job_.source.column_stride, count);
        chunks[i] = elements.joined();
      }
    }
    GS_UNROLL
    for (int i = 0; i < kPackRows; ++i) {
      const Chunk chunk = truncated(chunks[i], min(count, kVector) * kSize);
      if (i < rows) global_store(in_batch(job_.target, batch, row + i, column), chunk);
    }
  }

  // Assembles a chunk from the five aligned words around it, which must lie inside the operand.
  GS_DEVICE static Chunk load_unaligned(const char* first) {
    const u32 shift = reinterpret_cast<u64>(first) % 4;
    u32 words[5];
    GS_UNROLL
    for (int i = 0; i < 5; ++i) words[i] = global_load<u32>(first - shift + i * sizeof(u32));
    Chunk chunk;
    GS_UNROLL
    for (int i = 0; i < 4; ++i) chunk[i] = funnel_shift(words[i], words[i + 1], shift);
    return chunk;
  }

  const PackJob& job_;
};

struct JobShare {
  u32 job, block, blocks;
};

// The first blocks take the first job, and the rest the second.
GS_DEVICE JobShare share_of(const PackArguments& arguments) {
  const u32 first = arguments.first_job_blocks;
  if (block_id() < first) return {0, block_id(), first};
  return {1, block_id() - first, block_count() - first};
}

template <class Element, int Threads>
GS_DEVICE void pack(const PackArguments& arguments) {
  const auto [job, block, blocks] = share_of(arguments);
  Packer<Element>(arguments.jobs[job]).run(block * Threads + thread_id(), blocks * Threads);
}

}  // namespace gemmsmith
