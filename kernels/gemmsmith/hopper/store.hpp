// Stores a warp's 16-row strips in boxes, through shared memory of its own. The copies finish while
// the warp works on its next tile.
#pragma once

#include "gemmsmith/hopper/tma.hpp"
#include "gemmsmith/lds_tile.hpp"
#include "gemmsmith/patch.hpp"

namespace gemmsmith {

template <int Bytes>
class BoxStore {
 public:
  GS_DEVICE BoxStore(u32 lds, const TensorArguments& tensors) : lds_(lds), tensors_(tensors) {}

  template <int Columns, class Out, class Sum, int Strips, int Fragments>
  GS_DEVICE void plain(const Out& output, int row, const Vec<Sum, 4> (&sums)[Strips][Fragments]) {
    constexpr int kPasses = ceil_div(Fragments * 8, Columns);
    GS_UNROLL
    for (int pass = 0; pass < Strips * kPasses; ++pass) {
      const int column = pass % kPasses * Columns;
      send<Out::kType, Columns>(output, row + pass / kPasses * 64, column, [&](int i, int j) {
        const Vec<Sum, 4>& fragment = sums[pass / kPasses][least((column + j) / 8, Fragments - 1)];
        return output.template encoded<2>({fragment[2 * i], fragment[2 * i + 1]});
      });
    }
  }

  // Called before the main loop, so that `fused` need not wait for memory.
  template <int Strips, class Out>
  GS_DEVICE static void prefetch(const Out& output, int row) {
    output.for_each_input([&](const Matrix& matrix) {
      const int bytes = (output.work.columns - 1) * static_cast<int>(matrix.column_stride) + 1;
      GS_ROLLED
      for (int byte = lane_id() / kStripRows * 128; byte < bytes; byte += 256) {
        GS_UNROLL
        for (int strip = 0; strip < Strips; ++strip) {
          const int own = least(row + 64 * strip + lane_id() % kStripRows, output.work.rows - 1);
          prefetch_line(address(matrix, own, 0) + byte);
        }
      }
    });
  }

  // Evaluates the epilogue in registers. The loop stays rolled, so that its code exists once.
  template <int Columns, class Out, class Sum, int Strips, int Fragments>
  GS_DEVICE void fused(const Out& output, int first_row,
                       const Vec<Sum, 4> (&sums)[Strips][Fragments]) {
    constexpr int kHalfFragments = Fragments / Out::kHalves;
    constexpr int kPasses = ceil_div(kHalfFragments * 8, Columns);
    const Work& work = output.work;
    const int lane = pinned(lane_id());
    GS_ROLLED
    for (int pass = 0; pass < Strips * kPasses; ++pass) {
      const int row = first_row + pass / kPasses * 64;
      const int column = pass % kPasses * Columns;
      if (row >= work.rows || column >= work.columns) continue;
      float values[Out::kHalves][2][Columns / 4];
      with_constant<Strips * kPasses>(pass, [&](auto constant) {
        constexpr int kPass = decltype(constant)::value;
        output.weigh(values, [&](int half, int i, int j) {
          const int fragment = least(kPass % kPasses * Columns / 8 + j / 2, kHalfFragments - 1);
          return sums[kPass / kPasses][half * kHalfFragments + fragment][2 * i + j % 2];
        });
      });
      output.evaluate(Patch<2, 2, Columns / 8, 8>{least(row + lane / 4, work.rows - 1),
                                                  least(column + lane % 4 * 2, work.columns - 2), 8,
                                                  work.rows, work.columns},
                      values);
      with_type<false>(output.type(), [&](auto constant) {
        constexpr Type kType = decltype(constant)::value;
        if constexpr (Columns * size_of(kType) >= kLeastBoxBytes) {
          send<kType, Columns>(output, row, column, [&](int i, int j) {
            return encode<kType, 2>(values[0][i] + j / 4);
          });
        }
      });
    }
  }

  // Waits until the copies have read their boxes.
  GS_DEVICE static void drain() {
    if (elect_one()) tma_store_wait<0>();
  }

 private:
  // `pair` gives the lane's two elements in its row i of the fragment at column j. All boxes of one
  // launch have the same size.
  template <Type To, int Columns, class Out, class Pair>
  GS_DEVICE void send(const Out& output, int row, int column, const Pair& pair) {
    constexpr int kSize = size_of(To);
    constexpr int kRowBytes = least(Columns * kSize, kMostBoxBytes);
    using Box = LdsTile<kStripRows, kRowBytes, Xor<3, kRowBytes - kChunkBytes>>;
    constexpr int kBuffers = Bytes / Box::kBytes;
    const Work& work = output.work;
    GS_UNROLL
    for (int first = 0; first < Columns; first += kRowBytes / kSize) {
      if (row >= work.rows || column + first >= work.columns) return;
      const Box box{lds_ + next_ * Box::kBytes};
      if (elect_one()) tma_store_wait<kBuffers - 1>();
      wave_sync();
      fill<kSize>(box, [&](int i, int j) { return pair(i, first + j); });
      // The copy engine would clip at the tensor's edges, but not at a group's or a tile's.
      if (row + kStripRows > work.rows || column + first + kRowBytes / kSize > work.columns) {
        wave_sync();
        copy_out(box, from_origin(output.target(), row, column + first), work.rows - row,
                 (work.columns - column - first) * kSize);
        continue;
      }
      async_fence();
      wave_sync();
      const int layer = output.target().batch_stride != 0 ? work.group : 0;
      const Coordinates at{work.column + column + first, work.row + row, layer};
      if (elect_one()) tma_store(tensors_.d, at, box.base);
      next_ = next_ + 1 == kBuffers ? 0 : next_ + 1;
    }
  }

  // A step along a row changes only the bits that the swizzle does, so it is one exclusive or.
  template <int Size, class Box, class Pair>
  GS_DEVICE static void fill(Box box, const Pair& pair) {
    const u32 lane = lane_id();
    if constexpr (Size == 2) {
      const u32 own = box.at(lane % 16, lane / 16 * kChunkBytes);
      GS_UNROLL
      for (int j = 0; j < Box::kRowBytes / 2; j += 16) {
        lds_store_blocks(own ^ j * 2,
                         {pair(0, j)[0], pair(1, j)[0], pair(0, j + 8)[0], pair(1, j + 8)[0]});
      }
    } else {
      GS_UNROLL
      for (int n = 0; n < Box::kRowBytes / Size / 4; ++n) {
        const u32 own = box.at(lane / 4, lane % 4 * 2 * Size, n % 2 * 8);
        lds_store_element(own ^ n / 2 * 8 * Size, pair(n % 2, n / 2 * 8));
      }
    }
  }

  template <class Box>
  GS_DEVICE static void copy_out(Box box, const Matrix& target, int rows, int bytes) {
    constexpr int kRowLanes = Box::kRowBytes / kChunkBytes;
    const int byte = lane_id() % kRowLanes * kChunkBytes;
    GS_ROLLED
    for (int row = lane_id() / kRowLanes; row < least(rows, kStripRows) && byte < bytes;
         row += kWaveSize / kRowLanes) {
      global_store(address(target, row, 0) + byte, lds_load<Chunk>(box.at(row, byte)));
    }
  }

  u32 lds_;
  const TensorArguments& tensors_;
  int next_ = 0;
};

}  // namespace gemmsmith
