// The usual terms of an epilogue: a bias for each column and, if `Scaled`, scales for rows and
// columns. A load queues behind the producer's, so these are loaded before the main loop, into a
// few registers. Along wgmma's N each lane keeps every 32nd value, and shuffles hand them out.
#pragma once

#include "gemmsmith/epilogue/convert.hpp"
#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

// A vector along wgmma's M. A lane needs two values in each strip.
template <int Strips>
struct TallVector {
  u32 bits[2 * Strips] = {};

  GS_DEVICE static int position(int index, int first) {
    return first + index / 2 * 64 + index % 2 * 8 + lane_id() / 4;
  }
  GS_DEVICE void fetch(float (&values)[Strips][4], int /*fragment*/) const {
    assign(values, [&](int strip, int i) { return bit_cast<float>(bits[2 * strip + i / 2]); });
  }
};

// A vector along wgmma's N. A lane needs two values in each fragment.
template <int Strips, int Fragments>
struct WideVector {
  u32 bits[ceil_div(Fragments, 4)] = {};

  GS_DEVICE static int position(int index, int /*first*/) { return index * 32 + lane_id(); }
  GS_DEVICE void fetch(float (&values)[Strips][4], int fragment) const {
    const auto word = static_cast<int>(bits[fragment / 4]);
    const int lane = fragment % 4 * 8 + lane_id() % 4 * 2;
    const int pair[2] = {shuffle(word, lane), shuffle(word, lane + 1)};
    assign(values, [&](int /*strip*/, int i) { return bit_cast<float>(pair[i % 2]); });
  }
};

template <class RowVector, class ColumnVector, bool Scaled>
class VectorTerms {
 public:
  // `first` is the warp's first row in wgmma's M.
  template <class Out>
  GS_DEVICE void load(const Out& output, int first) {
    if (!output.has_only_vectors(Scaled)) return;
    are_all_ = true;
    const Work& work = output.work;
    if constexpr (Scaled) {
      for (u32& bits : scale_a_.bits) bits = bit_cast<u32>(1.0F);
      for (u32& bits : scale_b_.bits) bits = bit_cast<u32>(1.0F);
      output.with_operand(kScaleA, 0, [&](const Matrix& matrix) {
        read<u32>(scale_a_, matrix.data, matrix.row_stride, first, work.rows);
      });
      output.with_operand(kScaleB, 0, [&](const Matrix& matrix) {
        read<u32>(scale_b_, matrix.data, matrix.column_stride, first, work.columns);
      });
    }
    output.with_operand(kBias, 0, [&](const Matrix& matrix) {
      has_bias_ = true;
      are_all_ = matrix.column_stride != 0;
      if (output.type(kBias) == Type::f32)
        return read<u32>(bias_, matrix.data, matrix.column_stride, first, work.columns);
      read<u16>(bias_, matrix.data, matrix.column_stride, first, work.columns);
    });
  }

  // Whether `apply` stands in for `Output::apply_terms`.
  GS_DEVICE bool are_all() const { return are_all_; }

  // Sets `sums` to the accumulators, with the terms if these are all. Returns whether they may then
  // be stored as a plain call's.
  template <class Out, class Accumulator, int Strips, int Fragments>
  GS_DEVICE bool apply(const Out& output, const Vec<Accumulator, 4> (&acc)[Strips][Fragments],
                       Vec<float, 4> (&sums)[Strips][Fragments]) {
    assign(sums, [&](int strip, int j) {
      const auto at = [&](int i) { return static_cast<float>(acc[strip][j][i]); };
      return Vec<float, 4>{at(0), at(1), at(2), at(3)};
    });
    if (!GS_SELDOM(are_all_)) return output.plain();
    scale_and_add(output, sums);
    return output.ends_with_terms();
  }

 private:
  // Rounds as `Output::apply_terms` does, so that every kernel gives the same bits.
  template <class Out, int Strips, int Fragments>
  GS_DEVICE void scale_and_add(const Out& output, Vec<float, 4> (&sums)[Strips][Fragments]) {
    const auto change = [&](int fragment, const auto& function) {
      GS_UNROLL
      for (int n = 0; n < 4 * Strips; ++n)
        sums[n / 4][fragment][n % 4] = function(sums[n / 4][fragment][n % 4], n / 4, n % 4);
    };
    float x[Strips][4];
    if constexpr (Scaled) {
      for (u32& bits : scale_a_.bits) bits = bit_cast<u32>(output.alpha() * bit_cast<float>(bits));
      GS_UNROLL
      for (int j = 0; j < Fragments; ++j) {
        float y[Strips][4];
        scale_a_.fetch(x, j);
        scale_b_.fetch(y, j);
        change(j, [&](float sum, int strip, int i) { return sum * (x[strip][i] * y[strip][i]); });
      }
    }
    if (!has_bias_) return;
    const Type type = output.type(kBias);
    for (u32& bits : bias_.bits) {
      if (type != Type::f32) bits = bit_cast<u32>(decode(type, static_cast<u16>(bits)));
    }
    GS_UNROLL
    for (int j = 0; j < Fragments; ++j) {
      bias_.fetch(x, j);
      change(j, [&](float sum, int strip, int i) { return sum + x[strip][i]; });
    }
  }

  // Nothing here uses a value, which would wait for it.
  template <class Bits, class Vector>
  GS_DEVICE static void read(Vector& vector, const char* data, i64 stride, int first, int end) {
    GS_UNROLL
    for (int i = 0; i < static_cast<int>(sizeof(vector.bits) / 4); ++i)
      vector.bits[i] = global_load<Bits>(data + min(Vector::position(i, first), end - 1) * stride);
  }

  RowVector scale_a_;
  ColumnVector scale_b_, bias_;
  bool are_all_ = false, has_bias_ = false;
};

}  // namespace gemmsmith
