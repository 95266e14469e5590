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
// keeps branches out of the main loop. Those of quantised weights are `InWords` of four blocks.
template <u32 Ones, bool InWords = false>
class ScaleRows {
 public:
  template <class Scheduler>
  GS_DEVICE ScaleRows(Operand operand, const Arguments& arguments, const Scheduler& scheduler,
                      const Work& work)
      : matrix_(scheduler.matrix(operand, work)),
        first_(operand == kBlocksA ? work.row : work.column),
        last_((operand == kBlocksA ? work.rows : work.columns) - 1),
        half_(scheduler.columns(work) / 2),
        shift_(InWords ? 0 : arguments.block_shifts[operand - kBlocksA]) {
    if (matrix_.data == nullptr || work.depth == 0) drop();
  }

  GS_DEVICE void drop() { matrix_ = {constant_word<Ones>(), 0, 0, 0}; }

  GS_DEVICE const char* at(int half, int row, int block) const {
    return address(matrix_, (first_ + half * half_ + min(row, last_)) >> shift_, block / kRun) +
           (block & (kRun - 1));
  }
  // The byte offset of a block that all lanes share. The scales of a row must be contiguous.
  GS_DEVICE u32 near_offset(int block) const {
    return uniform(block / kRun * static_cast<int>(matrix_.column_stride));
  }

 private:
  static constexpr int kRun = InWords ? 4 : 1;

  Matrix matrix_;
  int first_, last_, half_, shift_;
};

// `Mma` with its accumulator type replaced by f32.
template <class Mma>
struct InFloats : Mma {
  using Accumulator = float;
  using Accumulators = Vec<float, sizeof(typename Mma::Accumulators) / sizeof(float)>;
};

// Scales on their way from memory. Loads return in order, so a wait for recent ones would also
// cover the K tiles that were requested before them.
template <class Scales, int Length>
struct ScaleQueue {
  Scales entries[Length] = {};

  GS_DEVICE const Scales& front() const { return entries[0]; }
  // Drops the front, and returns the new last entry for the caller to fill.
  GS_DEVICE Scales& shift() {
    if constexpr (Length > 1) schedule_fence();  // so that it takes over the front's registers
    GS_UNROLL
    for (int i = 1; i < Length; ++i) entries[i - 1] = entries[i];
    return entries[Length - 1];
  }
};

// f32 scales for blocks of 128. A block has its own accumulators, which are added to the totals
// when the next block begins: by then its scales, loaded `Queued` blocks earlier, have arrived,
// and the next LDS reads are in flight. Unless `EachColumn` is set, each gated part of the wave
// tile lies within one scale block of B.
//
// With `EachProduct`, one instruction covers a block. Its result is added a few instructions later,
// so only those few need accumulators.
template <class Mma, class Wave, int K, bool EachColumn, int Queued, bool EachProduct = false>
class BlockScaledAccumulators {
  static constexpr int kBlockSteps = min(K, kScaleBlock) / Wave::kStepBytes;
  static constexpr int kTileBlocks = max(K / kScaleBlock, 1);
  static constexpr int kElements = sizeof(typename Mma::Accumulators) / sizeof(float);
  static constexpr int kM = Wave::kFragmentsM, kN = Wave::kFragmentsN;
  static constexpr int kHalfN = kN / Wave::kGatedParts;
  static constexpr int kPending = EachProduct ? min(4, kM* kN) : kM * kN;
  using D = typename Mma::D;

 public:
  static constexpr int kUnit = min(K, kScaleBlock);
  using Totals = typename InFloats<Mma>::Accumulators[kM][kN];

  template <class Scheduler>
  GS_DEVICE BlockScaledAccumulators(Totals& totals, const Wave& wave, const Arguments& arguments,
                                    const Scheduler& scheduler, const Work& range, KTiles<K> tiles)
      : totals_(totals),
        wave_(wave),
        a_(kBlocksA, arguments, scheduler, range),
        b_(kBlocksB, arguments, scheduler, range),
        tiles_(tiles),
        first_k_(range.k),
        k_(range.k + tiles.full * K),
        last_k_(range.k + max(range.depth - 1, 0)) {
    GS_UNROLL
    for (int block = 0; block < Queued - 1; ++block) load_scales(block % kTileBlocks);
    // These follow all the first K tiles, and do not lie among them as in the main loop. Without a
    // wait here, each wait there would have to suit both orders.
    if constexpr (Queued > 1) {
      schedule_fence();
      for (auto& row : scales_.entries[Queued - 1].b) opt_barrier_vgpr(row[0]);
    }
  }

  GS_DEVICE void begin(int step) {
    if (step % kBlockSteps != 0) return;
    finish();
    load_scales((step / kBlockSteps + Queued - 1) % kTileBlocks);
    schedule_fence();  // or the next block starts early, in a third set of registers
  }

