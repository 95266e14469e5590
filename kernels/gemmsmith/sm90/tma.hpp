// Loads input tiles by TMA. A tensor map has the dimensions (column, row, layer), and TMA fills
// what lies outside them with zeros. The layer is the batch or, where K is ragged, the row at which
// a group starts.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

GS_DEVICE void prefetch_maps(const TensorArguments& tensors) {
  if (!elect_one()) return;
  GS_UNROLL
  for (int operand = kB; operand >= kA; --operand) {
    tma_prefetch_map(tensors.inputs[operand]);
    if (tensors.edge_rows[operand] > 0) tma_prefetch_map(tensors.edges[operand]);
  }
  if (tensors.stores_boxes) tma_prefetch_map(tensors.d);
}

// This block's part of the tile of a ClusterM x ClusterN cluster. It may be empty.
template <int M, int ClusterM, int ClusterN>
GS_DEVICE Work own_part(Work work, int width) {
  const int rank = static_cast<int>(block_id() % (ClusterM * ClusterN));
  const int row = rank % ClusterM * M;
  const int column = rank / ClusterM * width;
  work.row += row;
  work.column += column;
  work.rows = clamp(work.rows - row, 0, M);
  work.columns = clamp(work.columns - column, 0, width);
  return work;
}

// One operand's share of a stage: boxes of 128-byte rows, swizzled as wgmma expects.
// The `Sharers` blocks that need the same tile each multicast a slice of it.
//
// TMA is slower to zero-fill than to copy, so an edge tile loads only the boxes that hold data. The
// rest of the stage feeds no stored output. A gated tile takes one part from each half of B's rows.
template <Operand Which, int Rows, int K, bool KMajor, int Sharers, int GatedParts = 1,
          bool MayBeRagged = false>
class TmaOperand {
  static constexpr int kHalfRows = Rows / GatedParts;

 public:
  GS_DEVICE TmaOperand(const TensorArguments& tensors, const Work& work)
      : map_(&tensors.inputs[Which]),
        policy_(cache_policy(Which == kB && tensors.streams_b)),
        row_(Which == kA ? work.row : work.column),
        rows_(Which == kA ? work.rows : work.columns),
        half_(tensors.common.problem.n / 2),
        k_(work.k),
        layer_(tensors.common.problem.operands[Which].batch_stride != 0 ? work.group : 0) {
    if constexpr (KMajor) {
      const int whole = Which == kA ? Rows : tensors.width / GatedParts;
      box_rows_ = whole / Sharers;
      if (rows_ < whole && tensors.edge_rows[Which] > 0) {
        map_ = &tensors.edges[Which];
        box_rows_ = tensors.edge_rows[Which];
      }
    } else if (tensors.common.grouping == Grouping::ragged_k) {
      // The partial K tile comes first, at a negative row, where TMA supplies zeros.
      k_ = work.depth - static_cast<int>(ceil_div(work.depth, K)) * K;
      layer_ = work.k;
    }
    if constexpr (KMajor && !MayBeRagged) {  // each sharer has one box, or none
      rows_ = rows_ > box_rows_ ? Sharers * box_rows_ : rows_ > 0 ? box_rows_ : 0;
    } else {
      rows_ = static_cast<int>(quotient(rows_ + box_rows_ - 1, box_rows_)) * box_rows_;
    }
    rows_ = uniform(rows_);
  }

  GS_DEVICE int bytes() const { return GatedParts * rows_ * 128; }

  GS_DEVICE void load(u32 target, int tile, u32 barrier) const {
    for_each_box(tile, [&](int line, Coordinates at) {
      tma_load<Sharers>(target + line * 128, *map_, at, barrier, policy_);
    });
  }
  GS_DEVICE void prefetch(int tiles) const {
    GS_ROLLED
    for (int tile = 0; tile < tiles; ++tile) {
      for_each_box(tile, [&](int /*line*/, Coordinates at) { tma_prefetch(*map_, at); });
    }
  }

  // wgmma's descriptor of the rows from `row` (a multiple of 64), for one of a tile's four steps.
  GS_DEVICE static u64 descriptor(u32 tile, int row, int step) {
    constexpr u64 kSwizzle128 = u64{1} << 62;
    constexpr u64 kEightRows = u64{1024 / 16} << 32;
    constexpr u32 kNextBox = u32{KMajor ? 1 : K * 128 / 16} << 16;
    const u32 start = (tile + row * 128) % (1 << 18) / 16;
    return kSwizzle128 | kEightRows |
           (start + (kNextBox + step * (KMajor ? 32 : K / 4 * 128) / 16));
  }

 private:
  // Visits this block's boxes, each with the line of the stage at which it starts.
  template <class Visit>
  GS_DEVICE void for_each_box(int tile, const Visit& visit) const {
    const int rank = static_cast<int>(block_id() % Sharers);
    const int k = k_ + tile * K;
    GS_UNROLL
    for (int half = 0; half < GatedParts; ++half) {
      const int first = row_ + half * half_;
      if constexpr (KMajor) {
        GS_ROLLED
        for (int row = rank * box_rows_; row < rows_; row += Sharers * box_rows_) {
          visit(half * kHalfRows + row, {k, first + row, layer_});
          if constexpr (!MayBeRagged) break;
        }
      } else {
        const int slice = rank * (K / Sharers);
        GS_UNROLL
        for (int row = 0; row < kHalfRows; row += K) {
          if (row >= rows_) break;
          visit(half * kHalfRows + row + slice, {first + row, k + slice, layer_});
        }
      }
    }
  }

  const TensorMap* map_;
  u64 policy_;
  int row_, rows_, half_, k_, layer_;
  int box_rows_ = K;
};

}  // namespace gemmsmith
