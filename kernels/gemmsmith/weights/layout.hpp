// How quantised weights are arranged, for host and device code alike.
//
// Sixteen rows form a panel, which holds the first 16-byte chunk of each row, then the second, and
// so on. A wave's load of a fragment is thus contiguous, whatever its matrix instruction.
//
// After the panels comes a word for each group along K and each row: the upper 24 bits of an f32
// scale over a zero point or, for MXFP4, four E8M0 scales. Where a group is the whole row, its word
// has a scale of 1, and the epilogue applies the real one, which follows the words.
#pragma once

#include "gemmsmith/tables.hpp"

namespace gemmsmith {

constexpr int kPanelRows = 16;
constexpr int kPanelChunkBytes = kPanelRows * 16;
constexpr int kWeightDepth = 128;  // K is padded to a multiple of it
constexpr int kWholeRow = 30;      // as the shift from a value's k to its group

GS_CONSTEXPR int chunk_values(Weights format) { return 128 / bits_of(format); }

// Where value `k` of a chunk is. Word t holds every fourth pair from pair t, as lane t of a quad
// passes them to wgmma. A pair's values are 16 bits apart, so that one mask extracts both.
GS_CONSTEXPR int word_of_value(int k) { return k / 2 % 4; }
GS_CONSTEXPR int bit_of_value(Weights format, int k) {
  return k / 8 * bits_of(format) + k % 2 * 16;
}

struct WeightLayout {
  using Bytes = long long;

  GS_CONSTEXPR int rows() const { return (n + kPanelRows - 1) / kPanelRows * kPanelRows; }
  GS_CONSTEXPR int depth() const { return (k + kWeightDepth - 1) / kWeightDepth * kWeightDepth; }
  GS_CONSTEXPR int groups() const { return shift == kWholeRow ? 1 : depth() >> shift; }
  GS_CONSTEXPR int row_bytes() const { return depth() / 8 * bits_of(format); }

  // Offsets within one matrix.
  GS_CONSTEXPR Bytes words() const { return Bytes{rows()} * row_bytes(); }
  GS_CONSTEXPR Bytes row_scales() const { return words() + Bytes{4} * groups() * rows(); }
  GS_CONSTEXPR Bytes bytes() const {
    return (row_scales() + (shift == kWholeRow ? Bytes{4} * rows() : 0) + 255) / 256 * 256;
  }

  Weights format;
  int n, k;
  int shift;  // value k of a row has its word in group k >> shift
};

}  // namespace gemmsmith
