// Splits f32 matrices of any layout and alignment into K-major pieces.
#pragma once

#include "gemmsmith/epilogue/convert.hpp"
#include "gemmsmith/load/pack.hpp"

namespace gemmsmith {

// A block takes kSplitRows rows of one K tile at a time, and a thread a chunk of each piece.
class Splitter {
  static constexpr int kValues = kChunkBytes / size_of(Type::bf16);
  static constexpr int kRowChunks = kPieceDepth / kValues;
  using Values = Vec<float, kValues>;

 public:
  static constexpr int kThreads = kSplitRows * kRowChunks;

  GS_DEVICE explicit Splitter(const PackJob& job) : job_(job) {}

  // Returns whether all of this thread's values were in range.
  GS_DEVICE bool run(u32 block, u32 blocks) const {
    // Lanes lie along the contiguous axis, and always in pairs along K, to write whole sectors.
    const u32 thread = thread_id();
    const u32 row = is_k_major() ? thread / kRowChunks : thread / 2 % kSplitRows;
    const u32 chunk =
        is_k_major() ? thread % kRowChunks : thread / (2 * kSplitRows) * 2 + thread % 2;
    const u32 tiles = ceil_div(job_.columns, kPieceDepth);
    const u32 bands = ceil_div(job_.rows, kSplitRows);
    const u32 inner = is_k_major() ? tiles : bands;
    bool is_in_range = true;
    for (u32 id = block; id < job_.batch * tiles * bands; id += blocks) {
      const u32 batch = id / (tiles * bands);
      const u32 outer = id % (tiles * bands) / inner;
      const u32 tile = is_k_major() ? id % inner : outer;
      const u32 own = (is_k_major() ? outer : id % inner) * kSplitRows + row;
      if (own >= static_cast<u32>(job_.rows)) continue;
      const Values values = load(batch, own, tile * kPieceDepth + chunk * kValues);
      is_in_range &= are_in_range(values);
      store(values,
            in_batch(job_.target, batch, own, tile * kPieces * kPieceDepth + chunk * kValues));
    }
    return is_in_range;
  }

 private:
  GS_DEVICE bool is_k_major() const { return job_.source.column_stride == sizeof(float); }

  // Past the end of a row they are zeros.
  GS_DEVICE Values load(u32 batch, u32 row, u32 k) const {
    const char* const first = in_batch(job_.source, batch, row, k);
    const int count = job_.columns - static_cast<int>(k);
    if (is_k_major() && count >= kValues && reinterpret_cast<u64>(first) % kChunkBytes == 0) {
      const Chunk chunks[] = {global_load<Chunk>(first), global_load<Chunk>(first + kChunkBytes)};
      return bit_cast<Values>(chunks);
    }
    Values values;
    GS_UNROLL
    for (int i = 0; i < kValues; ++i) {
      values[i] = i < count ? global_load<float>(first + i * job_.source.column_stride) : 0;
    }
    return values;
  }

  // In integers, which also see a subnormal where floats are flushed.
  GS_DEVICE static bool are_in_range(const Values& values) {
    const u32 low = bit_cast<u32>(float{kMinSplit});
    const u32 high = bit_cast<u32>(float{kMaxSplit});
    bool all = true;
    GS_UNROLL
    for (int i = 0; i < kValues; ++i) {
      const u32 magnitude = bit_cast<u32>(float{values[i]}) & 0x7fffffff;
      all &= magnitude == 0 || magnitude - low < high - low;
    }
    return all;
  }

  // Each piece is what the earlier ones left, rounded to nearest.
  GS_DEVICE static void store(Values rest, char* target) {
    GS_UNROLL
    for (int i = 0; i < kValues; ++i) rest[i] *= kPieceScale;
    const Piece pieces[] = {kHigh, kMiddle, kLow};
    GS_UNROLL
    for (const Piece piece : pieces) {
      const Chunk chunk = encode<Type::bf16, kValues>(rest);
      global_store(target + i64{piece} * kRowChunks * kChunkBytes, chunk);
      GS_UNROLL
      for (int i = 0; i < kValues; ++i) rest[i] -= decode(Type::bf16, chunk[i / 2] >> i % 2 * 16);
    }
  }

  const PackJob& job_;
};

template <int Threads>
GS_DEVICE void split(const PackArguments& arguments) {
  static_assert(Threads == Splitter::kThreads);
  const auto [job, block, blocks] = share_of(arguments);
  if (!Splitter(arguments.jobs[job]).run(block, blocks)) atomic_store(arguments.flag, 1);
}

}  // namespace gemmsmith
