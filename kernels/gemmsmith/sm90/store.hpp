// Applies the epilogue to a warp's 16-row strips in registers, and stores them by TMA from the
// warp's own shared memory. The stores finish while the warp works on its next tile.
//
// With one or two warps on a scheduler nothing hides latency, so the terms that read memory take a
// whole strip at once. Code that misses the instruction cache runs at a quarter of the speed, so
// the rest is a rolled loop over boxes.
#pragma once

#include "gemmsmith/epilogue/patch.hpp"
#include "gemmsmith/layout/lds_tile.hpp"
#include "gemmsmith/sm90/tma.hpp"

namespace gemmsmith {

// `Columns` is the maximum box width. The epilogue's loads may hold `BatchBytes` of registers.
template <int Bytes, int Columns, int BatchBytes>
class BoxStore {
 public:
  GS_DEVICE BoxStore(u32 lds, const TensorArguments& tensors) : lds_(lds), tensors_(tensors) {
    if (tensors.stores_boxes && elect_one()) tma_prefetch_map(tensors.d);
  }

  // Called before the main loop, so that `store` need not wait for memory.
  template <int Strips, class Out>
  GS_DEVICE static void prefetch(const Out& output, int row) {
    output.for_each_input([&](const Matrix& matrix) {
      const int last = (output.work.columns - 1) * static_cast<int>(matrix.column_stride);
      if (matrix.row_stride == 0) return prefetch_line(matrix.data + min(lane_id() * 32, last));
      GS_ROLLED
      for (int byte = lane_id() / kStripRows * 128; byte <= last; byte += 256) {
        GS_UNROLL
        for (int strip = 0; strip < Strips; ++strip) {
          const int own = min(row + 64 * strip + lane_id() % kStripRows, output.work.rows - 1);
          prefetch_line(address(matrix, own, 0) + byte);
        }
      }
    });
  }

  template <class Out, class Vectors, class Accumulator, int Strips, int Fragments>
  GS_DEVICE void store(const Out& output, Vectors& vectors, int first_row,
                       const Vec<Accumulator, 4> (&acc)[Strips][Fragments]) {
    constexpr int kRuns = Fragments / Out::kGatedParts;
    constexpr int kPasses = ceil_div(kRuns * 8, Columns);
    const Work& work = output.work;
    if (Out::kType == Type::i32 && output.plain()) return store_plain(output, first_row, acc);
    Vec<float, 4> sums[Strips][Fragments];
    const bool is_done = vectors.apply(output, acc, sums);
    if (Out::kType != Type::i32 && is_done) return store_plain(output, first_row, sums);
    float all[Strips][Out::kGatedParts][2][2 * kRuns];
    GS_UNROLL
    for (int strip = 0; strip < Strips; ++strip) {
      GS_UNROLL
      for (int half = 0; half < Out::kGatedParts; ++half) {
        assign(all[strip][half],
               [&](int i, int j) { return sums[strip][half * kRuns + j / 2][2 * i + j % 2]; });
      }
      if (!vectors.are_all())
        output.apply_terms(patch<kRuns>(work, first_row + 64 * strip, 0), all[strip]);
    }

    GS_ROLLED
    for (int pass = 0; pass < Strips * kPasses; ++pass) {
      const int row = first_row + pass / kPasses * 64;
      const int column = pass % kPasses * Columns;
      if (row >= work.rows || column >= work.columns) continue;
      float values[Out::kGatedParts][2][Columns / 4];
      with_constant<Strips * kPasses>(pass, [&](auto constant) {
        constexpr int kPass = decltype(constant)::value;
        GS_UNROLL
        for (int half = 0; half < Out::kGatedParts; ++half) {
          assign(values[half], [&](int i, int j) {
            return all[kPass / kPasses][half][i]
                      [min(kPass % kPasses * Columns / 4 + j, 2 * kRuns - 1)];
          });
        }
      });
      GS_UNROLL
      for (int half = 0; half < (Out::kType == Type::i32 ? 0 : Out::kGatedParts); ++half) {
        output.with_operand(kPreactivation, half, [&](const Matrix& matrix) {
          const int shift = half * (tensors_.common.problem.n / 2);
          send<Out::kType>(tensors_.preactivation, matrix, work, row, column, values[half], shift);
        });
      }
      output.conclude(patch<Columns / 8>(work, row, column), values);
      with_type<false>(output.type(), [&](auto constant) {
        constexpr Type kType = decltype(constant)::value;
        if constexpr (Columns * size_of(kType) >= kMinBoxBytes)
          send<kType>(tensors_.d, output.target(), work, row, column, values[0]);
      });
    }
  }

  GS_DEVICE static bool has_edges(const Work& work) {
    return work.rows % kStripRows != 0 || work.columns % Columns != 0;
  }

