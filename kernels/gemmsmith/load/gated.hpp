// A gated kernel's B is two operands of half the width: the gates and, n / 2 rows further on, the
// values that they gate. Each has its own loader, and their LDS tiles are adjacent.
#pragma once

#include "gemmsmith/layout/lds_tile.hpp"

namespace gemmsmith {

template <class Loader>
class Gated {
 public:
  template <class Source>
  GS_DEVICE Gated(const Source& matrix, int rows, int thread, int n)
      : gates_(matrix, rows, thread), partners_(from_origin(matrix, n / 2, 0), rows, thread) {}

  GS_DEVICE void load_partial(int tile, int count) {
    gates_.load_partial(tile, count);
    partners_.load_partial(tile, count);
  }
  GS_DEVICE void load(int tile, bool live) {
    gates_.load(tile, live);
    partners_.load(tile, live);
  }
  template <class Tile>
  GS_DEVICE void store(Tile target) const {
    gates_.store(target);
    partners_.store(following(target));
  }

  template <class Tile>
  GS_DEVICE void copy(Tile target, int tile, int count) const {
    gates_.copy(target, tile, count);
    partners_.copy(following(target), tile, count);
  }
  template <class Tile>
  GS_DEVICE void copy_whole(Tile target, int tile, bool live) const {
    gates_.copy_whole(target, tile, live);
    partners_.copy_whole(following(target), tile, live);
  }

 private:
  Loader gates_, partners_;
};

}  // namespace gemmsmith
