// The main loops of a consumer warpgroup, which owns `Strips` strips of 64 rows of `Tall`,
// `StripStep` apart, and all of `Wide`.
#pragma once

#include "gemmsmith/scheduler.hpp"
#include "gemmsmith/sm90/ping_pong.hpp"

namespace gemmsmith {

// Synchronises a warpgroup, calls `decide` in its first warp, and gives the result to all through
// the word at `flag`.
template <class Decide>
GS_DEVICE bool by_first_warp(u32 flag, int warp, const Decide& decide) {
  warpgroup_barrier(warp / 4);
  if (warp % 4 == 0) lds_store<int>(flag, decide());
  warpgroup_barrier(warp / 4);
  return uniform(lds_load<int>(flag)) != 0;
}

// One output tile, as wgmma sees it.
struct Product {
  int width, k_tiles;
  int skew = 0;        // the last K tiles, which wait until the warpgroup before has issued its own
  bool leads = false;  // the next warpgroup waits for this one
};

struct InPieces {};  // of emulated f32

// There is a loop for each multiple of `WidthStep` columns, so a narrow tile costs only its share.
template <class Mma, class Tall, class Wide, int Strips, int StripStep, int Fragments,
          int WidthStep, int PairedWidth, Handoff At>
class Warpgroup {
  using Strip = typename Mma::Accumulators[Fragments];

 public:
  using Accumulators = Strip[Strips];

  // `tall` and `wide` locate the tiles in the first stage, for their descriptors.
  GS_DEVICE Warpgroup(u32 tall, u32 wide, PingPong<At> ping_pong)
      : tall_(tall), wide_(wide), ping_pong_(ping_pong) {}

  // Keeps the ring and the ping-pong in step, for a tile in which this warpgroup has no rows.
  template <class Stages>
  GS_DEVICE void skip(Stages& ring, int tiles) {
    ping_pong_.await(Handoff::tile);
    ring.skip(tiles);
    ping_pong_.pass(Handoff::tile);
  }

  // With scales, each K tile's products are added to the accumulators in f32. A reader of quantised
  // weights and the bytes of a box of `Wide` may stand in their place, and so may InPieces.
  template <class Stages, class... Scales>
  GS_DEVICE void accumulate(Accumulators& acc, Stages& ring, Product product, Scales... scales) {
    const int tiles = product.k_tiles;
    if (tiles == 0) return skip(ring, 0);
    ping_pong_.await(Handoff::tile);
    // This loop runs once, and again for the skewed K tiles. It hides from ptxas that the
    // accumulators start at zero, or each width's loop would zero its own set.
    Product part = product;
    part.k_tiles -= product.skew;
    GS_ROLLED
    for (int left = tiles; left > 0; left -= opt_barrier(part.k_tiles)) {
      if (At == Handoff::skew && left < tiles) {
        ping_pong_.await(Handoff::skew);
        part.k_tiles = left;
      }
      part.leads = product.leads && part.k_tiles == left;
      with_constant<Fragments * 8 / WidthStep>((product.width - 1) / WidthStep, [&](auto index) {
        this->loop<(decltype(index)::value + 1) * WidthStep>(acc, ring, part, scales...);
      });
    }
  }

 private:
  // Keeps one K tile in flight while the next is issued.
  template <int Width, class Stages>
  GS_DEVICE void loop(Accumulators& acc, Stages& ring, Product product) const {
    const int tiles = product.k_tiles;
    int previous = 0;
    int tile = 0;
    GS_ROLLED
    do {
      ring.wait_until_full();
      hold<Width>(acc);
      wgmma_fence();
      GS_UNROLL
      for (int i = 0; i < Strips; ++i) issue<Width>(acc[i], ring.offset(), i, true);
      wgmma_commit();
      wgmma_wait<1>();
      if (tile > 0) ring.release(previous);
      previous = ring.stage();
      ring.advance();
    } while (++tile < tiles);
    if (product.leads) ping_pong_.pass(Handoff::skew);
    ping_pong_.pass(Handoff::tile);
    wgmma_wait<0>();
    hold<Width>(acc);
    ring.release(previous);
  }

  // Each half of a K tile is dequantised while the half before is multiplied. No wgmma is in flight
  // between turns, or ptxas would give each width's loop its own registers for the operands.
  template <int Width, class Stages, class Reader>
  GS_DEVICE void loop(Accumulators& acc, Stages& ring, Product product, Reader weights,
                      int box_bytes) const {
    constexpr int kSteps = Reader::kSteps / 2;
    Chunk operands[2][Strips][kSteps];
    const auto dequantise = [&](int half) {
      if (half == 0) {
        ring.wait_until_full();
        weights.read(ring.offset());
      }
      assign(operands[half], [&](int strip, int step) {
        Chunk operand = weights.operand(strip, half * kSteps + step);
        GS_UNROLL
        for (int i = 0; i < 4; ++i) hold_register(operand[i]);
        return operand;
      });
    };
    const auto multiply = [&](int half) {
      hold<Width>(acc);
      wgmma_fence();
      GS_UNROLL
      for (int n = 0; n < Strips * kSteps; ++n) {
        const int step = half * kSteps + n / Strips;
        const u32 box = wide_ + (ring.offset() + step / 4 * box_bytes) / 16;
        Mma::multiply(Constant<Width>{}, operands[half][n % Strips][n / Strips],
                      Wide::descriptor(box, 0, step % 4), acc[n % Strips], true);
      }
      wgmma_commit();
    };
    dequantise(0);
    int left = product.k_tiles;
    GS_ROLLED
    do {
      multiply(0);
      dequantise(1);
      multiply(1);
      wgmma_wait<1>();
      const int stage = ring.stage();
      ring.advance();
      if (--left > 0) dequantise(0);
      wgmma_wait<0>();
      ring.release(stage);
    } while (left > 0);
    ping_pong_.pass(Handoff::tile);
    hold<Width>(acc);
  }

