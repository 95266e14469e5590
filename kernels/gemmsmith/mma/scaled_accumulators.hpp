// Accumulators that apply scales which vary along K. Each replaces a wave's plain accumulators over
// one range of K, and must see its K tiles in the order of KTiles.
#pragma once

#include "gemmsmith/mma/wave_tile.hpp"
#include "gemmsmith/scheduler.hpp"
#include "gemmsmith/target/errata.hpp"

namespace gemmsmith {

// Scale blocks are aligned to the problem's k, but a ragged group starts anywhere. Its elements up
// to the next multiple of `Unit` are therefore a range of their own.
template <int Unit>
GS_DEVICE Work first_range(Work work) {
  if (work.k % Unit != 0) work.depth = min(work.depth, Unit - work.k % Unit);
  return work;
}

GS_DEVICE bool next_range(Work& range, const Work& work) {
  range.k += range.depth;
  range.depth = work.k + work.depth - range.k;
  return range.depth > 0;
}

// The scales of a tile's rows of A or B. Absent ones are all read from a word of `Ones`, which
// keeps branches out of the main loop.
template <u32 Ones>
class ScaleRows {
 public:
  template <class Scheduler>
  GS_DEVICE ScaleRows(Operand operand, const Arguments& arguments, const Scheduler& scheduler,
                      const Work& work)
      : matrix_(scheduler.matrix(operand, work)),
        first_(operand == kBlocksA ? work.row : work.column),
        last_((operand == kBlocksA ? work.rows : work.columns) - 1),
        half_(scheduler.columns(work) / 2),
        shift_(arguments.block_shifts[operand - kBlocksA]) {
    if (matrix_.data == nullptr || work.depth == 0) drop();
  }

  GS_DEVICE void drop() { matrix_ = {constant_word<Ones>(), 0, 0, 0}; }

  GS_DEVICE const char* at(int half, int row, int block) const {
    return address(matrix_, (first_ + half * half_ + min(row, last_)) >> shift_, block);
  }
  // The byte offset of a block that all lanes share. The scales of a row must be contiguous.
  GS_DEVICE u32 near_offset(int block) const {
    return uniform(block * static_cast<int>(matrix_.column_stride));
  }

 private:
  Matrix matrix_;
  int first_, last_, half_, shift_;
};

// `Mma` with its accumulator type replaced by f32.
template <class Mma>
struct InFloats : Mma {
  using Accumulator = float;
  using Accumulators = Vec<float, sizeof(typename Mma::Accumulators) / sizeof(float)>;
};

// f32 scales for blocks of 128. A block has its own accumulators, which are added to the totals
// when the next block begins: by then its scales have arrived, and the next LDS reads are in
// flight. Unless `EachColumn` is set, each gated part of the wave tile lies within one scale block
// of B.
template <class Mma, class Wave, int K, bool EachColumn>
class BlockScaledAccumulators {
  static constexpr int kBlockSteps = min(K, kScaleBlock) / Wave::kStepBytes;
  static constexpr int kElements = sizeof(typename Mma::Accumulators) / sizeof(float);
  static constexpr int kM = Wave::kFragmentsM, kN = Wave::kFragmentsN;
  static constexpr int kHalfN = kN / Wave::kGatedParts;
  using D = typename Mma::D;

 public:
  static constexpr int kUnit = min(K, kScaleBlock);
  using Totals = typename InFloats<Mma>::Accumulators[kM][kN];

  template <class Scheduler>
  GS_DEVICE BlockScaledAccumulators(Totals& totals, const Wave& wave, const Arguments& arguments,
                                    const Scheduler& scheduler, const Work& range)
      : totals_(totals),
        wave_(wave),
        a_(kBlocksA, arguments, scheduler, range),
        b_(kBlocksB, arguments, scheduler, range),
        k_(range.k + KTiles<K>(range.depth).full * K),
        next_k_(range.k),
        last_k_(range.k + max(range.depth - 1, 0)) {}

  GS_DEVICE void begin(int step) {
    if (step % kBlockSteps != 0) return;
    finish();
    load_scales(step / kBlockSteps);
    schedule_fence();  // or the next block starts early, in a third set of registers
  }

  GS_DEVICE void multiply(int /*step*/, int i, int j, const auto& a, const auto& b) {
    Mma::multiply(a, b, block_[i][j]);
  }

  // Adds the running block to the totals.
  GS_DEVICE void finish() {
    GS_UNROLL
    for (int n = 0; n < kM * kN; ++n) add_to_totals(n / kN, n % kN);
  }

 private:
  // Indexed by fragment, then by the first element of each of its rows or columns.
  struct Scales {
    float a[kM][kElements];
    float b[EachColumn ? kN : Wave::kGatedParts][EachColumn ? kElements : 1];
  };

  GS_DEVICE void load_scales(int in_tile) {
    const u32 block = static_cast<u32>(min(k_ + in_tile * kScaleBlock, last_k_)) / kScaleBlock;
    const int lane =
        EachColumn ? opt_barrier(wave_.lane) : wave_.lane;  // too many addresses to hold
    assign(scales_.a, [&](int i, int element) {
      if (D::IndexColumn::of(element) != 0) return 0.0F;
      const int row = i * Mma::kM + D::Row::of(lane) + D::IndexRow::of(element);
      return global_load<float>(a_.at(0, wave_.row + row, block));
    });
    assign(scales_.b, [&](int j, int element) {
      if (!EachColumn) return global_load<float>(b_.at(j, wave_.column, block));
      if (D::IndexRow::of(element) != 0) return 0.0F;
      const int column = j % kHalfN * Mma::kN + D::Column::of(lane) + D::IndexColumn::of(element);
      return global_load<float>(b_.at(j / kHalfN, wave_.column + column, block));
    });
    if ((in_tile + 1) * kScaleBlock >= K) {
      k_ = next_k_;
      next_k_ += K;
    }
  }

