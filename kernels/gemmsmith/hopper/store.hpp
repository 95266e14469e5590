// Finishes a warp's 16-row strips in registers, and stores them in boxes through shared memory of
// its own. The copies finish while the warp works on its next tile.
//
// All of it is unrolled. With one or two warps on a scheduler nothing hides latency, so a branch
// or an address for each pass of a loop would cost more than the arithmetic.
#pragma once

#include "gemmsmith/hopper/tma.hpp"
#include "gemmsmith/lds_tile.hpp"
#include "gemmsmith/patch.hpp"

namespace gemmsmith {

// `Columns` is the most in a box. Loads of the epilogue may hold `BatchBytes` of registers.
template <int Bytes, int Columns, int BatchBytes>
class BoxStore {
 public:
  GS_DEVICE BoxStore(u32 lds, const TensorArguments& tensors) : lds_(lds), tensors_(tensors) {}

  // Called before the main loop, so that `store` need not wait for memory.
  template <int Strips, class Out>
  GS_DEVICE static void prefetch(const Out& output, int row) {
    output.for_each_input([&](const Matrix& matrix) {
      const int last = (output.work.columns - 1) * static_cast<int>(matrix.column_stride);
      if (matrix.row_stride == 0) return prefetch_line(matrix.data + least(lane_id() * 32, last));
      GS_ROLLED
      for (int byte = lane_id() / kStripRows * 128; byte <= last; byte += 256) {
        GS_UNROLL
        for (int strip = 0; strip < Strips; ++strip) {
          const int own = least(row + 64 * strip + lane_id() % kStripRows, output.work.rows - 1);
          prefetch_line(address(matrix, own, 0) + byte);
        }
      }
    });
  }

  template <class Out, class Sum, int Fragments>
  GS_DEVICE void store(const Out& output, int row, const Vec<Sum, 4> (&sums)[Fragments]) {
    constexpr int kRuns = Fragments / Out::kHalves;
    const Work& work = output.work;
    if (row >= work.rows) return;
    if constexpr (Out::kType == Type::i32) {
      if (output.type() == Type::i32) {
        Vec<Sum, 2> pairs[2][kRuns];
        assign(pairs,
               [&](int i, int j) { return Vec<Sum, 2>{sums[j][2 * i], sums[j][2 * i + 1]}; });
        return send(output, row, pairs);
      }
    }
    float values[Out::kHalves][2][2 * kRuns];
    GS_UNROLL
    for (int half = 0; half < Out::kHalves; ++half) {
      assign(values[half], [&](int i, int j) {
        return static_cast<float>(sums[half * kRuns + j / 2][2 * i + j % 2]);
      });
    }
    if (output.plain()) {
      output.scale_plain(values[0]);
    } else {
      const int lane = lane_id();
      output.evaluate(Patch<2, 2, kRuns, 8, BatchBytes>{least(row + lane / 4, work.rows - 1),
                                                        least(lane % 4 * 2, work.columns - 2), 8,
                                                        work.rows, work.columns},
                      values);
    }
    if (size_of(output.type()) == 2) {
      send_as<Type::f16, Type::bf16>(output, row, values[0]);
    } else if (output.type() == Type::f32) {
      send_as<Type::f32, Type::f32>(output, row, values[0]);
    } else if constexpr (Columns >= kLeastBoxBytes) {
      send_as<Type::fp8, Type::bf8>(output, row, values[0]);
    }
  }

  // Waits until the copies have read their boxes.
  GS_DEVICE static void drain() { tma_store_wait<0>(); }

 private:
  // Two types of one size share the code that sends them.
  template <Type First, Type Second, class Out, int Count>
  GS_DEVICE void send_as(const Out& output, int row, const float (&values)[2][Count]) {
    decltype(encode<First, 2>(values[0])) pairs[2][Count / 2];
    if (First == Second || output.type() == First) {
      assign(pairs, [&](int i, int j) { return encode<First, 2>(values[i] + 2 * j); });
    } else {
      assign(pairs, [&](int i, int j) { return encode<Second, 2>(values[i] + 2 * j); });
    }
    send(output, row, pairs);
  }

  // The lane's two elements, in each of its two rows of each fragment. All boxes of one launch have
  // the same size.
  template <class Out, class Pair, int Fragments>
  GS_DEVICE void send(const Out& output, int row, const Pair (&pairs)[2][Fragments]) {
    constexpr int kSize = sizeof(Pair) / 2;
    constexpr int kRowBytes = least(Columns * kSize, kMostBoxBytes);
    using Box = LdsTile<kStripRows, kRowBytes, Xor<3, kRowBytes - kChunkBytes>>;
    constexpr int kBuffers = Bytes / Box::kBytes;
    const Work& work = output.work;
    const u64 policy = cache_policy(tensors_.streams_d);
    const Coordinates corner{work.column, work.row + row,
                             output.target().batch_stride != 0 ? work.group : 0};
    // The copy engine would clip at the tensor's edges, but not at a group's or a tile's.
    const int whole_columns = row + kStripRows <= work.rows ? work.columns : 0;
    const u32 lane = lane_id();
    const u32 own = kSize == 2 ? Box{0}.at(lane % 16, lane / 16 * kChunkBytes)
                               : Box{0}.at(lane / 4, lane % 4 * sizeof(Pair));
    GS_UNROLL
    for (int column = 0; column < Fragments * 8; column += kRowBytes / kSize) {
      if (column >= work.columns) return;
      const Box box{lds_ + next_ * Box::kBytes};
      tma_store_wait<kBuffers - 1>();
      wave_sync();
      fill<kRowBytes>(box.base + own,
                      [&](int i, int j) { return pairs[i][least(column / 8 + j, Fragments - 1)]; });
      if (column + kRowBytes / kSize > whole_columns) {
        wave_sync();
        copy_out(box, from_origin(output.target(), row, column), work.rows - row,
                 (work.columns - column) * kSize);
        continue;
      }
      async_fence();
      wave_sync();
      if (elect_one())
        tma_store(tensors_.d, {corner.column + column, corner.row, corner.layer}, box.base, policy);
      next_ = next_ + 1 == kBuffers ? 0 : next_ + 1;
    }
  }

  // A step along a row changes only the bits that the swizzle does, so it is one exclusive or.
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

  // All lanes take each turn of the loop. Otherwise ptxas cannot tell that they meet again, and
  // keeps the main loop's addresses out of its uniform registers.
  template <class Box>
  GS_DEVICE static void copy_out(Box box, const Matrix& target, int rows, int bytes) {
    constexpr int kRowLanes = Box::kRowBytes / kChunkBytes;
    const int byte = lane_id() % kRowLanes * kChunkBytes;
    GS_ROLLED
    for (int first = 0; first < least(rows, kStripRows); first += kWaveSize / kRowLanes) {
      const int row = first + lane_id() / kRowLanes;
      const Chunk chunk = lds_load<Chunk>(box.at(row, byte));
      if (row < rows && byte < bytes) global_store(address(target, row, 0) + byte, chunk);
    }
  }

  u32 lds_;
  const TensorArguments& tensors_;
  int next_ = 0;
};

}  // namespace gemmsmith
