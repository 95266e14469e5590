// Register-staged loaders move one operand's K tiles through registers into a K-major LDS tile.
//
// Rows past the edge repeat the last row; they feed only outputs that are never stored.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// Zeros all of a chunk after its first `bytes`.
GS_DEVICE Chunk truncated(Chunk chunk, int bytes) {
  GS_UNROLL
  for (int i = 0; i < 4; ++i) {
    chunk[i] &= static_cast<u32>((u64{1} << 8 * clamp(bytes - 4 * i, 0, 4)) - 1);
  }
  return chunk;
}

// The elements of one chunk, one per register, because packing them would wait for their loads.
template <class Element>
class ScalarChunk {
  using Word = decltype(Element{} + 0U);
  static constexpr int kCount = kChunkBytes / sizeof(Element);
  static constexpr int kPerWord = max(kCount / 4, 1);

 public:
  // Loads `count` (at least 1) elements that lie `stride` apart, and repeats the last to fill the
  // chunk.
  GS_DEVICE void load(const char* first, i64 stride, int count) {
    GS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      elements_[i] = global_load<Element>(first);
      first += i + 1 < count ? stride : 0;
    }
  }

  GS_DEVICE Chunk joined() const {
    Vec<Word, kCount / kPerWord> words{};
    GS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      words[i / kPerWord] |= elements_[i] << (i % kPerWord * 8 * sizeof(Element));
    }
    return bit_cast<Chunk>(words);
  }

 private:
  Word elements_[kCount] = {};
};

// Word `word` of row `row` of the transpose of a block whose rows are `chunks`.
template <int ElementBytes>
GS_DEVICE u32 transposed_word(const Chunk* chunks, int row, int word) {
  if constexpr (ElementBytes >= 4) {
    constexpr int kWords = ElementBytes / 4;
    return chunks[word / kWords][row * kWords + word % kWords];
  } else {
    u32 low;
    u32 high;
    if constexpr (ElementBytes == 2) {
      low = chunks[2 * word][row / 2];
      high = chunks[2 * word + 1][row / 2];
    } else {
      const auto zip = [&](int first) {
        const u32 a = chunks[first][row / 4];
        const u32 b = chunks[first + 1][row / 4];
        return row % 4 < 2 ? select_bytes<0, 4, 1, 5>(a, b) : select_bytes<2, 6, 3, 7>(a, b);
      };
      low = zip(4 * word);
      high = zip(4 * word + 2);
    }
    return row % 2 == 0 ? select_bytes<0, 1, 4, 5>(low, high) : select_bytes<2, 3, 6, 7>(low, high);
  }
}

// How chunks that run along M or N are transposed into chunks that run along K.
enum class Transposer : u8 {
  permutes,
  loads,   // eight lanes share a block, and exchange its elements as they load it
  stores,  // elements are stored to LDS one at a time
};

// 16-byte loads from an aligned operand. A thread moves blocks of BlockRows x BlockK elements:
// one chunk along K, or several chunks along the rows, which it transposes. `Leading` adjacent
// threads take adjacent blocks of rows before the next ones move along K.
template <class Tile, class Element, int Threads, int BlockRows, int BlockK, int Leading,
          Transposer By = Transposer::permutes, Caching Policy = Caching::normal>
class VectorLoader {
  static constexpr int kSharers = By == Transposer::loads ? BlockRows : 1;
  static constexpr int kPassBlocks = Threads / kSharers;
  static constexpr int kSize = sizeof(Element);
  static constexpr int kK = Tile::kRowBytes / kSize;
  static constexpr int kBlocks = Tile::kRows / BlockRows * (kK / BlockK);
  static constexpr int kPasses = (kBlocks + kPassBlocks - 1) / kPassBlocks;
  static constexpr int kChunks = BlockRows * BlockK * kSize / kChunkBytes / kSharers;

