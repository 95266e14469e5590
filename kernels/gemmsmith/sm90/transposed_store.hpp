// Stores the 16-bit output of a kernel that computes the transposed product. A warp then holds only
// 16 columns of each row, so the four of a warpgroup put whole cache lines together in shared
// memory.
#pragma once

#include "gemmsmith/epilogue/patch.hpp"
#include "gemmsmith/layout/lds_tile.hpp"

namespace gemmsmith {

class TransposedStore {
  static constexpr int kRows = 32;  // of a pass
  using Pass = LdsTile<kRows, 128, Xor<3, 128 - kChunkBytes>>;
  using Values = float[2][kRows / 8][2];  // by a row's parity, its fragment, and the column

 public:
  GS_DEVICE TransposedStore(u32 lds, int warp) : lds_(lds), warp_(warp) {}

  // In a gated kernel, one strip holds the gates and the other the values that they gate.
  template <class Out, class Vectors, class Accumulator, int Strips, int Fragments>
  GS_DEVICE void store(const Out& output, Vectors& vectors, int first_column,
                       const Vec<Accumulator, 4> (&acc)[Strips][Fragments]) {
    constexpr int kParts = Out::kGatedParts;
    constexpr int kPasses = ceil_div(8 * Fragments, kRows);
    const Work& work = output.work;
    Vec<float, 4> sums[Strips][Fragments];
    const bool is_done = vectors.apply(output, acc, sums);
    const auto take = [&](Values& values, int strip, int pass) {
      GS_UNROLL
      for (int parity = 0; parity < 2; ++parity) {
        assign(values[parity], [&](int i, int j) {
          const int fragment = min(pass * kRows / 8 + i, Fragments - 1);
          return sums[strip][fragment][2 * j + parity] * output.factor();
        });
      }
    };
    if constexpr (size_of(Out::kType) == 2) {
      if (is_done) {
        GS_UNROLL
        for (int n = 0; n < Strips * kPasses; ++n) {
          const int column = first_column + n / kPasses * 64;
          if (n % kPasses * kRows >= work.rows || column >= work.columns) continue;
          Values values;
          take(values, n / kPasses, n % kPasses);
          send<Out::kType>(output, n % kPasses * kRows, column, values);
        }
        return;
      }
    }
    GS_ROLLED
    for (int n = 0; n < Strips / kParts * kPasses; ++n) {
      const int row = n % kPasses * kRows;
      const int column = first_column + n / kPasses * 64;
      if (row >= work.rows || column >= work.columns) continue;
      Values values[kParts];
      with_constant<Strips / kParts * kPasses>(n, [&](auto constant) {
        constexpr int kPass = decltype(constant)::value;
        GS_UNROLL
        for (int part = 0; part < kParts; ++part)
          take(values[part], kPass / kPasses + part, kPass % kPasses);
      });
      if (!output.plain()) finish(output, vectors.are_all(), row, column, values);
      if (output.type() == Type::f16) {
        send<Type::f16>(output, row, column, values[0]);
      } else {
        send<Type::bf16>(output, row, column, values[0]);
      }
    }
  }

 private:
  template <class Out, int Parts>
  GS_DEVICE void finish(const Out& output, bool has_terms, int row, int column,
                        Values (&values)[Parts]) const {
    const Work& work = output.work;
    GS_UNROLL
    for (int parity = 0; parity < 2; ++parity) {
      const Patch<float, kRows / 8, 1, 2, 8> patch{
          min(row + lane_id() % 4 * 2 + parity, work.rows - 1),
          min(column + warp_ % 4 * 16 + lane_id() / 4, work.columns - 1), 8, work.rows,
          work.columns};
      float own[Parts][kRows / 8][2];
      GS_UNROLL
      for (int part = 0; part < Parts; ++part) {
        assign(own[part], [&](int i, int j) { return values[part][parity][i][j]; });
      }
      if (!has_terms) output.apply_terms(patch, own);
      output.conclude(patch, own);
      assign(values[0][parity], [&](int i, int j) { return own[0][i][j]; });
    }
  }

  // Passes alternate between two buffers, and so need only one barrier each.
  template <Type To, class Out>
  GS_DEVICE void send(const Out& output, int row, int column, const Values& values) {
    const Pass pass{lds_ + next_};
    next_ ^= Pass::kBytes;
    const u32 lane = lane_id();
    const auto pair = [&](int i, int j) { return pack_pair<To>(values[0][i][j], values[1][i][j]); };
    GS_UNROLL
    for (int i = 0; i < kRows / 8; i += 2) {
      const u32 at =
          pass.at(lane / 16 * 8 + lane % 8, warp_ % 4 * 32 + lane / 8 % 2 * kChunkBytes, 8 * i);
      lds_store_blocks<true>(at, {pair(i, 0), pair(i, 1), pair(i + 1, 0), pair(i + 1, 1)});
    }
    warpgroup_barrier(warp_ / 4);
    const int own_row = warp_ % 4 * 4 + static_cast<int>(lane / 8);
    const int own_column = static_cast<int>(lane % 8 * 8);
    const i64 stride = output.target().row_stride;
    char* const target =
        output.target().data + (row + own_row) * stride + 2 * i64{column + own_column};
    GS_UNROLL
    for (int step = 0; step < kRows; step += 16) {
      const Chunk chunk = lds_load<Chunk>(pass.at(own_row, 2 * own_column, step));
      if (row + step + own_row < output.work.rows && column + own_column < output.work.columns) {
        global_store(target + step * stride, chunk);
      }
    }
    wave_sync();  // or ptxas keeps the main loop's addresses out of its uniform registers
  }

  u32 lds_;
  int warp_;
  u32 next_ = 0;
};

}  // namespace gemmsmith
