// Lets the main loops of the tiled kernels multiply pieces: they take a K tile for each product.
#pragma once

#include "gemmsmith/target/errata.hpp"

namespace gemmsmith {

// A loader whose K tiles are the pieces of A or of B that each product needs.
template <class Loader, Operand Which>
class PieceLoader : public Loader {
 public:
  using Loader::Loader;

  GS_DEVICE void load_partial(int tile, int count) { Loader::load_partial(stored(tile), count); }
  GS_DEVICE void load(int tile, bool live) { Loader::load(stored(tile), live); }
  template <class Tile>
  GS_DEVICE void copy(Tile target, int tile, int count) const {
    Loader::copy(target, stored(tile), count);
  }
  template <class Tile>
  GS_DEVICE void copy_whole(Tile target, int tile, bool live) const {
    Loader::copy_whole(target, stored(tile), live);
  }

 private:
  template <Piece... Pieces>
  static constexpr u32 kList = [] {
    u32 list = 0;
    ((list = list << 2 | Pieces), ...);
    return list;
  }();

  GS_DEVICE static int stored(u32 tile) {
    constexpr u32 kOrder = Which == kA ? kList<kHigh, kHigh, kMiddle, kMiddle, kLow, kHigh>
                                       : kList<kHigh, kMiddle, kHigh, kMiddle, kHigh, kLow>;
    const u32 piece = kOrder >> tile % kPieceProducts * 2 & 3;
    return static_cast<int>(tile / kPieceProducts * kPieces + piece);
  }
};

// Matrix instructions may truncate their sums, and that error would grow with K. So the six
// products have their own accumulators, which an FMA adds to the totals after the last and largest.
template <class Mma, class Wave>
class PromotedAccumulators {
  static constexpr int kElements = sizeof(typename Mma::Accumulators) / sizeof(float);

 public:
  using Totals = typename Wave::Accumulators;

  GS_DEVICE explicit PromotedAccumulators(Totals& totals) : totals_(totals) {}

  GS_DEVICE void begin(int step) {
    if (step != 0 || left_-- > 0) return;
    finish();
    left_ = kPieceProducts - 1;
  }

  GS_DEVICE void multiply(int /*step*/, int i, int j, const auto& a, const auto& b) {
    Mma::multiply(a, b, products_[i][j]);
  }

  GS_DEVICE void finish() {
    assign(products_, [&](int i, int j) {
      add_wait_state(products_[i][j]);
      GS_UNROLL
      for (int n = 0; n < kElements; ++n) {
        totals_[i][j][n] = multiply_add(float{products_[i][j][n]}, kProductScale, totals_[i][j][n]);
      }
      opt_barrier_vgpr(totals_[i][j]);
      return typename Mma::Accumulators{};
    });
  }

 private:
  Totals& totals_;
  Totals products_ = {};
  int left_ = 1;  // products before the next addition; KTiles takes the very last one first
};

}  // namespace gemmsmith
