// The factors by which a warp scales each K tile's fp8 products before it accumulates them.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

struct Unscaled {
  static constexpr int kGatedParts = 1;
  GS_DEVICE static void advance() {}
  GS_DEVICE static void load() {}
  GS_DEVICE static float factor(int /*strip*/, int /*row*/, int /*half*/) { return 1; }
};

// A K tile is one scale block, and each gated part of the tile lies within one block of B. Each
// lane reads the scale of one of the warp's rows, a K tile ahead. The tensor cores idle while
// any of this runs, so it has no branches: absent scales are read from a constant.
template <int GatedParts>
class BlockScales {
 public:
  static constexpr int kGatedParts = GatedParts;

  template <class Scheduler>
  GS_DEVICE BlockScales(const Arguments& arguments, const Scheduler& scheduler, const Work& work,
                        int row) {
    const int own = min(row + lane_id() / kStripRows * 64 + lane_id() % kStripRows, work.rows - 1);
    // Any column will do, but ptxas would wait for each load at once if its address were uniform.
    const int column = work.column + min(lane_id(), work.columns - 1);
    GS_UNROLL
    for (int i = 0; i <= GatedParts; ++i) {
      const Matrix matrix = scheduler.matrix(i == 0 ? kBlocksA : kBlocksB, work);
      const int line = i == 0 ? work.row + own : column + (i - 1) * scheduler.columns(work) / 2;
      next_[i] = matrix.data == nullptr
                     ? constant_word<0x3f800000>()
                     : address(matrix, line >> arguments.block_shifts[i > 0], work.k / kScaleBlock);
      strides_[i > 0] = matrix.column_stride;
      GS_ROLLED
      for (int tile = 1; tile < min(kAhead, work.depth / kScaleBlock); ++tile)
        prefetch_line(next_[i] + tile * strides_[i > 0]);
    }
    if (work.depth > 0) load();
  }

  GS_DEVICE void advance() {
    GS_UNROLL
    for (int half = 0; half < GatedParts; ++half) products_[half] = loaded_[0] * loaded_[1 + half];
  }

  // `row` is 0 or 1, for the two rows that a lane holds in the strip.
  GS_DEVICE float factor(int strip, int row, int half) const {
    const int lane = strip * kStripRows + row * 8 + lane_id() / 4;
    return bit_cast<float>(shuffle(bit_cast<int>(products_[half]), lane));
  }

  // Starts to load the next K tile's scales.
  GS_DEVICE void load() {
    GS_UNROLL
    for (int i = 0; i <= GatedParts; ++i) {
      loaded_[i] = global_load<float>(next_[i]);
      prefetch_line(next_[i] + kAhead * strides_[i > 0]);
      next_[i] += strides_[i > 0];
    }
  }

 private:
  static constexpr int kAhead = 16;  // the K tiles that a narrow tile takes while memory answers

  const char* next_[1 + GatedParts];
  i64 strides_[2];
  float loaded_[1 + GatedParts] = {};
  float products_[GatedParts] = {};
};

}  // namespace gemmsmith
