// Direct-to-LDS loaders move one operand's K tiles from global memory to LDS, keeping their layout.
// Copies land in order, at any time up to the `wait_for_copies` that covers them.
//
// `copy` takes the first `count` elements of a K tile and fills up with zeros; `copy_whole` takes
// all or, if the tile is not `live`, none. Either issues the same number of copies, so that waits
// can count them.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// Every lane copies 16 bytes. The hardware writes them contiguously, so the swizzle is applied to
// the source address.
template <class Tile, int ElementBytes, bool KMajor, int Threads, Caching Policy = Caching::normal>
class LaneCopier {
  static constexpr int kK = KMajor ? Tile::kRowBytes / ElementBytes : Tile::kRows;
  static constexpr int kPasses = Tile::kBytes / kChunkBytes / Threads;

 public:
  GS_DEVICE LaneCopier(const Matrix& matrix, int rows, int thread)
      : data_(matrix.data),
        k_stride_(KMajor ? ElementBytes : matrix.column_stride),
        id_(thread),
        wave_start_(wave_id() * kWaveSize * kChunkBytes) {
    constexpr int kChunkRows = KMajor ? 1 : kChunkBytes / ElementBytes;
    const u32 row_stride = KMajor ? matrix.row_stride : ElementBytes;
    const int last_row = (rows - 1) / kChunkRows * kChunkRows;
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      offsets_[pass] =
          min(along<!KMajor>(pass), last_row) * row_stride + along<KMajor>(pass) * k_stride_;
    }
  }

  // Reads from `data` instead, and each of the K-major `rows` from `distance(row)` bytes further
  // on.
  template <class Distance>
  GS_DEVICE void move_rows(char* data, int rows, const Distance& distance) {
    data_ = data;
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass)
      offsets_[pass] += distance(min(along<false>(pass), rows - 1));
  }

  GS_DEVICE void copy(Tile target, int tile, int count) const {
    const Buffer buffer(origin(tile), true);
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      buffer.copy<Policy>(start(target, pass), offsets_[pass], along<KMajor>(pass) < count);
    }
  }

  GS_DEVICE void copy_whole(Tile target, int tile, bool live) const {
    const Buffer buffer(origin(tile), live);
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass)
      buffer.copy<Policy>(start(target, pass), offsets_[pass], true);
  }

 private:
  // Where this lane's chunk comes from, along the contiguous axis or the strided one.
  template <bool Contiguous>
  GS_DEVICE int along(int pass) const {
    const u32 offset = Tile::swizzled((pass * Threads + id_) * kChunkBytes);
    return Contiguous ? offset % Tile::kRowBytes / ElementBytes : offset / Tile::kRowBytes;
  }
  GS_DEVICE u32 start(Tile target, int pass) const {
    return target.base + wave_start_ + pass * Threads * kChunkBytes;
  }
  GS_DEVICE char* origin(u32 tile) const { return data_ + u64{tile} * (kK * k_stride_); }

  char* data_;
  u32 k_stride_;
  int id_;
  u32 wave_start_;
  u32 offsets_[kPasses];
};

// Each wave has the tensor data mover copy its slice of the tile's lines, one box per band of the
// padded tile.
template <class Tile, int ElementBytes, bool KMajor, int Threads, Caching Policy = Caching::normal>
class TensorCopier {
  static constexpr int kK = KMajor ? Tile::kRowBytes / ElementBytes : Tile::kRows;
  static constexpr int kLines = Tile::kRows / (Threads / kWaveSize);
  static constexpr int kBoxLines = min(kLines, Tile::kBandRows);

 public:
  GS_DEVICE TensorCopier(const Matrix& matrix, int rows, int thread)
      : stride_(KMajor ? matrix.row_stride : matrix.column_stride),
        first_line_(wave_id() * kLines),
        rows_(rows),
        lane_(thread % kWaveSize),
        data_(matrix.data + u64{stride_} * first_line_) {}

  // AMD's manual says that a box reads zeros past the end of a line, but Primus-Turbo reports that
  // the mover still touches that memory. So ordinary loads copy any last lines whose full width
  // would reach another page, which might not be mapped.
  GS_DEVICE void copy(Tile target, u32 tile, int count) const {
    constexpr u64 kPageBytes = 4096;
    const int lines = lines_of(count);
    const int bytes = bytes_of(count);
    const u64 end = reinterpret_cast<u64>(line_at(tile, max(lines - 1, 0))) + bytes;
    int boxed = lines;
    for (u64 room = bytes + -end % kPageBytes; boxed > 0 && room < Tile::kRowBytes; --boxed) {
      room += stride_;
    }
    copy_boxes(target, tile, boxed, bytes);
    for (int line = boxed; line < min(lines, kLines); ++line) {
      wait_for_copies<0>();  // the box's zeros land first
      for (int byte = lane_ * kChunkBytes; byte < bytes; byte += kWaveSize * kChunkBytes) {
        lds_store(target.at(first_line_ + line, byte),
                  global_load<Chunk>(line_at(tile, line) + byte));
      }
    }
  }

  GS_DEVICE void copy_whole(Tile target, int tile, bool live) const {
    copy_boxes(target, tile, lines_of(live ? kK : 0), bytes_of(live ? kK : 0));
  }

 private:
  // Lines are counted from this wave's first.
  GS_DEVICE int lines_of(int count) const { return (KMajor ? rows_ : count) - first_line_; }
  GS_DEVICE int bytes_of(int count) const { return (KMajor ? count : rows_) * ElementBytes; }
  GS_DEVICE const char* line_at(u32 tile, int line) const {
    return data_ + u64{tile} * (kK * (KMajor ? ElementBytes : stride_)) + u64{stride_} * line;
  }

  GS_DEVICE void copy_boxes(Tile target, u32 tile, int lines, int bytes) const {
    const int first =
        opt_barrier(first_line_);  // or each box of each stage holds a scalar register
    GS_UNROLL
    for (int line = 0; line < kLines; line += kBoxLines) {
      copy_box<kBoxLines, Tile::kRowBytes, Tile::kPadding, Policy>(
          target.at(first, 0, line), line_at(tile, line), stride_, lines - line, bytes);
    }
  }

  u32 stride_;
  int first_line_;
  int rows_;
  int lane_;
  const char* data_;
};

}  // namespace gemmsmith
