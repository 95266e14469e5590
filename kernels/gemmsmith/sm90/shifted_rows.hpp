// Stores a warp's 16-row strip of a plain call whose rows are not aligned for TMA.
#pragma once

#include "gemmsmith/epilogue/convert.hpp"

namespace gemmsmith {

// Eight rows in shared memory, each shifted to the same offset in a 16-byte chunk as it has in
// global memory. Bytes that this pushes past `Pitch` wrap around into the gap at the row's start.
template <class Element, u32 Pitch>
struct ShiftedRows {
  u32 lds;
  char* target;
  i64 stride;

  GS_DEVICE int shift(int row) const {
    return static_cast<int>((reinterpret_cast<u64>(target) + row * stride) % kChunkBytes);
  }
  GS_DEVICE u32 at(int row, u32 byte) const {
    return lds + row * Pitch + ((byte >= Pitch ? byte - Pitch : byte) ^ row * kChunkBytes);
  }

  GS_DEVICE void copy_out(int lane, int rows, int bytes) const {
    constexpr int kRowLanes = Pitch > 256 ? 32 : Pitch / kChunkBytes;
    GS_UNROLL
    for (int first = 0; first < 8; first += kWaveSize / kRowLanes) {
      const int row = first + lane / kRowLanes;
      const int slot = lane % kRowLanes * kChunkBytes;
      const int byte = slot - shift(row);
      if (row < rows && byte >= 0 && byte + kChunkBytes <= bytes) {
        global_store(target + row * stride + byte, lds_load<Chunk>(at(row, slot)));
      }
    }
    // Four lanes for each row take the elements before its first whole chunk and after its last.
    const int row = lane / 4;
    const int head = -shift(row) & (kChunkBytes - 1);
    const int tail = head + max(bytes - head, 0) / kChunkBytes * kChunkBytes;
    GS_UNROLL
    for (int i = 0; i < 2 * kChunkBytes; i += 4 * sizeof(Element)) {
      const int offset = i % kChunkBytes + lane % 4 * sizeof(Element);
      const int byte = i < kChunkBytes ? offset : tail + offset;
      if (row < rows && byte < (i < kChunkBytes ? min(head, bytes) : bytes)) {
        global_store(target + row * stride + byte,
                     lds_load_element<Element>(at(row, byte + shift(row))));
      }
    }
  }
};

// Stores rows at any alignment, eight at a time and up to 512 bytes wide. All but their ends go out
// in whole chunks, since partial-sector writes to the L2 are slow.
template <class Out, class Accumulator, int Fragments>
GS_DEVICE void store_rows(u32 lds, const Out& output, int row,
                          const Vec<Accumulator, 4> (&acc)[Fragments]) {
  constexpr int kSize = size_of(Out::kType);
  constexpr int kPassFragments = min(Fragments, 64 / kSize);
  using Element = decltype(output.template encoded<1>({}));
  using Rows = ShiftedRows<Element, ceil_div(kPassFragments * 8 * kSize, 128) * 128>;
  constexpr int kPasses = 2 * ceil_div(Fragments, kPassFragments);
  if (row >= output.work.rows) return;
  const int lane = opt_barrier(lane_id());
  GS_UNROLL
  for (int pass = 0; pass < kPasses; ++pass) {
    const int half = pass % 2;
    const int first = pass / 2 * kPassFragments;
    if (first * 8 >= output.work.columns) return;
    const Rows rows{lds, address(output.target(), row + 8 * half, first * 8),
                    output.target().row_stride};
    const int byte = rows.shift(lane / 4) + lane % 4 * 2 * kSize;
    GS_UNROLL
    for (int j = 0; j < kPassFragments && first + j < Fragments; ++j) {
      if (j % 4 == 0 && (first + j) * 8 >= output.work.columns) break;
      const Vec<Accumulator, 4>& fragment = acc[first + j];
      const auto pair = bit_cast<Vec<Element, 2>>(
          output.template encoded<2>({fragment[2 * half], fragment[2 * half + 1]}));
      lds_store_element(rows.at(lane / 4, byte + j * 8 * kSize), pair[0]);
      lds_store_element(rows.at(lane / 4, byte + j * 8 * kSize + kSize), pair[1]);
    }
    wave_sync();
    rows.copy_out(lane, output.work.rows - row - 8 * half,
                  min(output.work.columns - first * 8, kPassFragments * 8) * kSize);
    wave_sync();
  }
}

}  // namespace gemmsmith
