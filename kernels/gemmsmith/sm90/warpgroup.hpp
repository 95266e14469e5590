// The main loops of a consumer warpgroup, which owns `Strips` strips of 64 rows.
#pragma once

#include "gemmsmith/scheduler.hpp"
#include "gemmsmith/sm90/ping_pong.hpp"

namespace gemmsmith {

// There is a loop for each multiple of `WidthStep` columns, so a narrow tile costs only its share.
template <class Mma, class A, class B, int Strips, int Fragments, int WidthStep, Handoff At>
class Warpgroup {
  using Strip = typename Mma::Accumulators[Fragments];

 public:
  using Accumulators = Strip[Strips];

  GS_DEVICE Warpgroup(int row, int a_bytes, PingPong<At> ping_pong)
      : row_(row), a_bytes_(a_bytes), ping_pong_(ping_pong) {}

  // Keeps the ring and the ping-pong in step, for a tile in which this warpgroup has no rows.
  template <class Stages>
  GS_DEVICE void skip(Stages& ring, int tiles) {
    ping_pong_.await(Handoff::tile);
    ring.skip(tiles);
    ping_pong_.pass(Handoff::tile);
  }

  // With scales, each K tile's products are added to the accumulators in f32.
  template <class Stages, class... Scales>
  GS_DEVICE void accumulate(Accumulators& acc, Stages& ring, const Work& work, int tiles,
                            Scales... scales) {
    if (tiles == 0) return skip(ring, 0);
    ping_pong_.await(Handoff::tile);
    // This loop runs once. It hides from ptxas that the accumulators start at zero, or each width's
    // loop would zero its own set.
    GS_ROLLED
    for (int done = 0; done < tiles; done += opt_barrier(tiles)) {
      with_constant<Fragments * 8 / WidthStep>((work.columns - 1) / WidthStep, [&](auto index) {
        this->loop<(decltype(index)::value + 1) * WidthStep>(acc, ring, work, tiles, scales...);
      });
    }
  }

 private:
  // Keeps one K tile in flight while the next is issued.
  template <int Width, class Stages>
  GS_DEVICE void loop(Accumulators& acc, Stages& ring, const Work& /*work*/, int tiles) const {
    int previous = 0;
    int tile = 0;
    GS_ROLLED
    do {
      ring.wait_until_full();
      hold<Width>(acc);
      wgmma_fence();
      GS_UNROLL
      for (int i = 0; i < Strips; ++i) issue<Width>(acc[i], ring.data(), i, true);
      wgmma_commit();
      wgmma_wait<1>();
      if (tile > 0) ring.release(previous);
      previous = ring.stage();
      ring.advance();
    } while (++tile < tiles);
    ping_pong_.pass(Handoff::tile);
    wgmma_wait<0>();
    hold<Width>(acc);
    ring.release(previous);
  }

  // The fp8 loop promotes each K tile to f32, as the tensor cores accumulate with only about 14
  // bits.
  template <int Width, class Stages, class Scales>
  GS_DEVICE void loop(Accumulators& acc, Stages& ring, const Work& work, int tiles, Scales scales) {
    const bool alternates = work.rows > 64 * Strips;  // else the other warpgroup skips the tile
    Strip part[1] = {};
    int tile = 0;
    GS_ROLLED
    do {
      ring.wait_until_full();
      GS_UNROLL
      for (int i = 0; i < Strips; ++i) {
        if (alternates) ping_pong_.await(Handoff::strip);
        hold<Width>(part);
        wgmma_fence();
        issue<Width>(part[0], ring.data(), i, false);
        wgmma_commit();
        if (alternates) ping_pong_.pass(Handoff::strip);
        if (i == 0) scales.advance(tile + 1 == tiles);
        float factors[Scales::kGatedParts][2];
        assign(factors, [&](int half, int j) { return scales.factor(i, j, half); });
        wgmma_wait<0>();
        hold<Width>(part);
        if (i == Strips - 1) ring.release(ring.stage());
        GS_UNROLL
        for (int n = 0; n < Width / 2; ++n) {
          const float factor = factors[n / 4 * Scales::kGatedParts / Fragments][n / 2 % 2];
          acc[i][n / 4][n % 4] += factor * part[0][n / 4][n % 4];
        }
      }
      ring.advance();
    } while (++tile < tiles);
    ping_pong_.pass(Handoff::tile);
  }

  template <int Width>
  GS_DEVICE void issue(Strip& acc, u32 stage, int strip, bool keep) const {
    GS_UNROLL
    for (int step = 0; step < 4; ++step) {
      Mma::multiply(Constant<Width>{}, A::descriptor(stage, row_ + 64 * strip, step),
                    B::descriptor(stage + a_bytes_, 0, step), acc, keep || step > 0);
    }
  }

  template <int Width, int Count>
  GS_DEVICE static void hold(Strip (&strips)[Count]) {
    GS_UNROLL
    for (int n = 0; n < Count * Width / 2; ++n) {
      hold_register(strips[n / (Width / 2)][n % (Width / 2) / 4][n % 4]);
    }
  }

  int row_, a_bytes_;
  PingPong<At> ping_pong_;
};

}  // namespace gemmsmith
