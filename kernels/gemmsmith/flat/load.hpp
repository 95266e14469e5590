// Moves a slab of A or B to LDS, where each line starts on 16 bytes. These kernels are bound by
// their integer instructions, so a thread keeps to one chunk of the lines, and steps down them.
#pragma once

#include "gemmsmith/flat/slabs.hpp"

namespace gemmsmith {

// A thread has `InFlight` chunks on their way at once.
template <class Element, bool KMajor, int Threads, int InFlight>
class SlabLoader {
  static constexpr int kSize = sizeof(Element), kVector = kChunkBytes / kSize;

 public:
  GS_DEVICE SlabLoader(const FlatInput& input, const Slab& slab, int k, u32 lds)
      : input_(input),
        corner_(input.data + slab.matrix * input.batch_stride +
                i64{slab.row} * (KMajor ? input.line_stride : kSize)),
        lds_(lds + input.lds),
        length_(KMajor ? k : slab.rows),
        lines_((slab.matrices - 1) * input.lines.value + (KMajor ? slab.rows : k)) {}

  // Starts to bring the slab to the L2.
  GS_DEVICE void prefetch() const {
    const auto skipped = static_cast<int>(-bit_cast<u64>(corner_) % kChunkBytes);
    const int bytes = (static_cast<int>(lines_ * input_.prefetched) - skipped) & -kChunkBytes;
    if (bytes > 0) prefetch_bytes(corner_ + skipped, bytes);
  }

  GS_DEVICE void load() const {
    const u32 first = input_.chunks.divide(thread_id());
    if (first >= input_.step) return;
    GS_ROLLED
    for (u32 chunk = thread_id() - first * input_.chunks.value; chunk * kVector < length_;
         chunk += Threads) {
      if (input_.aligned) {
        move(Aligned{corner_ + chunk * kChunkBytes}, first, chunk);
        continue;
      }
      const Unaligned column(input_, corner_, chunk, length_);
      move(column, first, chunk);
      if (GS_SELDOM(column.is_clamped(0) || column.is_clamped(offset(lines_ - 1))))
        move_ends(column, first, chunk);
    }
  }

 private:
  // One chunk of each line, where all of them are whole and start on 16 bytes.
  struct Aligned {
    GS_DEVICE Chunk load(u32 offset) const { return global_load<Chunk>(base + offset); }
    GS_DEVICE static Chunk finish(const Chunk& chunk, u32 /*offset*/) { return chunk; }

    const char* base;
  };

  // Otherwise a chunk is cut from a window of three aligned pairs of words.
  class Unaligned {
    static constexpr int kFar = 3 << 29;  // past any offset; see select/slabs.hpp
    using Pair = Vec<u32, 2>;
    struct Window {
      Pair pairs[3];
    };

   public:
    GS_DEVICE Unaligned(const FlatInput& input, const char* corner, u32 chunk, u32 length)
        : base_(corner - bit_cast<u64>(corner) % kWindowStep -
                kWindowBytes),  // no offset is negative
          shift_(static_cast<u32>(corner - base_) + chunk * kChunkBytes),
          lowest_(corner < input.first ? kWindowBytes + kWindowStep : 0),
          highest_(input.last - base_ < kFar ? static_cast<int>(input.last - base_) : kFar),
          count_(static_cast<int>(length - chunk * kVector)) {
      // Only K needs zeros after its end: other rows feed no stored output.
      GS_UNROLL
      for (int i = 0; i < 4; ++i) mask_[i] = KMajor && count_ < kVector ? input.tail[i] : ~0U;
    }

    GS_DEVICE bool is_clamped(u32 offset) const { return within_operand(offset) != start(offset); }

    GS_DEVICE Window load(u32 offset) const {
      const auto* const pairs = reinterpret_cast<const Pair*>(base_ + within_operand(offset));
      return {
          {global_load<Pair>(pairs), global_load<Pair>(pairs + 1), global_load<Pair>(pairs + 2)}};
    }

    GS_DEVICE Chunk finish(const Window& window, u32 offset) const {
      const u32 shift = shift_ + offset;
      // By value, or clang would index the words in scratch memory.
      const auto pick = [&](u32 set, u32 clear) { return (shift & 4) != 0 ? set : clear; };
      const auto word = [&](int i) {
        return pick(window.pairs[(i + 1) / 2][(i + 1) % 2], window.pairs[i / 2][i % 2]);
      };
      Chunk chunk;
      GS_UNROLL
      for (int i = 0; i < 4; ++i)
        chunk[i] = funnel_shift(word(i), word(i + 1), kSize == 4 ? 0 : shift % 4) & mask_[i];
      return chunk;
    }

    GS_DEVICE Chunk by_elements(u32 offset) const {
      const auto* const first = reinterpret_cast<const Element*>(base_ + shift_ + offset);
      Vec<Element, kVector> elements;
      GS_UNROLL
      for (int i = 0; i < kVector; ++i)
        elements[i] = i < count_ ? global_load<Element>(first + i) : 0;
      return bit_cast<Chunk>(elements);
    }

   private:
    GS_DEVICE u32 start(u32 offset) const { return (shift_ + offset) & ~u32{kWindowStep - 1}; }
    GS_DEVICE u32 within_operand(u32 offset) const {
      return clamp(static_cast<int>(start(offset)), lowest_, highest_);
    }

    const char* base_;
    u32 shift_;
    int lowest_, highest_;
    int count_;  // the elements from here to the end of the line
    u32 mask_[4];
  };

  GS_DEVICE u32 offset(u32 line) const {
    return line * input_.line_stride + input_.lines.divide(line) * input_.gap;
  }

  GS_DEVICE void store(u32 line, u32 chunk, const Chunk& values) const {
    lds_store(lds_ + chunk * kChunkBytes + line * input_.pitch, values);
  }

  template <class Column>
  GS_DEVICE void move(const Column& column, u32 first, u32 chunk) const {
    GS_ROLLED
    for (u32 line = first; line < lines_; line += InFlight * input_.step)
      move_lines<InFlight>(column, line, chunk);
  }

  // Each load is issued before the ones that it nests are waited for.
  template <int Count, class Column>
  GS_DEVICE void move_lines(const Column& column, u32 line, u32 chunk) const {
    const u32 at = offset(line);
    const auto loaded = column.load(at);
    if constexpr (Count > 1) {
      if (line + input_.step < lines_) move_lines<Count - 1>(column, line + input_.step, chunk);
    }
    store(line, chunk, column.finish(loaded, at));
  }

  // Loads again the chunks whose windows would have left the operand.
  GS_DEVICE void move_ends(const Unaligned& column, u32 first, u32 chunk) const {
    GS_ROLLED
    for (u32 line = first; line < lines_; line += input_.step) {
      if (column.is_clamped(offset(line))) store(line, chunk, column.by_elements(offset(line)));
    }
  }

  const FlatInput& input_;
  const char* corner_;
  u32 lds_;
  u32 length_, lines_;  // the elements of a line, and the lines of all the slab's matrices
};

}  // namespace gemmsmith
