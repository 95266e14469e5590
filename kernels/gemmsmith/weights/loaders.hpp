// Loads quantised weights to registers, and dequantises them on the way to LDS or to the matrix
// instruction. Rows past the edge repeat the last row, and all past the end of K is zero.
#pragma once

#include "gemmsmith/load/direct_to_registers.hpp"
#include "gemmsmith/scheduler.hpp"
#include "gemmsmith/weights/dequantiser.hpp"

namespace gemmsmith {

// The weights of a tile. A panel may begin before its first row.
struct WeightSource {
  template <class Scheduler>
  GS_DEVICE WeightSource(const Arguments& arguments, const Scheduler& scheduler, const Work& work)
      : values(scheduler.matrix(kB, work)),
        words(scheduler.matrix(kBlocksB, work)),
        shift(arguments.block_shifts[kB]) {}

  Matrix values, words;
  int shift, row = 0, k = 0;
};

GS_DEVICE WeightSource from_origin(WeightSource source, int row, int k) {
  source.row += row;
  source.k += k;
  return source;
}

// `Count` chunks of a lane, each with its word.
template <class Decoder, int Count>
struct WeightChunks {
  GS_DEVICE Chunk part(int chunk, int index, int k) const {
    return Decoder::part(values[chunk], index, Decoder::scale(words[chunk], k));
  }

  Chunk values[Count];
  u32 words[Count];
};

// Where those chunks are, from a start that all lanes share.
template <class Decoder, int Count, Caching Policy>
class WeightOffsets {
  static constexpr int kBytesPerK = kPanelChunkBytes / Decoder::kValues;

 public:
  GS_DEVICE explicit WeightOffsets(const WeightSource& source)
      : values_(source.values.data +
                source.row / kPanelRows * kPanelRows * source.values.row_stride),
        words_(source.words.data + i64{4} * source.row),
        group_stride_(static_cast<u32>(source.words.column_stride)),
        shift_(source.shift),
        first_k_(source.k) {}

  // `k` is within one group, or from the start of one.
  GS_DEVICE void place(int chunk, const WeightSource& source, u32 row, u32 k) {
    const u32 own = source.row % kPanelRows + row;
    const auto panel_bytes = static_cast<u32>(source.values.row_stride * kPanelRows);
    value_offsets_[chunk] =
        own / kPanelRows * panel_bytes + own % kPanelRows * kChunkBytes + k * kBytesPerK;
    word_offsets_[chunk] = 4 * row + (k >> shift_) * group_stride_;
  }

  // Loads the chunks that are `k` further on, if they are `live` and `wanted`.
  template <class Wanted>
  GS_DEVICE void load(WeightChunks<Decoder, Count>& chunks, u32 k, bool live,
                      const Wanted& wanted) const {
    const Buffer values(values_ + u64{first_k_ + k} * kBytesPerK, live);
    const Buffer words(words_ + u64{(first_k_ + k) >> shift_} * group_stride_, live);
    GS_UNROLL
    for (int i = 0; i < Count; ++i) {
      values.load<Policy>(chunks.values[i], value_offsets_[i], 0, wanted(i));
      words.load_word(chunks.words[i], word_offsets_[i], wanted(i));
    }
  }

  GS_DEVICE int first_k() const { return static_cast<int>(first_k_); }

 private:
  char* values_;
  char* words_;
  u32 group_stride_;
  int shift_;
  u32 first_k_;
  u32 value_offsets_[Count], word_offsets_[Count];
};

// In place of a register-staged loader. Adjacent threads take a panel's chunks in order.
template <class Tile, class Decoder, int Threads, Caching Policy = Caching::normal>
class StagedWeights {
  static constexpr int kK = Tile::kRowBytes / Decoder::kBytes, kRowChunks = kK / Decoder::kValues;
  static constexpr int kChunks = Tile::kRows * kRowChunks, kPasses = ceil_div(kChunks, Threads);

