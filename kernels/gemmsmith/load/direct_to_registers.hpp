// Loads a K-major operand from global memory straight into the matrix instruction's registers.
#pragma once

#include "gemmsmith/base.hpp"

namespace gemmsmith {

// Operand `part` of a lane, whose chunks `chunk(row, read)` gives.
template <class Lanes, int LaneRows, class Chunks>
GS_DEVICE typename Lanes::Operand operand_of(int part, const Chunks& chunk) {
  using Operand = typename Lanes::Operand;
  if constexpr (LaneRows > 1) {
    return Lanes::join(chunk(0, part / 2), chunk(1, part / 2), part % 2);
  } else {
    constexpr int kReads = ceil_div(sizeof(Operand), kChunkBytes);
    constexpr int kParts = ceil_div(kChunkBytes, sizeof(Operand));
    Chunk chunks[kReads];
    GS_UNROLL
    for (int i = 0; i < kReads; ++i) chunks[i] = chunk(0, part / kParts * kReads + i);
    struct Parts {
      Operand each[kParts];
    };
    return bit_cast<Parts>(chunks).each[part % kParts];
  }
}

// `Lanes` is A or B of the instruction, which takes `Rows` rows. Where a lane holds several of
// them, they are `Lanes::kRowStep` apart. Rows past the edge, and all past the end of K, are zeros.
// With a `Run`, a lane takes that many adjacent chunks of a row, to match quantised weights.
template <class Lanes, int LaneGroups, int Rows, int Fragments, Caching Policy, int Run = 1>
class RegisterLoader {
  using Operand = typename Lanes::Operand;
  static constexpr int kLaneRows = Rows / Lanes::kRowStep;
  static constexpr int kReads = max(sizeof(Operand) / kLaneRows / kChunkBytes, Run);

 public:
  static constexpr int kStepBytes = kReads * LaneGroups * kChunkBytes;  // of each row
  static constexpr int kParts = kLaneRows * kReads * kChunkBytes / sizeof(Operand);

  struct Step {
    Chunk chunks[Fragments][kLaneRows][kReads];

    GS_DEVICE Operand operand(int fragment, int part) const {
      return operand_of<Lanes, kLaneRows>(
          part, [&](int row, int read) { return chunks[fragment][row][read]; });
    }
  };

  GS_DEVICE RegisterLoader(const Matrix& matrix, int rows, int lane)
      : data_(matrix.data),
        row_stride_(static_cast<u32>(matrix.row_stride)),
        byte_(Lanes::Group::of(lane) * Run * kChunkBytes),
        offset_(Lanes::Row::of(lane) * row_stride_ + byte_),
        rows_left_(rows - Lanes::Row::of(lane)) {}

  // Loads step `index` from byte `start` of the rows, which have only `bytes` left from there on.
  GS_DEVICE void load_partial(Step& step, int index, i64 start, int bytes) const {
    step = {};
    load(step, index, Buffer(data_ + start, true), [&](int byte) { return byte < bytes - byte_; });
  }
  // Loads a whole step, or nothing if it is not `live`: prefetches run past the end.
  GS_DEVICE void load(Step& step, int index, i64 start, bool live) const {
    load(step, index, Buffer(data_ + start, live), [](int /*byte*/) { return true; });
  }

 private:
  template <class Exists>
  GS_DEVICE void load(Step& step, int index, const Buffer& buffer, const Exists& exists) const {
    GS_UNROLL
    for (int n = 0; n < Fragments * kLaneRows * kReads; ++n) {
      const int row = n / kReads * Lanes::kRowStep;
      const int byte = index * kStepBytes + n % kReads * (Run > 1 ? 1 : LaneGroups) * kChunkBytes;
      buffer.load<Policy>(step.chunks[n / kReads / kLaneRows][n / kReads % kLaneRows][n % kReads],
                          offset_ + row * row_stride_, byte, row < rows_left_ && exists(byte));
    }
  }

  char* data_;
  u32 row_stride_;
  int byte_;
  u32 offset_;
  int rows_left_;
};

}  // namespace gemmsmith
