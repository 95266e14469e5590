// Moves a wave's accumulators to an Output, either directly or shuffled through LDS.
#pragma once

#include "gemmsmith/epilogue/output.hpp"

namespace gemmsmith {

// A wave holds FragmentsM x FragmentsN fragments of `Mma`, with rows `RowStep` apart. They pass
// through `Staging`, the wave's own LDS tile, which is one fragment high. In a gated kernel, a row
// of fragments holds the gates and then the values that they gate, and so does each pass.
// A `PassStep` other than 0 is the distance between the columns of passes.
template <class Mma, int FragmentsM, int FragmentsN, int RowStep, class Staging, int GatedParts = 1,
          int PassStep = 0>
class WaveEpilogue {
  using Accumulator = typename Mma::Accumulator;
  using Accumulators = typename Mma::Accumulators[FragmentsM][FragmentsN];
  static_assert(Staging::kRows == Mma::kM);
  static constexpr int kBytes = sizeof(Accumulator), kInChunk = kChunkBytes / kBytes;
  static constexpr int kRun = Mma::kRun;  // adjacent columns in a lane
  static constexpr int kRuns = sizeof(typename Mma::Accumulators) / sizeof(Accumulator) / kRun;
  static constexpr int kPassColumns = Staging::kRowBytes / sizeof(Accumulator) / GatedParts;
  static constexpr int kPassFragments = kPassColumns / Mma::kN;
  static constexpr int kRowPasses = FragmentsN / GatedParts / kPassFragments;

 public:
  GS_DEVICE WaveEpilogue(u32 lds, int row, int column)
      : staging_{lds}, row_(row), column_(column), lane_(opt_barrier(lane_id())) {}

  // Stores interior tiles of plain calls straight from registers, and shuffles the others. Partial
  // sums have padded rows, so their edge tiles only leave out whole runs.
  template <class Out>
  GS_DEVICE void direct(const Out& output, const Accumulators& acc) const {
    constexpr bool kMasks = !Out::kFinishes && kRun <= 4;
    if constexpr (!kMasks) {
      if (!output.plain() || !output.template has_runs<kRun>() ||
          row_ + (FragmentsM - 1) * RowStep + Mma::kM > output.work.rows ||
          column_ + FragmentsN * Mma::kN > output.work.columns) {
        return shuffled(output, acc);
      }
    }
    const int own_row = row_ + Mma::D::Row::of(lane_);
    const int own_column = column_ + Mma::D::Column::of(lane_);
    constexpr int kSize = size_of(Out::kType);
    const i64 stride = output.target().row_stride;
    char* const corner = output.target().data + own_row * stride + own_column * i64{kSize};
    GS_UNROLL
    for (int n = 0; n < FragmentsM * FragmentsN * kRuns; ++n) {
      const int i = n / (FragmentsN * kRuns);
      const int j = n / kRuns % FragmentsN;
      const int index = n % kRuns * kRun;
      const int row = i * RowStep + Mma::D::IndexRow::of(index);
      const int column = j * Mma::kN + Mma::D::IndexColumn::of(index);
      if (kMasks &&
          (row >= output.work.rows - own_row || column >= output.work.columns - own_column))
        continue;
      output.template store_plain<kRun>(corner + row * stride + column * i64{kSize},
                                        slice<kRun>(acc[i][j], index));
    }
  }

  // The loop over passes stays rolled, so that the code for edges and options exists once.
  // `Compact` trades speed for less code and fewer registers, for pipelines that seldom take this
  // path.
  template <bool Compact = false, class Out>
  GS_DEVICE void shuffled(const Out& output, const Accumulators& acc) const {
    constexpr int kVector = kChunkBytes / size_of(Out::kType);
    GS_ROLLED
    for (int pass = 0; pass < FragmentsM * kRowPasses; ++pass) {
      const int row = row_ + pass / kRowPasses * RowStep;
      const int column = column_ + pass % kRowPasses * (PassStep ? PassStep : kPassColumns);
      if (row >= output.work.rows || column >= output.work.columns) continue;
      with_constant<FragmentsM * kRowPasses>(pass, [&](auto constant) {
        constexpr int kPass = decltype(constant)::value;
        stage(acc[kPass / kRowPasses] + kPass % kRowPasses * kPassFragments);
      });
      wave_sync();
      if (!Compact && output.plain()) {
        if (output.template has_runs<kVector>()) {
          drain<kVector, true, 4>(output, row, column);
        } else {
          drain<1, true, 4>(output, row, column);
        }
      } else if constexpr (Out::kFinishes) {
        if (output.template has_runs<kInChunk>()) {
          drain<kInChunk, false, Compact ? 1 : Out::kRunsAtOnce>(output, row, column);
        } else {
          drain<1, false, Out::kRunsAtOnce>(output, row, column);
        }
      }
      wave_sync();
    }
  }