 public:
  GS_DEVICE VectorLoader(const Matrix& matrix, int rows, int thread)
      : data_(matrix.data),
        k_stride_(BlockRows == 1 ? kSize : matrix.column_stride),
        id_(thread / kSharers),
        share_(thread % kSharers) {
    const u32 row_stride = BlockRows == 1 ? matrix.row_stride : kSize;
    const int last_row = (rows - 1) / BlockRows * BlockRows;
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int row = min(row_of(id_) + row_of(pass * kPassBlocks), last_row);
      offsets_[pass] = row * row_stride + k_of_chunk(pass * kChunks) * k_stride_;
    }
  }

  // Reads from `data` instead, and each of the K-major `rows` from `distance(row)` bytes further
  // on.
  template <class Distance>
  GS_DEVICE void move_rows(char* data, int rows, const Distance& distance) {
    data_ = data;
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass)
      offsets_[pass] += distance(min(row_of(id_) + row_of(pass * kPassBlocks), rows - 1));
  }

  // Loads the first `count` elements of a K tile, and zeros after them.
  GS_DEVICE void load_partial(int tile, int count) {
    const Buffer buffer(origin(tile), true);
    GS_UNROLL
    for (int i = 0; i < kPasses * kChunks; ++i) {
      chunks_[i] = Chunk{};
      load_chunk(buffer, i, k_of_chunk(i) < count);
    }
  }

  // Loads a whole K tile, or nothing if it is not `live`: prefetches run past the end.
  GS_DEVICE void load(int tile, bool live) {
    const Buffer buffer(origin(tile), live);
    GS_UNROLL
    for (int i = 0; i < kPasses * kChunks; ++i) load_chunk(buffer, i, true);
  }

  // Stores to a TileByK. A chunk along M or N stays whole; one along K is scattered.
  GS_DEVICE void store(Tile tile) const
    requires requires { tile.stored; }
  {
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (!has_block(pass)) break;
      if constexpr (BlockRows > 1) {
        lds_store(target(tile, pass, 0, 0), chunks_[pass]);
      } else {
        GS_UNROLL
        for (int k = 0; k < BlockK; ++k) lds_store<u32>(target(tile, pass, 0, k), chunks_[pass][k]);
      }
    }
  }

  GS_DEVICE void store(Tile tile) const {
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (!has_block(pass)) break;
      GS_UNROLL
      for (int row = 0; row < BlockRows / kSharers; ++row) store_row(tile, pass, row);
    }
  }

 private:
  GS_DEVICE void store_row(Tile tile, int pass, int row) const {
    const Chunk* const chunks = chunks_ + pass * kChunks;
    if constexpr (BlockRows == kSharers) {  // the chunks run along K
      GS_UNROLL
      for (int i = 0; i < kChunks; ++i) lds_store(target(tile, pass, 0, i * kSharers), chunks[i]);
    } else if constexpr (By == Transposer::stores) {
      GS_UNROLL
      for (int k = 0; k < BlockK; ++k) {
        lds_store_half(target(tile, pass, row, 0) + k * kSize, chunks[k][row / 2] >> row % 2 * 16);
      }
    } else {
      constexpr int kWords = BlockK * kSize / 4;
      Vec<u32, kWords> words;
      GS_UNROLL
      for (int i = 0; i < kWords; ++i) words[i] = transposed_word<kSize>(chunks, row, i);
      lds_store(target(tile, pass, row, 0), words);
    }
  }

  GS_DEVICE static int row_of(u32 block) {
    return static_cast<int>(block % Leading + block / (Leading * kK / BlockK) * Leading) *
           BlockRows;
  }
  GS_DEVICE static int k_of(u32 block) {
    return static_cast<int>(block / Leading % (kK / BlockK)) * BlockK;
  }
  GS_DEVICE bool has_block(int pass) const {
    return (pass + 1) * kPassBlocks <= kBlocks || id_ < kBlocks % kPassBlocks;
  }
  GS_DEVICE u32 target(Tile tile, int pass, int row, int k) const {
    return tile.at(row_of(id_) + share_, k_of(id_) * kSize, row_of(pass * kPassBlocks) + row,
                   (k_of(pass * kPassBlocks) + k) * kSize);
  }
  GS_DEVICE int k_of_chunk(int i) const {
    return k_of(id_) + k_of(i / kChunks * kPassBlocks) + i % kChunks * kSharers + share_;
  }
  template <class Source>  // not every target's Buffer can transpose
  GS_DEVICE void load_chunk(const Source& buffer, int i, bool wanted) {
    const u32 step = i % kChunks * kSharers * k_stride_;
    if constexpr (By == Transposer::loads) {
      chunks_[i] = buffer.load_transposed(offsets_[i / kChunks], step, wanted);
    } else {
      buffer.template load<Policy>(chunks_[i], offsets_[i / kChunks], step, wanted);
    }
  }
  GS_DEVICE char* origin(u32 tile) const { return data_ + u64{tile} * (kK * k_stride_); }

  char* data_;
  u32 k_stride_;
  int id_;  // this thread's first block
  int share_;
  u32 offsets_[kPasses];
  Chunk chunks_[kPasses * kChunks];
};

