// The order of a problem's tiles. The host works it out for a batch, and the device for a group.
#pragma once

#include "gemmsmith/tables.hpp"

namespace gemmsmith {

// GPUs have no integer divider, so the host gives them a reciprocal. It is exact below 2^31.
struct Reciprocal {
  Reciprocal() = default;
  constexpr explicit Reciprocal(unsigned divisor) : value(divisor) {
    while ((1ULL << (shift - 31)) < divisor) ++shift;
    multiplier = static_cast<unsigned>(((1ULL << shift) + divisor - 1) / divisor);
  }
  GS_CONSTEXPR unsigned divide(unsigned x) const {
    return static_cast<unsigned>(1ULL * x * multiplier >> shift);
  }

  unsigned value = 0, multiplier = 0, shift = 31;
};

// Tiles run down the rows of a tile group, then across, and the split of K varies slowest. Each
// tile group reads all of B, so a short last one is merged into the one before.
template <class Divisor>
struct TileGrid {
  struct Place {
    unsigned split, row, column;
  };

  TileGrid() = default;
  GS_CONSTEXPR TileGrid(unsigned rows, unsigned columns, unsigned tile_group)
      : tiles(rows * columns),
        group_rows(tile_group < rows ? tile_group : rows),
        group_tiles(group_rows.value * columns),
        last_group(group_rows.divide(rows + group_rows.value / 2) - 1),
        last_rows(rows - last_group * group_rows.value) {}

  GS_CONSTEXPR Place place(unsigned index) const {
    const unsigned split = tiles.divide(index);
    index -= split * tiles.value;
    const unsigned whole = group_tiles.divide(index);
    const unsigned group = whole < last_group ? whole : last_group;
    index -= group * group_tiles.value;
    const bool is_last = group == last_group;
    const unsigned in_last = last_rows.divide(index), in_other = group_rows.divide(index);
    const unsigned column = is_last ? in_last : in_other;
    const unsigned rows = is_last ? last_rows.value : group_rows.value;
    return {split, group * group_rows.value + index - column * rows, column};
  }

  Divisor tiles, group_rows, group_tiles;
  unsigned last_group;
  Divisor last_rows;
};

}  // namespace gemmsmith
