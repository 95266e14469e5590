// Moves a slab of A or B to LDS, where each line starts on 16 bytes. All loads are aligned chunks,
// whatever the lines' alignment in memory.
#pragma once

#include "gemmsmith/flat/slabs.hpp"

namespace gemmsmith {

// The 16 bytes from byte `shift` of two adjacent chunks.
GS_DEVICE Chunk shifted(Chunk low, Chunk high, u32 shift) {
  u32 words[] = {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
  // By value, or clang would index the words in scratch memory.
  const auto pick = [&](u32 bit, u32 set, u32 clear) { return (shift & bit) != 0 ? set : clear; };
  GS_UNROLL
  for (int i = 0; i < 6; ++i) words[i] = pick(8, words[i + 2], words[i]);
  GS_UNROLL
  for (int i = 0; i < 5; ++i) words[i] = pick(4, words[i + 1], words[i]);
  GS_UNROLL
  for (int i = 0; i < 4; ++i) low[i] = funnel_shift(words[i], words[i + 1], shift % 4);
  return low;
}

// A thread has `InFlight` chunks on their way at once.
template <class Element, bool KMajor, int Threads, int InFlight>
class SlabLoader {
  static constexpr int kSize = sizeof(Element), kVector = kChunkBytes / kSize;

 public:
  GS_DEVICE SlabLoader(const FlatInput& input, const Slab& slab, int k, u32 lds)
      : input_(input),
        lds_(lds + input.lds),
        length_(KMajor ? k : slab.rows),
        is_near_end_(slab.matrix + slab.matrices > input.inner_matrices) {
    const i64 corner = input.data + slab.matrix * input.batch_stride +
                       i64{slab.row} * (KMajor ? input.line_stride : kSize);
    base_ = (corner & -kChunkBytes) - kMargin;
    shift_ = static_cast<int>(corner - base_);
    lowest_ = input.first > base_ + kMargin ? kMargin + kChunkBytes : 0;
    highest_ = input.last - base_ < kFar ? static_cast<int>(input.last - base_) : kFar;
    count_ = static_cast<int>(((slab.matrices - 1) * input.lines.value + (KMajor ? slab.rows : k)) *
                              input.chunks.value);
  }

  // Starts to bring this slab, or the one that is `ahead` further on, to the L2.
  GS_DEVICE void prefetch(int ahead) const {
    const int begin = (shift_ + ahead * input_.slab_bytes + kChunkBytes - 1) & -kChunkBytes;
    const int bytes = min(input_.slab_bytes, highest_ - begin) & -kChunkBytes;
    if (bytes > 0 && thread_id() == 0) prefetch_bytes(pointer(begin), bytes);
  }

  GS_DEVICE void load() const {
    input_.aligned ? load<true>() : load<false>();
    if (GS_SELDOM(lowest_ > 0 || is_near_end_)) load_ends();
  }

 private:
  static constexpr int kMargin = 2 * kChunkBytes;  // keeps the offsets of all loads positive
  static constexpr int kFar = 3 << 29;             // past any offset; see select/slabs.hpp

  struct Place {
    int offset, chunk;  // from the base, and within its line
    u32 lds;
  };

  GS_DEVICE Place place(u32 index) const {
    const u32 line = input_.chunks.divide(index);
    const u32 matrix = input_.lines.divide(line);
    const u32 chunk = index - line * input_.chunks.value;
    const u32 offset = matrix * static_cast<u32>(input_.batch_stride) +
                       (line - matrix * input_.lines.value) * input_.line_stride;
    return {static_cast<int>(shift_ + offset + chunk * kChunkBytes), static_cast<int>(chunk),
            lds_ + line * input_.pitch + chunk * kChunkBytes};
  }

  GS_DEVICE char* pointer(int offset) const { return bit_cast<char*>(base_ + offset); }
  GS_DEVICE int within_operand(int offset) const { return clamp(offset, lowest_, highest_); }

  // Only K needs zeros after its end: other rows feed no stored output.
  GS_DEVICE void store(const Place& at, Chunk chunk, bool wanted) const {
    if constexpr (KMajor) {
      if (at.chunk == static_cast<int>(input_.chunks.value) - 1) {
        GS_UNROLL
        for (int i = 0; i < 4; ++i) chunk[i] &= input_.tail[i];
      }
    }
    const u32 address = opt_barrier(at.lds);  // or nvcc 13.0 hangs, inferring its address space
    if (wanted) lds_store(address, chunk);
  }

  template <bool Aligned>
  GS_DEVICE void load() const {
    GS_ROLLED
    for (int first = wave_id() * kWaveSize; first < count_; first += InFlight * Threads) {
      constexpr int kQuarter = ceil_div(InFlight, 4), kHalf = max(InFlight / 2, 1);
      if (count_ - first <= kQuarter * Threads) return move<Aligned, kQuarter>(first + lane_id());
      if (count_ - first <= kHalf * Threads) return move<Aligned, kHalf>(first + lane_id());
      move<Aligned, InFlight>(first + lane_id());
    }
  }

  template <bool Aligned, int Count>
  GS_DEVICE void move(int first) const {
    const Buffer buffer(pointer(0), true);
    Place places[Count];
    Chunk chunks[Count][2] = {};
    GS_UNROLL
    for (int i = 0; i < Count; ++i) {
      places[i] = place(min(first + i * Threads, count_ - 1));
      const int offset = within_operand(places[i].offset & -kChunkBytes);
      buffer.load<Aligned ? Caching::normal : Caching::reused>(chunks[i][0], offset, 0, true);
      if constexpr (!Aligned)
        buffer.load<Caching::reused>(chunks[i][1], offset + kChunkBytes, 0, true);
    }
    GS_UNROLL
    for (int i = 0; i < Count; ++i) {
      const u32 shift = places[i].offset & (kChunkBytes - kSize);
      const Chunk chunk = Aligned ? chunks[i][0] : shifted(chunks[i][0], chunks[i][1], shift);
      store(places[i], chunk, first < count_ - i * Threads);
    }
  }

  // Loads again, element by element, the chunks whose wide loads would have left the operand.
  GS_DEVICE void load_ends() const {
    GS_ROLLED
    for (int index = thread_id(); index < count_; index += Threads) {
      const Place at = place(index);
      const int wanted = at.offset & -kChunkBytes, count = length_ - at.chunk * kVector;
      if (within_operand(wanted) == wanted || count <= 0) continue;
      Vec<Element, kVector> elements;
      GS_UNROLL
      for (int i = 0; i < kVector; ++i)
        elements[i] = global_load<Element>(pointer(at.offset + min(i, count - 1) * kSize));
      store(at, bit_cast<Chunk>(elements), true);
    }
  }

  const FlatInput& input_;
  u32 lds_;
  int length_;  // of a line
  bool is_near_end_;
  i64 base_;
  int shift_, lowest_, highest_, count_;
};

}  // namespace gemmsmith