  GS_DEVICE void multiply(int /*step*/, int i, int j, const auto& a, const auto& b) {
    const int n = i * kN + j;
    if (n >= kPending) add_to_totals(n - kPending);
    Mma::multiply(a, b, block_[n % kPending]);
    if constexpr (EachProduct) {
      schedule_fence();
      if (n == kM * kN - 1) add_pending();
    }
  }

  // Adds the running block to the totals.
  GS_DEVICE void finish() {
    if constexpr (!EachProduct) add_pending();
  }

 private:
  // Indexed by fragment, then by the first element of each of its rows or columns.
  struct Scales {
    float a[kM][kElements];
    float b[EachColumn ? kN : Wave::kGatedParts][EachColumn ? kElements : 1];
  };

  GS_DEVICE void load_scales(int in_tile) {
    const u32 k = k_ + in_tile * kScaleBlock;
    const u32 block = (k < last_k_ ? k : last_k_) / kScaleBlock;
    const int lane =
        EachColumn ? opt_barrier(wave_.lane) : wave_.lane;  // too many addresses to hold
    Scales& scales = scales_.shift();
    assign(scales.a, [&](int i, int element) {
      if (D::IndexColumn::of(element) != 0) return 0.0F;
      const int row = i * Mma::kM + D::Row::of(lane) + D::IndexRow::of(element);
      return global_load<float>(a_.at(0, wave_.row + row, block));
    });
    assign(scales.b, [&](int j, int element) {
      if (!EachColumn) return global_load<float>(b_.at(j, wave_.column, block));
      if (D::IndexRow::of(element) != 0) return 0.0F;
      const int column = j % kHalfN * Mma::kN + D::Column::of(lane) + D::IndexColumn::of(element);
      return global_load<float>(b_.at(j / kHalfN, wave_.column + column, block));
    });
    if (in_tile == kTileBlocks - 1) k_ = first_k_ + tiles_.at(turn_++) * u32{K};
  }

  GS_DEVICE void add_pending() {
    GS_UNROLL
    for (int n = kM * kN - kPending; n < kM * kN; ++n) add_to_totals(n);
  }

  GS_DEVICE void add_to_totals(int fragment) {
    const int i = fragment / kN;
    const int j = fragment % kN;
    const Scales& scales = scales_.front();
    auto& block = block_[fragment % kPending];
    add_wait_state(block);
    GS_UNROLL
    for (int element = 0; element < kElements; ++element) {
      const float b =
          EachColumn ? scales.b[j][element & D::IndexColumn::kBits] : scales.b[j / kHalfN][0];
      totals_[i][j][element] =
          multiply_add(static_cast<float>(block[element]),
                       scales.a[i][element & D::IndexRow::kBits] * b, totals_[i][j][element]);
    }
    opt_barrier_vgpr(totals_[i][j]);
    block = typename Mma::Accumulators{};
  }

  Totals& totals_;
  Wave wave_;
  ScaleRows<0x3f800000> a_, b_;
  KTiles<K> tiles_;
  u32 first_k_, k_, last_k_;  // `k_` begins the K tile whose scales are loaded next
  u32 turn_ = 0;
  typename Mma::Accumulators block_[kPending] = {};
  ScaleQueue<Scales, Queued> scales_;
};

// Zero-pads an operand to the registers of the widest format that its instruction takes.
template <class Native, class Operand>
GS_DEVICE Native padded(const Operand& operand) {
  Native native{};
  __builtin_memcpy(&native, &operand, sizeof operand);
  return native;
}

// E8M0 scales for blocks of 32 values, which the instruction applies itself. The queue holds those
// of `Queued` K tiles, with the running one. Unless `AnyStride` is set, a row's scales are
// contiguous, and one load takes those of a step.
template <class Mma, class Wave, int K, bool AnyStride, int Queued, bool Quantised = false>
class MxAccumulators {
  static constexpr int kSteps = K / Wave::kStepBytes;
  static constexpr int kStepBlocks = Mma::kK / kMxBlock;
  static constexpr int kM = Wave::kFragmentsM, kN = Wave::kFragmentsN;
  static constexpr int kHalfN = kN / Wave::kGatedParts;
  // Where the lanes of a row each pass one of its scales, they would all load from the same word.
  // So each group of lanes loads another fragment's words instead, and shuffles hand them round.
  static constexpr int kShared = AnyStride ? 1 : kStepBlocks / Mma::kLaneScales;
  static constexpr int kWordBytes = kShared * Mma::kLaneScales;
  static constexpr u32 kOnes = 0x7f7f7f7f;

 public:
  static constexpr int kUnit = Wave::kStepBytes / kStepBlocks;  // bytes of a block
  using Totals = typename Wave::Accumulators;

