// Loads input tiles by TMA. A tensor map has the dimensions (column, row, layer), and TMA fills
// what lies outside them with zeros. The layer is the batch or, where K is ragged, the row at which
// a group starts.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

// Called by one lane of each consumer warp.
GS_DEVICE void prefetch_map(const TensorArguments& tensors, int warp) {
  if (warp < 2) tma_prefetch_map(tensors.inputs[warp]);
  if (warp / 2 == 1 && tensors.edge_rows[warp % 2] > 0) tma_prefetch_map(tensors.edges[warp % 2]);
}

// The blocks of a cluster take adjacent tiles. Those in one row share A, and in one column B.
template <int Rows, int Columns>
struct ClusterShape {
  static constexpr int kRows = Rows, kColumns = Columns, kBlocks = Rows * Columns;

  // This block's part of the cluster's tile. It may be empty.
  GS_DEVICE static Work own_part(Work work, const int (&tile)[2]) {
    if constexpr (kBlocks > 1) {
      const int row = static_cast<int>(block_id() % Rows) * tile[kA];
      const int column = static_cast<int>(block_id() / Rows % Columns) * tile[kB];
      work.row += row;
      work.column += column;
      work.rows = clamp(work.rows - row, 0, tile[kA]);
      work.columns = clamp(work.columns - column, 0, tile[kB]);
    }
    return work;
  }
};

// One operand's share of a stage: boxes of 128-byte rows, swizzled as wgmma expects.
// The blocks that need the same tile each multicast a slice of it.
//
// TMA is slower to zero-fill than to copy, so an edge tile loads only the boxes that hold data. The
// rest of the stage feeds no stored output. A gated tile takes one part from each half of B's rows.
template <Operand Which, int Rows, int K, bool KMajor, class Cluster, int GatedParts = 1,
          bool MayBeRagged = false>
class TmaOperand {
  static constexpr int kSharers = Which == kA ? Cluster::kColumns : Cluster::kRows;
  static constexpr int kHalfRows = Rows / GatedParts;

 public:
  GS_DEVICE TmaOperand(const TensorArguments& tensors, const Work& work)
      : map_(&tensors.inputs[Which]),
        row_(Which == kA ? work.row : work.column),
        rows_(Which == kA ? work.rows : work.columns),
        half_(tensors.common.problem.n / 2),
        k_(work.k),
        layer_(tensors.common.problem.operands[Which].batch_stride != 0 ? work.group : 0) {
    if constexpr (KMajor) {
      const int whole = tensors.tile[Which] / GatedParts;
      box_rows_ = whole / kSharers;
      if (rows_ < whole && tensors.edge_rows[Which] > 0) {
        map_ = &tensors.edges[Which];
        box_rows_ = tensors.edge_rows[Which];
      }
    } else if (tensors.common.grouping == Grouping::ragged_k) {
      // The partial K tile comes first, at a negative row, where TMA supplies zeros.
      k_ = work.depth - static_cast<int>(ceil_div(work.depth, K)) * K;
      layer_ = work.k;
    }
    if constexpr (!KMajor) {
      rows_ = static_cast<int>(ceil_div(rows_, K)) * K;
    } else if constexpr (MayBeRagged) {
      rows_ = uniform(static_cast<int>(quotient(rows_ + box_rows_ - 1, box_rows_)) * box_rows_);
    } else {  // each sharer has one box, or none
      rows_ = rows_ > box_rows_ ? kSharers * box_rows_ : rows_ > 0 ? box_rows_ : 0;
    }
  }

  GS_DEVICE int bytes() const { return GatedParts * rows_ * 128; }

  template <bool Streams>
  GS_DEVICE void load(u32 target, int tile, u32 barrier) const {
    const auto copy = [&](int line, Coordinates at) {
      tma_load<kSharers, Streams>(target + line * 128, *map_, at, barrier);
    };
    const int rank = static_cast<int>(block_id() % kSharers);
    const int k = k_ + tile * K;
    GS_UNROLL
    for (int half = 0; half < GatedParts; ++half) {
      const int first = row_ + half * half_;
      if constexpr (KMajor) {
        GS_ROLLED
        for (int row = rank * box_rows_; (Cluster::kBlocks == 1 && row == 0) || row < rows_;
             row += kSharers * box_rows_) {
          copy(half * kHalfRows + row, {k, first + row, layer_});
          if constexpr (!MayBeRagged) break;
        }
      } else {
        const int slice = rank * (K / kSharers);
        GS_UNROLL
        for (int row = 0; row < kHalfRows; row += K) {
          if ((Cluster::kBlocks > 1 || row > 0) && row >= rows_) break;
          copy(half * kHalfRows + row + slice, {first + row, k + slice, layer_});
        }
      }
    }
  }

  // The low word of wgmma's descriptor of a tile's rows from `row`, a multiple of 64.
  GS_DEVICE static u32 locate(u32 tile, int row) {
    constexpr u32 kNextBox = u32{KMajor ? 1 : K * 128 / 16} << 16;
    return (tile + row * 128) % (1 << 18) / 16 + kNextBox;
  }
  // The whole descriptor, `rows` further on and for one of a K tile's four steps.
  GS_DEVICE static u64 descriptor(u32 low, int rows, int step) {
    constexpr u64 kSwizzle128 = u64{1} << 62;
    constexpr u64 kEightRows = u64{1024 / 16} << 32;
    return kSwizzle128 | kEightRows |
           (low + (rows * 128 + step * (KMajor ? 32 : K / 4 * 128)) / 16);
  }

 private:
  const TensorMap* map_;
  int row_, rows_, half_, k_, layer_;
  int box_rows_ = K;
};

}  // namespace gemmsmith