 private:
  template <int N>
  GS_DEVICE static Vec<Accumulator, N> slice(const typename Mma::Accumulators& fragment,
                                             int index) {
    Vec<Accumulator, N> values;
    GS_UNROLL
    for (int i = 0; i < N; ++i) values[i] = fragment[index + i];
    return values;
  }

  GS_DEVICE void stage(const typename Mma::Accumulators* fragments) const {
    constexpr int kWidth = min(kRun, kInChunk);
    GS_UNROLL
    for (int j = 0; j < GatedParts * kPassFragments; ++j) {
      typename Mma::Accumulators fragment =
          fragments[j / kPassFragments * (FragmentsN / GatedParts) + j % kPassFragments];
      opt_barrier_acc(fragment);
      GS_UNROLL
      for (int index = 0; index < kRuns * kRun; index += kWidth) {
        lds_store(staging_.at(Mma::D::Row::of(lane_), Mma::D::Column::of(lane_) * kBytes,
                              Mma::D::IndexRow::of(index),
                              (j * Mma::kN + Mma::D::IndexColumn::of(index)) * kBytes),
                  slice<kWidth>(fragment, index));
      }
    }
  }

  template <int N>
  GS_DEVICE Vec<Accumulator, N> staged(int row, int column) const {
    constexpr int kWidth = min(N, kInChunk);
    Vec<Accumulator, kWidth> parts[N / kWidth];
    GS_UNROLL
    for (int i = 0; i < N / kWidth; ++i) {
      parts[i] =
          lds_load<Vec<Accumulator, kWidth>>(staging_.at(row, (column + i * kWidth) * kBytes));
    }
    return bit_cast<Vec<Accumulator, N>>(parts);
  }

  // Lanes take runs of N along the rows of the staging tile, a batch of rows at a time.
  template <int N, bool Plain, int MaxRuns, class Out>
  GS_DEVICE void drain(const Out& output, int row, int column) const {
    constexpr int kRowLanes = min(kPassColumns / N, kWaveSize);
    constexpr int kStep = kWaveSize / kRowLanes;
    constexpr int kBatch = clamp(Mma::kM / kStep, 1, MaxRuns);
    const int rows = min(Mma::kM, output.work.rows - row);
    GS_ROLLED
    for (int x = lane_ % kRowLanes * N; x < min(kPassColumns, output.work.columns - column);
         x += kRowLanes * N) {
      [[maybe_unused]] char* target = address(output.target(), row + lane_ / kRowLanes, column + x);
      GS_ROLLED
      for (int y = lane_ / kRowLanes; y < rows; y += kBatch * kStep) {
        Vec<Accumulator, N> acc[GatedParts][kBatch];
        assign(acc,
               [&](int half, int i) { return staged<N>(y + i * kStep, half * kPassColumns + x); });
        const Patch<Accumulator, kBatch, N> patch{row + y, column + x, kStep, row + rows,
                                                  output.work.columns};
        if constexpr (Plain) {
          GS_UNROLL
          for (int i = 0; i < kBatch; ++i, target += kStep * output.target().row_stride) {
            if (patch.has(i)) output.template store_plain<N>(target, acc[0][i]);
          }
        } else {
          output.finish(patch, [&](int half, int i, int j) { return acc[half][i][j]; });
        }
      }
    }
  }

  Staging staging_;
  int row_, column_, lane_;
};

}  // namespace gemmsmith
