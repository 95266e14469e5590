// Adds the accumulators of waves that divided K among them, in the order of the waves.
#pragma once

#include "gemmsmith/epilogue/runs.hpp"

namespace gemmsmith {

template <class Mma, int FragmentsM, int FragmentsN, int Waves, int RowBytes>
class WaveSum {
  using Accumulator = typename Mma::Accumulator;
  static constexpr int kRows = FragmentsM * Mma::kM, kColumns = FragmentsN * Mma::kN;

 public:
  using Accumulators = typename Mma::Accumulators[FragmentsM][FragmentsN];

  GS_DEVICE explicit WaveSum(u32 lds) : lds_(lds) {}

  GS_DEVICE void contribute(const Accumulators& acc) const {
    constexpr int kElements = sizeof(typename Mma::Accumulators) / sizeof(Accumulator);
    constexpr int kRun = min(Mma::kRun, 4);
    const u32 own = at(wave_id(), Mma::D::Row::of(lane_id()), Mma::D::Column::of(lane_id()));
    GS_UNROLL
    for (int n = 0; n < FragmentsM * FragmentsN * kElements; n += kRun) {
      const int i = n / kElements / FragmentsN;
      const int j = n / kElements % FragmentsN;
      Vec<Accumulator, kRun> run;
      GS_UNROLL
      for (int e = 0; e < kRun; ++e) run[e] = acc[i][j][n % kElements + e];
      lds_store(own + (i * Mma::kM + Mma::D::IndexRow::of(n % kElements)) * RowBytes +
                    (j * Mma::kN + Mma::D::IndexColumn::of(n % kElements)) * 4,
                run);
    }
  }

  // A barrier must come between the contributions and this.
  template <class Out>
  GS_DEVICE void finish(const Out& output) const {
    constexpr int kHalf = kColumns / Out::kGatedParts;
    GS_ROLLED
    for (u32 run = thread_id(); run < kRows * kHalf / 4; run += Waves * kWaveSize) {
      const int row = static_cast<int>(run / (kHalf / 4));
      finish_run<Accumulator>(
          output, row, run % (kHalf / 4) * 4, [&](auto count, int half, int column) {
            using Run = Vec<Accumulator, decltype(count)::value>;
            Run sum{};
            GS_UNROLL
            for (int wave = 0; wave < Waves; ++wave) {
              const Run part = lds_load<Run>(at(wave, row, half * kHalf + column));
              GS_UNROLL
              for (int i = 0; i < decltype(count)::value; ++i) sum[i] += part[i];
            }
            return sum;
          });
    }
  }

 private:
  GS_DEVICE u32 at(int wave, int row, int column) const {
    return lds_ + (wave * kRows + row) * RowBytes + column * 4;
  }

  u32 lds_;
};

}  // namespace gemmsmith