// Element loads with 64-bit addresses: any layout, stride and alignment.
template <class Tile, class Element, int Threads>
class ScalarLoader {
  static constexpr int kVector = kChunkBytes / sizeof(Element);
  static constexpr int kRowChunks = Tile::kRowBytes / kChunkBytes;
  static constexpr int kK = kRowChunks * kVector;
  static constexpr int kBlocks = Tile::kRows * kRowChunks;
  static constexpr int kPasses = (kBlocks + Threads - 1) / Threads;

 public:
  GS_DEVICE ScalarLoader(const Matrix& matrix, int rows, int thread)
      : matrix_(matrix), last_row_(rows - 1), id_(thread) {}

  GS_DEVICE void load_partial(int tile, int count) {
    if (count == kK) return load(tile, true);
    count_ = count;
    if (count == 0) return;
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int k = min(chunk_of(pass) * kVector, count - 1);
      load_chunk(pass, tile * kK + k, count - k);
    }
  }

  GS_DEVICE void load(int tile, bool live) {
    count_ = kK;
    if (!live) return;
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      load_chunk(pass, tile * kK + chunk_of(pass) * kVector, kVector);
    }
  }

  GS_DEVICE void store(Tile tile) const {
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if ((pass + 1) * Threads > kBlocks && id_ >= kBlocks % Threads) break;
      const int byte = chunk_of(pass) * kChunkBytes;
      Chunk chunk = chunks_[pass].joined();
      if (count_ < kK) chunk = truncated(chunk, count_ * int{sizeof(Element)} - byte);
      lds_store(tile.at(row_of(pass), byte), chunk);
    }
  }

 private:
  GS_DEVICE void load_chunk(int pass, int k, int count) {
    // Without the optimisation barrier, the compiler holds an address for each element all through
    // the main loop.
    const char* const first = address(matrix_, min(row_of(pass), last_row_), opt_barrier(k));
    chunks_[pass].load(first, matrix_.column_stride, count);
  }

  // Adjacent lanes follow the contiguous axis.
  GS_DEVICE bool along_k() const { return matrix_.column_stride == sizeof(Element); }
  GS_DEVICE int row_of(int pass) const {
    const u32 block = id_ + pass * Threads;
    return static_cast<int>(along_k() ? block / kRowChunks : block % Tile::kRows);
  }
  GS_DEVICE int chunk_of(int pass) const {
    const u32 block = id_ + pass * Threads;
    return static_cast<int>((along_k() ? block : block / Tile::kRows) % kRowChunks);
  }

  Matrix matrix_;
  int last_row_;
  int id_;
  int count_ = 0;  // elements along K that were loaded
  ScalarChunk<Element> chunks_[kPasses];
};

}  // namespace gemmsmith
