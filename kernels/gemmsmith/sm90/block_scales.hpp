// The factors by which a warp scales each K tile's fp8 products before it accumulates them.
//
// A K tile is one scale block. A tile may straddle B's blocks, so its columns are cut into `Bands`
// that each lie within one. The scales travel in the K tile's stage, so that the consumers never
// wait for global memory.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

struct Unscaled {
  static constexpr int kBands = 1;
  GS_DEVICE static float factor(u32 /*stage*/, int /*strip*/, int /*row*/, int /*band*/) {
    return 1;
  }
};

// A stage holds a word of B's scales for each lane, of which the bands have the first, and then one
// of A's for each row.
[[maybe_unused]] constexpr u32 kRowScales = 4 * kWaveSize;

// The producer warp's side. Scales can have any strides, so its lanes copy them word by word,
// unless A's lie in whole chunks. Each instruction here takes an issue slot from the consumers'
// FMAs.
template <int Rows, int Columns, int Bands, int GatedParts>
class ScaleCopier {
 public:
  template <class Scheduler>
  GS_DEVICE ScaleCopier(const Arguments& arguments, const Scheduler& scheduler, const Work& work)
      : a_(from_k(scheduler.matrix(kBlocksA, work), work)),
        b_(from_k(scheduler.matrix(kBlocksB, work), work)),
        row_(work.row),
        rows_(work.rows),
        shift_(arguments.block_shifts[kA]) {
    constexpr int kInPart = Bands / GatedParts;
    const int band = lane_id() % Bands;
    const int column = work.column + min(band % kInPart * (Columns / Bands), work.columns - 1) +
                       band / kInPart * (scheduler.columns(work) / 2);
    b_ = from_origin(b_, column >> arguments.block_shifts[kB], 0);
    const u64 offsets = bit_cast<u64>(a_.data) | a_.column_stride | 4 * (row_ | rows_);
    in_chunks_ = a_.row_stride == 4 && shift_ == 0 && offsets % kChunkBytes == 0;
  }

  GS_DEVICE void copy(u32 target, int tile, u32 barrier) const {
    const int lane = opt_barrier(lane_id());  // the producer lacks registers for each row's address
    copy_async<4>(target + 4 * lane, address(b_, 0, tile));
    target += kRowScales;
    if (in_chunks_) {
      copy_rows<4>(target, 4 * lane, address(a_, row_, tile) + kChunkBytes * lane,
                   kChunkBytes * kWaveSize);
    } else if (shift_ == 0) {
      copy_rows<1>(target, lane, address(a_, row_ + lane, tile), kWaveSize * a_.row_stride);
    } else {
      GS_ROLLED
      for (int row = lane; row < rows_; row += kWaveSize)
        copy_async<4>(target + 4 * row, address(a_, (row_ + row) >> shift_, tile));
    }
    mbarrier_arrive_after_copies(barrier);
  }

 private:
  // A lane copies `Run` scales at a time, from `row` on.
  template <int Run>
  GS_DEVICE void copy_rows(u32 target, int row, const char* source, i64 step) const {
    GS_UNROLL
    for (int first = 0; first < Rows; first += Run * kWaveSize, source += step) {
      if (first < rows_ - row) copy_async<4 * Run>(target + 4 * (row + first), source);
    }
  }

  // Absent scales are all read from one word.
  GS_DEVICE static Matrix from_k(const Matrix& matrix, const Work& work) {
    if (matrix.data == nullptr || work.rows == 0 || work.columns == 0)
      return {constant_word<0x3f800000>(), 0, 0, 0};
    return from_origin(matrix, 0, work.k / kScaleBlock);
  }

  Matrix a_, b_;
  int row_, rows_, shift_;
  bool in_chunks_;
};

// A consumer warp's side. `scales` is their place in the first stage, and `row` the warp's first.
template <int Bands>
class BlockScales {
 public:
  static constexpr int kBands = Bands;

  GS_DEVICE BlockScales(u32 scales, int row)
      : of_b_(scales), of_a_(scales + kRowScales + 4 * (row + lane_id() / 4)) {}

  // `row` is 0 or 1, for the two rows that a lane holds in the strip.
  GS_DEVICE float factor(u32 stage, int strip, int row, int band) const {
    return lds_load<float>(of_a_ + stage + 4 * (64 * strip + 8 * row)) *
           lds_load<float>(of_b_ + stage + 4 * band);
  }

 private:
  u32 of_b_, of_a_;
};

}  // namespace gemmsmith
