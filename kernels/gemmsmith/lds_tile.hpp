// A row-major tile in LDS. It owns its swizzle, which the planner picks to avoid bank conflicts.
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
    return base + (offset ^ ... ^ Swizzle::of(offset)) + (step & ~kWithinPeriod);
  }
};

}  // namespace gemmsmith