  // Straight-line code, since a short call would spend longer on misses in the instruction cache.
  template <bool HasEdges = true, class Out, class Accumulator, int Strips, int Fragments>
  GS_DEVICE void store_plain(const Out& output, int first_row,
                             const Vec<Accumulator, 4> (&acc)[Strips][Fragments]) {
    constexpr int kPasses = ceil_div(Fragments * 8, Columns);
    constexpr bool kIsInteger = Out::kType == Type::i32;  // its bits pass through as f32's
    GS_UNROLL
    for (int pass = 0; pass < Strips * kPasses; ++pass) {
      const int row = first_row + pass / kPasses * 64;
      const int column = pass % kPasses * Columns;
      if (row >= output.work.rows || column >= output.work.columns) continue;
      float values[2][Columns / 4];
      assign(values, [&](int i, int j) {
        const Accumulator sum =
            acc[pass / kPasses][min(column / 8 + j / 2, Fragments - 1)][2 * i + j % 2];
        return kIsInteger ? bit_cast<float>(sum) : static_cast<float>(sum) * output.factor();
      });
      send<kIsInteger ? Type::f32 : Out::kType, HasEdges>(tensors_.d, output.target(), output.work,
                                                          row, column, values);
    }
  }

  // Waits until the TMA stores have read their shared memory.
  GS_DEVICE static void drain() { tma_store_wait<0>(); }

 private:
  template <int Runs>
  GS_DEVICE static Patch<float, 2, 2, Runs, 8, BatchBytes> patch(const Work& work, int row,
                                                                 int column) {
    return {min(row + lane_id() / 4, work.rows - 1),
            min(column + lane_id() % 4 * 2, work.columns - 2), 8, work.rows, work.columns};
  }

  // All boxes of one launch have the same size. `target` begins at the tile's corner, which is
  // `shift` columns further on in `map` than in the output.
  template <Type To, bool HasEdges = true>
  GS_DEVICE void send(const TensorMap& map, const Matrix& target, const Work& work, int row,
                      int first, const float (&values)[2][Columns / 4], int shift = 0) {
    constexpr int kSize = size_of(To);
    constexpr int kRowBytes = min(Columns * kSize, kMaxBoxBytes);
    using Box = LdsTile<kStripRows, kRowBytes, Xor<3, kRowBytes - kChunkBytes>>;
    constexpr int kBuffers = Bytes / Box::kBytes;
    const u32 lane = lane_id();
    const u32 own = kSize == 2 ? Box{0}.at(lane % 16, lane / 16 * kChunkBytes)
                               : Box{0}.at(lane / 4, lane % 4 * 2 * kSize);
    GS_UNROLL
    for (int step = 0; step < Columns; step += kRowBytes / kSize) {
      const int column = first + step;
      if (step > 0 && column >= work.columns) return;
      const Box box{lds_ + next_ * Box::kBytes};
      tma_store_wait<kBuffers - 1>();
      wave_sync();
      fill<kRowBytes>(box.base + own,
                      [&](int i, int j) { return encode<To, 2>(values[i] + step / 4 + 2 * j); });
      // TMA clips at the tensor's edges, but not at a group's or a tile's.
      if (HasEdges && (row + kStripRows > work.rows || column + kRowBytes / kSize > work.columns)) {
        wave_sync();
        copy_out(box, from_origin(target, row, column), work.rows - row,
                 (work.columns - column) * kSize);
        continue;
      }
      async_fence();
      wave_sync();
      const int layer = target.batch_stride != 0 ? work.group : 0;
      const Coordinates at{shift + work.column + column, work.row + row, layer};
      if (elect_one()) tma_store(map, at, box.base, cache_policy(tensors_.streams_d));
      next_ = next_ + 1 == kBuffers ? 0 : next_ + 1;
    }
  }

  // A step along a row changes only the bits that the swizzle changes, so it takes one XOR.
  template <int RowBytes, class Pairs>
  GS_DEVICE static void fill(u32 own, const Pairs& pair) {
    constexpr int kFragmentBytes = 4 * sizeof(pair(0, 0));
    GS_UNROLL
    for (int j = 0; j < RowBytes / kFragmentBytes; j += kFragmentBytes == 16 ? 2 : 1) {
      const u32 at = own ^ j * kFragmentBytes;
      if constexpr (kFragmentBytes == 16) {
        lds_store_blocks(at, {pair(0, j)[0], pair(1, j)[0], pair(0, j + 1)[0], pair(1, j + 1)[0]});
      } else {
        lds_store_element(at, pair(0, j));
        lds_store_element(at + 8 * RowBytes, pair(1, j));
      }
    }
  }

  template <class Box>
  GS_DEVICE static void copy_out(Box box, const Matrix& target, int rows, int bytes) {
    constexpr int kRowLanes = Box::kRowBytes / kChunkBytes;
    const int byte = lane_id() % kRowLanes * kChunkBytes;
    const int row = lane_id() / kRowLanes;
    char* const corner = target.data + row * target.row_stride + byte;
    GS_UNROLL
    for (int step = 0; step < kStripRows; step += kWaveSize / kRowLanes) {
      const Chunk chunk = lds_load<Chunk>(box.at(row, byte, step));
      if (row + step < rows && byte < bytes) global_store(corner + step * target.row_stride, chunk);
    }
    wave_sync();  // or ptxas keeps the main loop's addresses out of its uniform registers
  }

  u32 lds_;
  const TensorArguments& tensors_;
  int next_ = 0;
};

}  // namespace gemmsmith
