// Tiles moved by the tensor copy engine, which clips them to the edges of a tensor map.
//
// A group's edge is not the tensor's, so every map has the dimensions (column, window, row, batch).
// The window is one box high, has the stride of a row, and starts one box before the tensor. A box
// that starts `count` rows before the window's end therefore moves exactly `count` rows.
#pragma once

#include "gemmsmith/lds_tile.hpp"
#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

template <int BoxRows>
GS_DEVICE Vec<int, 4> window(const Matrix& matrix, int group, int row, int rows, int column) {
  const int count = clamp(rows, 0, BoxRows);
  return {column, BoxRows - count, count > 0 ? row + count : 0, matrix.batch_stride ? group : 0};
}

// This block's part of the tile of a ClusterM x ClusterN cluster. It may be empty.
template <int M, int N, int ClusterM, int ClusterN>
GS_DEVICE Work own_part(Work work) {
  const int rank = static_cast<int>(block_id() % (ClusterM * ClusterN));
  const int row = rank % ClusterM * M;
  const int column = rank / ClusterM * N;
  work.row += row;
  work.column += column;
  work.rows = clamp(work.rows - row, 0, M);
  work.columns = clamp(work.columns - column, 0, N);
  return work;
}

// One operand's share of a stage: boxes of 128-byte rows, swizzled as wgmma expects.
// The `Sharers` blocks that need the same tile each fetch a slice of it for all.
template <int Rows, int K, bool KMajor, int Sharers>
struct TmaOperand {
  static constexpr int kBoxes = KMajor ? 1 : Rows / K;
  static constexpr int kBoxRows = (KMajor ? Rows : K) / Sharers;
  static constexpr int kBytes = Rows * 128;

  GS_DEVICE static void load(u32 target, const TensorMap& map, const Matrix& matrix,
                             const Work& work, int row, int rows, int tile, u32 barrier) {
    const int slice = static_cast<int>(block_id() % Sharers) * kBoxRows;
    const int k = tile * K;
    GS_UNROLL
    for (int box = 0; box < kBoxes; ++box) {
      const auto at =
          KMajor ? window<kBoxRows>(matrix, work.group, row + slice, rows - slice, work.k + k)
                 : window<kBoxRows>(matrix, work.group, work.k + k + slice, work.depth - k - slice,
                                    row + box * K);
      tma_load<Sharers>(target + (box * K + slice) * 128, map, at, barrier);
    }
  }

  // wgmma's descriptor of the rows from `row` (a multiple of 64), for one of a tile's four steps.
  GS_DEVICE static u64 descriptor(u32 tile, int row, int step) {
    constexpr u64 kSwizzle128 = u64{1} << 62;
    constexpr u64 kEightRows = u64{1024 / 16} << 32;
    constexpr u64 kNextBox = u64{KMajor ? 1 : K * 128 / 16} << 16;
    const u32 start = (tile + row * 128) % (1 << 18) / 16 + step * (KMajor ? 32 : K / 4 * 128) / 16;
    return kSwizzle128 | kEightRows | kNextBox | start;
  }
};

// Stores a warp's 16-row strips in boxes of `BoxBytes` a row, through `Buffers` buffers of its own.
// The copies finish while the warp works on its next tile.
template <int BoxBytes, int Buffers>
class TmaStore {
  using Box = LdsTile<16, BoxBytes, Xor<3, BoxBytes - kChunkBytes>>;

 public:
  GS_DEVICE explicit TmaStore(u32 lds) : lds_(lds) {}

  template <class Out, class Sum, int Fragments>
  GS_DEVICE void store(const TensorMap& map, const Out& output, int row,
                       const Vec<Sum, 4> (&sums)[Fragments]) {
    constexpr int kSize = size_of(Out::kType);
    constexpr int kBoxFragments = BoxBytes / kSize / 8;
    const Work& work = output.work;
    const int lane = pinned(lane_id());
    if (row >= work.rows) return;
    GS_UNROLL
    for (int first = 0; first < Fragments; first += kBoxFragments) {
      if (first * 8 >= work.columns) break;
      const Box box{lds_ + next_ * Box::kBytes};
      next_ = next_ + 1 == Buffers ? 0 : next_ + 1;
      if (lane == 0) tma_store_wait<Buffers - 1>();
      wave_sync();
      GS_UNROLL
      for (int n = 0; n < 2 * kBoxFragments; ++n) {
        const Vec<Sum, 4>& fragment = sums[first + n / 2];
        lds_store(box.at(lane / 4, lane % 4 * 2 * kSize, n % 2 * 8, n / 2 * 8 * kSize),
                  output.template encoded<2>({fragment[n % 2 * 2], fragment[n % 2 * 2 + 1]}));
      }
      async_fence();
      wave_sync();
      if (lane == 0) {
        tma_store(map,
                  window<16>(output.target(), work.group, work.row + row, work.rows - row,
                             work.column + first * 8),
                  box.base);
      }
    }
  }

  // Waits until the buffers are free.
  GS_DEVICE static void drain() {
    if (lane_id() == 0) tma_store_wait<0>();
    wave_sync();
  }

 private:
  u32 lds_;
  int next_ = 0;
};

}  // namespace gemmsmith