 public:
  GS_DEVICE StagedWeights(const WeightSource& source, int rows, int thread)
      : offsets_(source), id_(thread) {
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int row = row_of(id_) + row_of(pass * Threads);
      offsets_.place(pass, source, min(row, rows - 1), k_in(pass));
    }
  }

  GS_DEVICE void load_partial(int tile, int count) {
    chunks_ = {};
    k_ = tile * kK;
    offsets_.load(chunks_, k_, true, [&](int pass) { return k_in(pass) < count; });
  }
  GS_DEVICE void load(int tile, bool live) {
    k_ = tile * kK;
    offsets_.load(chunks_, k_, live, [](int /*pass*/) { return true; });
  }

  GS_DEVICE void store(Tile tile) const {
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if ((pass + 1) * Threads > kChunks && id_ >= kChunks % Threads) break;
      const int k = k_in(pass) + (kK < kWeightDepth ? offsets_.first_k() + k_ : 0);
      GS_UNROLL
      for (int part = 0; part < Decoder::kParts; ++part) {
        lds_store(tile.at(row_of(id_), Decoder::kBytes * k_of(id_), row_of(pass * Threads),
                          Decoder::kBytes * k_of(pass * Threads) + part * kChunkBytes),
                  chunks_.part(pass, part, k));
      }
    }
  }

 private:
  GS_DEVICE static int row_of(u32 chunk) {
    return static_cast<int>(chunk % kPanelRows + chunk / (kPanelRows * kRowChunks) * kPanelRows);
  }
  GS_DEVICE static int k_of(u32 chunk) {
    return static_cast<int>(chunk / kPanelRows % kRowChunks) * Decoder::kValues;
  }
  GS_DEVICE int k_in(int pass) const { return k_of(id_) + k_of(pass * Threads); }

  WeightOffsets<Decoder, kPasses, Policy> offsets_;
  WeightChunks<Decoder, kPasses> chunks_;
  int id_, k_ = 0;
};

// In place of a RegisterLoader, whose bytes it counts as if the weights had 16 bits. A lane takes
// one chunk of each of its rows, so A's lanes must take as many adjacent values.
template <class Lanes, int LaneGroups, int Rows, int Fragments, class Decoder>
class RegisterWeights {
  static constexpr int kLaneRows = Rows / Lanes::kRowStep, kCount = Fragments * kLaneRows;

 public:
  static constexpr int kStepBytes = 2 * LaneGroups * Decoder::kValues;

  struct Step {
    GS_DEVICE typename Lanes::Operand operand(int fragment, int part) const {
      return operand_of<Lanes, kLaneRows>(part, [&](int row, int read) {
        return chunks.part(fragment * kLaneRows + row, read, k);
      });
    }

    WeightChunks<Decoder, kCount> chunks;
    int k;
  };

  GS_DEVICE RegisterWeights(const WeightSource& source, int rows, int lane)
      : offsets_(source), k_(Lanes::Group::of(lane) * Decoder::kValues) {
    GS_UNROLL
    for (int i = 0; i < kCount; ++i)
      offsets_.place(i, source, min(Lanes::Row::of(lane) + i * Lanes::kRowStep, rows - 1), k_);
  }

  GS_DEVICE void load_partial(Step& step, int index, i64 start, int bytes) const {
    step = {};
    load(step, index, start, true, index * kStepBytes + 2 * k_ < bytes);
  }
  GS_DEVICE void load(Step& step, int index, i64 start, bool live, bool wanted = true) const {
    const int k = (static_cast<int>(start) + index * kStepBytes) / 2;
    step.k = k_ + (kStepBytes < 2 * kWeightDepth ? offsets_.first_k() + k : 0);
    offsets_.load(step.chunks, k, live, [&](int /*i*/) { return wanted; });
  }

 private:
  WeightOffsets<Decoder, kCount, Caching::streaming> offsets_;
  int k_;
};

}  // namespace gemmsmith
