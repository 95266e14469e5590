// Input tiles, moved by the tensor copy engine. A tensor map has the dimensions (column, row,
// layer), and the engine fills what lies outside them with zeros. The layer is the batch or, where
// K is ragged, the row at which a group starts.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

constexpr int kStripRows = 16;  // a warp's share of a wgmma

GS_DEVICE void prefetch_maps(const TensorArguments& tensors) {
  if (!elect_one()) return;
  tma_prefetch_map(tensors.inputs[kB]);
  tma_prefetch_map(tensors.inputs[kA]);
  tma_prefetch_map(tensors.a_strips);
  if (tensors.stores_boxes) tma_prefetch_map(tensors.d);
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
template <Operand Which, int Rows, int K, bool KMajor, int Sharers>
class TmaOperand {
  static constexpr int kBoxes = KMajor ? 1 : Rows / K;
  static constexpr int kBoxRows = (KMajor ? Rows : K) / Sharers;

 public:
  static constexpr int kBytes = Rows * 128;

  GS_DEVICE TmaOperand(const TensorArguments& tensors, const Work& work)
      : tensors_(tensors),
        row_(Which == kA ? work.row : work.column),
        k_(work.k),
        layer_(tensors.common.problem.operands[Which].batch_stride != 0 ? work.group : 0) {
    if (!KMajor && tensors.common.grouping == Grouping::ragged_k) {
      // The partial K tile comes first, at a negative row, where the engine supplies zeros.
      k_ = work.depth - static_cast<int>(ceil_div(work.depth, K)) * K;
      layer_ = work.k;
    }
    if (Which == kA && KMajor) strips_ = static_cast<int>(ceil_div(work.rows, kStripRows));
  }

  GS_DEVICE int bytes() const { return strips_ * kStripRows * 128; }

  // A short tile of A loads only the strips that it has. The others feed no stored output.
  GS_DEVICE void load(u32 target, int tile, u32 barrier) const {
    const int rank = static_cast<int>(block_id() % Sharers);
    const int k = k_ + tile * K;
    if (strips_ < Rows / kStripRows) {
      GS_ROLLED
      for (int row = rank * kStripRows; row < strips_ * kStripRows; row += Sharers * kStripRows) {
        tma_load<Sharers>(target + row * 128, tensors_.a_strips, {k, row_ + row, layer_}, barrier);
      }
      return;
    }
    const int slice = rank * kBoxRows;
    GS_UNROLL
    for (int box = 0; box < kBoxes; ++box) {
      const auto at = KMajor ? Coordinates{k, row_ + slice, layer_}
                             : Coordinates{row_ + box * K, k + slice, layer_};
      tma_load<Sharers>(target + (box * K + slice) * 128, tensors_.inputs[Which], at, barrier);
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

 private:
  const TensorArguments& tensors_;
  int row_, k_, layer_;
  int strips_ = Rows / kStripRows;
};

}  // namespace gemmsmith
