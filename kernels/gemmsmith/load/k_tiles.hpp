// The order in which a main loop takes its K tiles.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// How the `depth` elements of a tile's K range divide into K tiles. The last, the only one that
// may be partial, is loaded first, so that the main loop needs no masks.
template <int K>
struct KTiles {
  int full;         // tiles before the last
  int tail;         // elements in the last
  u32 rotated = 0;  // whole tiles that move from the end to the front

  // Blocks that differ in `stagger` start at up to 16 different tiles. Otherwise rows that are a
  // power of two apart would send them all to the same memory channels at once.
  GS_DEVICE explicit KTiles(int depth, u32 stagger = 0)
      : full(max(depth - 1, 0) / K), tail(depth - full * K) {
    GS_UNROLL
    for (int starts = 2; starts <= 16; starts *= 2) {
      if (starts <= full) rotated = stagger % starts;
    }
  }

  // The whole tile that is loaded in this turn.
  GS_DEVICE int at(u32 turn) const {
    return static_cast<int>(turn - rotated + (turn < rotated ? full : 0));
  }
};

}  // namespace gemmsmith