  // Three stages hold the pieces of a K tile. The tensor cores truncate their sums, so the largest
  // product comes last, and then an FMA takes the sum.
  template <int Width, class Stages>
  GS_DEVICE void loop(Accumulators& acc, Stages& ring, Product product, InPieces /*tag*/) {
    static_assert(Strips == 1 && kMiddle == 0 && kHigh == 1);
    Strip part = {};
    GS_ROLLED
    for (int left = product.k_tiles; left > 0; left -= kPieces) {
      int stages[kPieces];
      u32 offsets[kPieces];
      const auto await = [&](Piece piece) {
        ring.wait_until_full();
        stages[piece] = ring.stage();
        offsets[piece] = ring.offset();
        ring.advance();
        wgmma_fence();
      };
      const auto multiply = [&](Piece tall, Piece wide, bool keep = true) {
        issue<Width>(part, offsets[tall], offsets[wide], 0, keep);
        wgmma_commit();
      };
      hold<Width>(part);
      await(kMiddle);
      multiply(kMiddle, kMiddle, false);
      await(kHigh);
      multiply(kMiddle, kHigh);
      multiply(kHigh, kMiddle);
      await(kLow);
      multiply(kLow, kHigh);
      wgmma_wait<1>();
      ring.release(stages[kMiddle]);
      multiply(kHigh, kLow);
      multiply(kHigh, kHigh);
      wgmma_wait<0>();
      hold<Width>(part);
      ring.release(stages[kHigh]);
      ring.release(stages[kLow]);
      GS_UNROLL
      for (int n = 0; n < Width / 2; ++n) {
        acc[0][n / 4][n % 4] += part[n / 4][n % 4] * kProductScale;
      }
    }
    ping_pong_.pass(Handoff::tile);
  }

  // The fp8 loop promotes each K tile to f32, as the tensor cores accumulate with only about 14
  // bits.
  template <int Width, class Stages, class Scales>
  GS_DEVICE void loop(Accumulators& acc, Stages& ring, Product product, Scales scales) {
    int left = product.k_tiles;
    if constexpr (Width <= PairedWidth) {  // a narrow tile would spend most of its time waiting
      Strip parts[2] = {};
      GS_ROLLED
      for (; left > 1; left -= 2) promote<Width>(acc, parts, ring, scales);
    }
    Strip part[1] = {};
    GS_ROLLED
    for (; left > 0; --left) promote<Width>(acc, part, ring, scales);
    ping_pong_.pass(Handoff::tile);
  }

  // Takes `Count` K tiles. Each is multiplied while the one before is added to the accumulators.
  template <int Width, int Count, class Stages, class Scales>
  GS_DEVICE void promote(Accumulators& acc, Strip (&parts)[Count], Stages& ring,
                         const Scales& scales) {
    static_assert(Count == 1 || Strips == 1);
    Stages ahead = ring;
    ring.wait_until_full();
    GS_UNROLL
    for (int i = 0; i < Strips; ++i) {
      float factors[Count][Scales::kBands][2];
      const auto find_factors = [&](int turn, u32 stage) {
        assign(factors[turn], [&](int band, int j) { return scales.factor(stage, i, j, band); });
      };
      find_factors(0, ring.offset());
      hold<Width>(parts);
      wgmma_fence();
      issue<Width>(parts[0], ring.offset(), i, false);
      wgmma_commit();
      if constexpr (Count > 1) {
        ahead.advance();
        ahead.wait_until_full();
        find_factors(1, ahead.offset());
        wgmma_fence();
        issue<Width>(parts[1], ahead.offset(), i, false);
        wgmma_commit();
      }
      GS_UNROLL
      for (int turn = 0; turn < Count; ++turn) {
        turn + 1 < Count ? wgmma_wait<1>() : wgmma_wait<0>();
        hold<Width>(parts[turn]);
        if (i == Strips - 1) {
          ring.release(ring.stage());
          ring.advance();
        }
        GS_UNROLL
        for (int n = 0; n < Width / 2; ++n) {
          const float factor = factors[turn][n / 4 * Scales::kBands / Fragments][n / 2 % 2];
          acc[i][n / 4][n % 4] += factor * parts[turn][n / 4][n % 4];
        }
      }
    }
  }

  template <int Width>
  GS_DEVICE void issue(Strip& acc, u32 stage, int strip, bool keep) const {
    issue<Width>(acc, stage, stage, strip, keep);
  }
  template <int Width>
  GS_DEVICE void issue(Strip& acc, u32 tall_stage, u32 wide_stage, int strip, bool keep) const {
    GS_UNROLL
    for (int step = 0; step < 4; ++step) {
      Mma::multiply(Constant<Width>{},
                    Tall::descriptor(tall_ + tall_stage / 16, StripStep * strip, step),
                    Wide::descriptor(wide_ + wide_stage / 16, 0, step), acc, keep || step > 0);
    }
  }

  template <int Width>
  GS_DEVICE static void hold(Strip& strip) {
    GS_UNROLL
    for (int n = 0; n < Width / 2; ++n) hold_register(strip[n / 4][n % 4]);
  }
  template <int Width, int Count>
  GS_DEVICE static void hold(Strip (&strips)[Count]) {
    GS_UNROLL
    for (int i = 0; i < Count; ++i) hold<Width>(strips[i]);
  }

  u32 tall_, wide_;
  PingPong<At> ping_pong_;
};

}  // namespace gemmsmith
