// Collects a slab's output in LDS, and stores it in aligned chunks that ignore the ends of rows.
#pragma once

#include "gemmsmith/epilogue/convert.hpp"
#include "gemmsmith/flat/product.hpp"

namespace gemmsmith {

// The skew after a row repeats the start of the next, so a chunk that spans both is whole in LDS.
// Only the last `Unit` rows and columns of a tile can lie past the edge.
template <class Mma, Type Out, int Threads, int Unit>
class SlabStore {
  static constexpr int kSize = size_of(Out);
  static constexpr int kHeld = sizeof(typename Mma::Accumulators) / sizeof(float);
  using Element = decltype(encode<Out, 1>(Vec<float, 1>{}));

 public:
  GS_DEVICE SlabStore(const FlatArguments& arguments, const Slab& slab, u32 lds)
      : d_(arguments.d), lds_(lds + d_.lds), rows_(slab.rows), columns_(arguments.n) {
    char* const corner = d_.data + (i64{slab.matrix} * arguments.m + slab.row) * d_.row_bytes.value;
    begin_ = static_cast<int>(reinterpret_cast<u64>(corner) % kChunkBytes);
    end_ = begin_ + slab.matrices * slab.rows * static_cast<int>(d_.row_bytes.value);
    base_ = corner - begin_;
  }

  template <int Rows, int Columns>
  GS_DEVICE void stage(typename Mma::Accumulators (&acc)[Rows][Columns],
                       const Corner& corner) const {
    if (GS_SELDOM(d_.alpha != 1)) {
      GS_UNROLL
      for (int n = 0; n < Rows * Columns * kHeld; ++n)
        acc[n / kHeld / Columns][n / kHeld % Columns][n % kHeld] *= d_.alpha;
    }
    if constexpr (kSize == 2 && Mma::kRun > 1) {
      if ((begin_ | d_.row_bytes.value) % 4 == 0) return stage_runs<2>(acc, corner);
    }
    stage_runs<1>(acc, corner);
  }

  GS_DEVICE void copy_out() const {
    const int first = (begin_ + kChunkBytes - 1) & -kChunkBytes, last = end_ & -kChunkBytes;
    GS_ROLLED
    for (int byte = first + thread_id() * kChunkBytes; byte < last; byte += Threads * kChunkBytes) {
      global_store(base_ + static_cast<u32>(byte), lds_load<Chunk>(at(byte)));
    }
    if (thread_id() >= 2 * kChunkBytes / kSize) return;
    // The elements before the first whole chunk, and after the last.
    const int own = thread_id() * kSize;
    const int byte = own < kChunkBytes ? own : max(first, last) + own - kChunkBytes;
    if (byte >= begin_ && byte < (own < kChunkBytes ? min(first, end_) : end_))
      global_store(base_ + byte, lds_load<Element>(at(byte)));
  }

 private:
  GS_DEVICE u32 at(int byte) const {
    return lds_ + byte + d_.skew * d_.row_bytes.divide(byte - begin_);
  }

  template <int Run, int Rows, int Columns>
  GS_DEVICE void stage_runs(const typename Mma::Accumulators (&acc)[Rows][Columns],
                            const Corner& corner) const {
    const int own_row = corner.row + Mma::D::Row::of(lane_id());
    const int own_column = corner.column + Mma::D::Column::of(lane_id());
    const u32 pitch = d_.row_bytes.value + d_.skew;
    // Or nvcc works it out again for each store at an edge.
    const u32 own =
        opt_barrier(lds_ + begin_ + (corner.matrix * rows_ + own_row) * pitch + own_column * kSize);
    // Stores the runs of the first `columns`, and `back` bytes before their places.
    const auto store = [&](int columns, int back) {
      GS_UNROLL
      for (int n = 0; n < Rows * Columns * kHeld; n += Run) {
        const int i = n / (Columns * kHeld), j = n / kHeld % Columns, index = n % kHeld;
        const int down = i * Mma::kM + Mma::D::IndexRow::of(index);
        const int across = j * Mma::kN + Mma::D::IndexColumn::of(index);
        if (back > 0 && across >= columns) continue;
        float values[Run];
        GS_UNROLL
        for (int x = 0; x < Run; ++x) values[x] = acc[i][j][index + x];
        const auto bits = encode<Out, Run>(values);
        if ((down < Rows * Mma::kM - Unit || down < rows_ - own_row) &&
            ((back == 0 && across < Columns * Mma::kN - Unit) || across < columns - own_column))
          lds_store(own + down * pitch + across * kSize - back, bits);
      }
    };
    store(columns_, 0);
    if (d_.skew != 0 && corner.column == 0) store(kChunkBytes / kSize, kChunkBytes);
  }

  const FlatOutput& d_;
  u32 lds_;
  int rows_, columns_;
  char* base_;
  int begin_, end_;  // from the base
};

}  // namespace gemmsmith
