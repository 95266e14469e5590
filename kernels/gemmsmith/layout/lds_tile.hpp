// Tiles in LDS. Each owns its swizzle or padding, which the planner picks to avoid bank conflicts.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// Moves the 16-byte chunk at offset x to x ^ (x >> Shift & Mask).
template <int Shift, int Mask>
struct Xor {
  static constexpr u32 kPeriod = 2U << (31 - __builtin_clz(Mask)) << Shift;
  GS_DEVICE static u32 of(u32 offset) { return offset >> Shift & Mask; }
};

template <int Rows, int RowBytes, class... Swizzle>
struct LdsTile {
  static constexpr int kRows = Rows;
  static constexpr int kRowBytes = RowBytes;
  static constexpr int kBytes = Rows * RowBytes;

  u32 base;

  // The position is a lane's own (row, byte) plus a constant step. Steps that differ by whole
  // periods of the swizzle share an address register and differ in the immediate offset.
  GS_DEVICE u32 at(int row, int byte, int row_step = 0, int byte_step = 0) const {
    constexpr u32 kWithinPeriod = (0U | ... | (Swizzle::kPeriod - 1));
    const u32 step = row_step * RowBytes + byte_step;
    const u32 offset = row * RowBytes + byte + (step & kWithinPeriod);
    return base + swizzled(offset) + (step & ~kWithinPeriod);
  }

  // The swizzle is its own inverse.
  GS_DEVICE static u32 swizzled(u32 offset) { return (offset ^ ... ^ Swizzle::of(offset)); }
};

// A padded tile, for the tensor data mover, which cannot swizzle. Where row padding cannot keep a
// read that spans two bands of `BandRows` rows free of conflicts, `Gap` bytes follow each band.
template <int Rows, int RowBytes, int Padding, int BandRows = Rows, int Gap = 0>
struct PaddedTile {
  static constexpr int kRows = Rows;
  static constexpr int kRowBytes = RowBytes;
  static constexpr int kPadding = Padding;
  static constexpr int kBandRows = BandRows;
  static constexpr int kBytes = Rows * (RowBytes + Padding) + Rows / BandRows * Gap;

  u32 base;

  GS_DEVICE u32 at(int row, int byte, int row_step = 0, int byte_step = 0) const {
    // A lane's row and a step never carry into the next band, so the step's gaps are a constant.
    const int gaps = row / BandRows + row_step / BandRows;
    return base + (row + row_step) * (RowBytes + Padding) + byte + byte_step + gaps * Gap;
  }
};

// A K-major view of a tile that is `Stored` with one row for each k. Sixteen lanes read a block
// together: each addresses (LaneK, LaneRow) of it, and receives a run of its own row.
template <class Stored, int ElementBytes, int RunBytes, class LaneRow, class LaneK>
struct TransposedTile {
  static constexpr int kRows = Stored::kRowBytes / ElementBytes;

  Stored stored;

  template <class Read>
  GS_DEVICE Read read(int row, int byte, int row_step, int byte_step) const {
    using Run = Vec<u32, RunBytes / 4>;
    const int lane = row & 15;
    constexpr int kRuns = sizeof(Read) / RunBytes;
    Run runs[kRuns];
    GS_UNROLL
    for (int i = 0; i < kRuns; ++i) {
      const u32 address = stored.at(
          byte / ElementBytes + LaneK::of(lane), (row - lane + LaneRow::of(lane)) * ElementBytes,
          (byte_step + i * RunBytes) / ElementBytes, row_step * ElementBytes);
      if constexpr (RunBytes == ElementBytes) {  // a run of one element needs no transposing
        runs[i] = lds_load<Run>(address);
      } else {
        runs[i] = lds_load_transposed<Run, ElementBytes>(address);
      }
    }
    return bit_cast<Read>(runs);
  }
};

// A tile of f32 that is `Stored` with one row for each k, for lanes that take one k of four rows.
template <class Stored>
struct TileByK {
  static constexpr int kRows = Stored::kRowBytes / 4;
  static constexpr int kRowBytes = Stored::kRows * 4;

  Stored stored;

  GS_DEVICE u32 at(int row, int byte, int row_step, int byte_step) const {
    return stored.at(byte / 4, row * 4, byte_step / 4, row_step * 4);
  }
  // The caller steps along K in chunks, and each such step is one k here.
  template <class Read>
  GS_DEVICE Read read(int row, int byte, int row_step, int byte_step) const {
    return lds_load<Read>(at(row, byte, row_step, byte_step / kChunkBytes * 4));
  }
};

// The tile of the same shape that lies right after this one.
template <class Tile>
GS_DEVICE Tile following(Tile tile) {
  if constexpr (requires { tile.stored; }) {
    return {following(tile.stored)};
  } else {
    return {tile.base + Tile::kBytes};
  }
}

}  // namespace gemmsmith