  template <class Scheduler>
  GS_DEVICE MxAccumulators(Totals& totals, const Wave& wave, const Arguments& arguments,
                           const Scheduler& scheduler, const Work& range, KTiles<K> tiles)
      : totals_(totals),
        wave_(wave),
        a_(kBlocksA, arguments, scheduler, range),
        b_(kBlocksB, arguments, scheduler, range),
        tiles_(tiles),
        first_block_(range.k / kUnit) {
    Scales& tail = scales_.shift();
    load_bytewise(tail, first_block_ + tiles.full * kTileBlocks,
                  (range.k + max(range.depth - 1, 0)) / kUnit);
    // Wait for these loads now. In the main loop, the wait would cover the latest copies on every
    // iteration.
    GS_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      for (int& word : tail.a[step]) opt_barrier_vgpr(word);
      for (int& word : tail.b[step]) opt_barrier_vgpr(word);
    }
    if (tiles.full == 0) {  // the main loop has nothing to read ahead
      a_.drop();
      b_.drop();
    }
    GS_UNROLL
    for (int tile = 2; tile < Queued; ++tile) load_next();
  }

  GS_DEVICE void begin(int step) {
    if (step != 0) return;
    load_next();
    schedule_fence();  // or the loads are issued just before the next wait for copies
  }

  GS_DEVICE void multiply(int step, int i, int j, const auto& a, const auto& b) {
    if (j == 0) scale_a_ = own_scales(scales_.front().a[step], i);
    if (i == 0) scales_b_[j] = own_scales(scales_.front().b[step], j);
    Mma::multiply(a, b, totals_[i][j], scale_a_, scales_b_[j]);
  }

  GS_DEVICE void finish() {
    GS_UNROLL
    for (int n = 0; n < kM * kN; ++n) opt_barrier_acc(totals_[n / kN][n % kN]);
  }

 private:
  static constexpr int kTileBlocks = kSteps * kStepBlocks;
  struct Scales {
    int a[kSteps][ceil_div(kM, kShared)];
    int b[kSteps][ceil_div(kN, kShared)];
  };

  // The instruction reads only the lowest bytes.
  GS_DEVICE int own_scales(const int* words, int fragment) const {
    if constexpr (kShared == 1) return words[fragment];
    const int lane = fragment % kShared * Mma::kM + Mma::A::Row::of(wave_.lane);
    return shuffle(words[fragment / kShared], lane) >> 8 * Mma::A::Group::of(wave_.lane);
  }

  GS_DEVICE void load_next() {
    const int first = first_block_ + min(tiles_.at(turn_++), tiles_.full - 1) * kTileBlocks;
    if constexpr (AnyStride) {
      load_bytewise(scales_.shift(), first, first + kTileBlocks - 1);
    } else {
      load(scales_.shift(), [&](const auto& rows, int half, int row, int block) {
        const char* const source = rows.at(half, row, 0) + rows.near_offset(first + block);
        return static_cast<int>(global_load_unaligned<kWordBytes>(source));
      });
    }
  }

  // `word` loads a lane's scales, given the first of their blocks in the tile.
  template <class Word>
  GS_DEVICE void load(Scales& scales, const Word& word) const {
    const int lane =
        AnyStride ? opt_barrier(wave_.lane) : wave_.lane;  // too many addresses to hold
    const int group = Mma::A::Group::of(lane);
    const int own = group * kWordBytes % kStepBlocks;
    assign(scales.a, [&](int step, int index) {
      const int i = min(index * kShared + group % kShared, kM - 1);
      const int row = wave_.row + i * Mma::kM + Mma::A::Row::of(lane);
      return word(a_, 0, row, step * kStepBlocks + own);
    });
    assign(scales.b, [&](int step, int index) {
      const int j = min(index * kShared + group % kShared, kN - 1);
      const int row = wave_.column + j % kHalfN * Mma::kN + Mma::B::Row::of(lane);
      return word(b_, j / kHalfN, row, step * kStepBlocks + own);
    });
  }

  // The zeros that pad a K tile reuse the scale of block `last`.
  GS_DEVICE void load_bytewise(Scales& scales, int first, int last) const {
    load(scales, [&](const auto& rows, int half, int row, int block) {
      u32 word = 0;
      GS_UNROLL
      for (int i = 0; i < kWordBytes; ++i) {
        word |= u32{global_load<u8>(rows.at(half, row, min(first + block + i, last)))} << 8 * i;
      }
      return static_cast<int>(word);
    });
  }

  Totals& totals_;
  Wave wave_;
  ScaleRows<kOnes> a_;
  ScaleRows<kOnes, Quantised> b_;
  KTiles<K> tiles_;
  int first_block_;
  u32 turn_ = 0;
  ScaleQueue<Scales, Queued> scales_;
  int scale_a_ = 0;
  int scales_b_[kN] = {};
};

}  // namespace gemmsmith
