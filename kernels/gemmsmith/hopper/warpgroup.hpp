// The main loops of a consumer warpgroup, which owns `Strips` strips of 64 rows.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

template <class Mma, class A, class B, int Strips, int Fragments>
struct Warpgroup {
  using Strip = typename Mma::Sums[Fragments];
  using Sums = Strip[Strips];

  // Keeps one K tile in flight while the next is issued.
  template <class Stages>
  GS_DEVICE static void accumulate(Sums& sums, Stages& ring, int row, int tiles) {
    int previous = 0;
    GS_ROLLED
    for (int tile = 0; tile < tiles; ++tile, ring.advance()) {
      ring.wait_until_full();
      hold(sums);
      wgmma_fence();
      GS_UNROLL
      for (int i = 0; i < Strips; ++i) issue(sums[i], ring.data(), row + 64 * i, true);
      wgmma_commit();
      wgmma_wait<1>();
      if (tile > 0) ring.release(previous);
      previous = ring.stage();
    }
    wgmma_wait<0>();
    hold(sums);
    if (tiles > 0) ring.release(previous);
  }

  // The tensor cores add fp8 products with about 14 bits, so each K tile is added again in f32.
  template <class Stages, class Scales>
  GS_DEVICE static void accumulate_in_f32(Sums& sums, Stages& ring, int row, int tiles,
                                          Scales scales) {
    Strip part[1] = {};
    GS_ROLLED
    for (int tile = 0; tile < tiles; ++tile, ring.advance()) {
      ring.wait_until_full();
      GS_UNROLL
      for (int i = 0; i < Strips; ++i) {
        hold(part);
        wgmma_fence();
        issue(part[0], ring.data(), row + 64 * i, false);
        wgmma_commit();
        if (i == 0) scales.advance(tile + 1 == tiles);
        float factors[Scales::kHalves][2];
        assign(factors, [&](int half, int j) { return scales.factor(i, j, half); });
        wgmma_wait<0>();
        hold(part);
        if (i == Strips - 1) ring.release(ring.stage());
        GS_UNROLL
        for (int n = 0; n < Fragments * 4; ++n) {
          const float factor = factors[n / 4 * Scales::kHalves / Fragments][n / 2 % 2];
          sums[i][n / 4][n % 4] += factor * part[0][n / 4][n % 4];
        }
      }
    }
  }

 private:
  GS_DEVICE static void issue(Strip& strip, u32 stage, int row, bool keep) {
    GS_UNROLL
    for (int step = 0; step < 4; ++step) {
      Mma::multiply(A::descriptor(stage, row, step), B::descriptor(stage + A::kBytes, 0, step),
                    strip, keep || step > 0);
    }
  }

  template <int Count>
  GS_DEVICE static void hold(Strip (&strips)[Count]) {
    GS_UNROLL
    for (int n = 0; n < Count * Fragments * 4; ++n) {
      hold_register(strips[n / (Fragments * 4)][n / 4 % Fragments][n % 4]);
    }
  }
};

}  // namespace gemmsmith