  GS_DEVICE void add_to_totals(int i, int j) {
    add_wait_state(block_[i][j]);
    GS_UNROLL
    for (int element = 0; element < kElements; ++element) {
      const float b =
          EachColumn ? scales_.b[j][element & D::IndexColumn::kBits] : scales_.b[j / kHalfN][0];
      totals_[i][j][element] =
          multiply_add(static_cast<float>(block_[i][j][element]),
                       scales_.a[i][element & D::IndexRow::kBits] * b, totals_[i][j][element]);
    }
    opt_barrier_vgpr(totals_[i][j]);
    block_[i][j] = typename Mma::Accumulators{};
  }

  Totals& totals_;
  Wave wave_;
  ScaleRows<0x3f800000> a_, b_;
  int k_, next_k_, last_k_;  // where this K tile and the next begin
  typename Wave::Accumulators block_ = {};
  Scales scales_ = {};
};

// Zero-pads an operand to the registers of the widest format that its instruction takes.
template <class Native, class Operand>
GS_DEVICE Native padded(const Operand& operand) {
  Native native{};
  __builtin_memcpy(&native, &operand, sizeof operand);
  return native;
}

// E8M0 scales for blocks of 32 values, which the instruction applies itself. They are read a K tile
// ahead. Unless `AnyStride` is set, a row's scales are contiguous and take one load.
template <class Mma, class Wave, int K, bool AnyStride>
class MxAccumulators {
  static constexpr int kSteps = K / Wave::kStepBytes;
  static constexpr int kStepBlocks = Mma::kK / kMxBlock;
  static constexpr int kM = Wave::kFragmentsM, kN = Wave::kFragmentsN;
  static constexpr int kHalfN = kN / Wave::kGatedParts;
  using Rows = ScaleRows<0x7f7f7f7f>;

 public:
  static constexpr int kUnit = Wave::kStepBytes / kStepBlocks;  // bytes of a block
  using Totals = typename Wave::Accumulators;

  template <class Scheduler>
  GS_DEVICE MxAccumulators(Totals& totals, const Wave& wave, const Arguments& arguments,
                           const Scheduler& scheduler, const Work& range)
      : totals_(totals),
        wave_(wave),
        a_(kBlocksA, arguments, scheduler, range),
        b_(kBlocksB, arguments, scheduler, range),
        block_(range.k / kUnit),
        tail_(block_ + KTiles<K>(range.depth).full * kTileBlocks) {
    load_bytewise(tail_, (range.k + max(range.depth - 1, 0)) / kUnit);
    // Wait for these loads now. In the main loop, the wait would cover the latest copies on every
    // iteration.
    GS_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      for (int& word : next_.a[step]) opt_barrier_vgpr(word);
      for (int& word : next_.b[step]) opt_barrier_vgpr(word);
    }
    if (tail_ == block_) {  // the main loop has nothing to read ahead
      a_.drop();
      b_.drop();
    }
  }

  GS_DEVICE void begin(int step) {
    if (step != 0) return;
    current_ = next_;
    const int first = min(block_, tail_ - kTileBlocks);
    if constexpr (AnyStride) {
      load_bytewise(first, first + kTileBlocks - 1);
    } else {
      load([&](const Rows& rows, int half, int row, int block, int own) {
        const char* const source = rows.at(half, row, 0) + own + rows.near_offset(first + block);
        return static_cast<int>(global_load_unaligned<Mma::kLaneScales>(source));
      });
    }
    schedule_fence();  // or the loads are issued just before the next wait for copies
    block_ += kTileBlocks;
  }

  GS_DEVICE void multiply(int step, int i, int j, const auto& a, const auto& b) {
    Mma::multiply(a, b, totals_[i][j], current_.a[step][i], current_.b[step][j]);
  }

  GS_DEVICE void finish() {
    GS_UNROLL
    for (int n = 0; n < kM * kN; ++n) opt_barrier_acc(totals_[n / kN][n % kN]);
  }

 private:
  static constexpr int kTileBlocks = kSteps * kStepBlocks;
  struct Scales {
    int a[kSteps][kM];
    int b[kSteps][kN];
  };

  // `word` loads a lane's scales, given the step's first block in the tile and the lane's block in
  // the step.
  template <class Word>
  GS_DEVICE void load(const Word& word) {
    const int lane =
        AnyStride ? opt_barrier(wave_.lane) : wave_.lane;  // too many addresses to hold
    const int own = Mma::A::Group::of(lane) * Mma::kLaneScales % kStepBlocks;
    assign(next_.a, [&](int step, int i) {
      const int row = wave_.row + i * Mma::kM + Mma::A::Row::of(lane);
      return word(a_, 0, row, step * kStepBlocks, own);
    });
    assign(next_.b, [&](int step, int j) {
      const int row = wave_.column + j % kHalfN * Mma::kN + Mma::B::Row::of(lane);
      return word(b_, j / kHalfN, row, step * kStepBlocks, own);
    });
  }

  // The zeros that pad a K tile reuse the scale of block `last`.
  GS_DEVICE void load_bytewise(int first, int last) {
    load([&](const Rows& rows, int half, int row, int block, int own) {
      u32 word = 0;
      GS_UNROLL
      for (int i = 0; i < Mma::kLaneScales; ++i) {
        word |= u32{global_load<u8>(rows.at(half, row, min(first + block + own + i, last)))}
                << 8 * i;
      }
      return static_cast<int>(word);
    });
  }

  Totals& totals_;
  Wave wave_;
  Rows a_, b_;
  int block_, tail_;  // the first scale block of the next K tile to read, and of the last K tile
  Scales current_, next_;
};

}  // namespace gemmsmith
