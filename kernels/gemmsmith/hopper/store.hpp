// Stores a warp's 16-row strips of a plain call, through shared memory of its own.
#pragma once

#include "gemmsmith/convert.hpp"
#include "gemmsmith/hopper/tma.hpp"
#include "gemmsmith/lds_tile.hpp"

namespace gemmsmith {

// Eight rows in shared memory, each as far into its first chunk as its place in global memory is.
// The end of a row that this pushes past `Pitch` bytes wraps around into the gap at its start.
template <class Element, u32 Pitch>
struct ShiftedRows {
  u32 lds;
  char* target;
  i64 stride;

  GS_DEVICE int shift(int row) const {
    return static_cast<int>((reinterpret_cast<u64>(target) + row * stride) % kChunkBytes);
  }
  GS_DEVICE u32 at(int row, u32 byte) const {
    return lds + row * Pitch + ((byte >= Pitch ? byte - Pitch : byte) ^ row * kChunkBytes);
  }

  GS_DEVICE void copy_out(int lane, int rows, int bytes) const {
    constexpr int kRowLanes = Pitch > 256 ? 32 : Pitch / kChunkBytes;
    GS_UNROLL
    for (int first = 0; first < 8; first += kWaveSize / kRowLanes) {
      const int row = first + lane / kRowLanes;
      const int slot = lane % kRowLanes * kChunkBytes;
      const int byte = slot - shift(row);
      if (row < rows && byte >= 0 && byte + kChunkBytes <= bytes) {
        global_store(target + row * stride + byte, lds_load<Chunk>(at(row, slot)));
      }
    }
    // Four lanes for each row take the elements before its first whole chunk and after its last.
    const int row = lane / 4;
    const int head = -shift(row) & (kChunkBytes - 1);
    const int tail = head + most(bytes - head, 0) / kChunkBytes * kChunkBytes;
    GS_UNROLL
    for (int i = 0; i < 2 * kChunkBytes; i += 4 * sizeof(Element)) {
      const int offset = i % kChunkBytes + lane % 4 * sizeof(Element);
      const int byte = i < kChunkBytes ? offset : tail + offset;
      if (row < rows && byte < (i < kChunkBytes ? least(head, bytes) : bytes)) {
        global_store(target + row * stride + byte,
                     lds_load_element<Element>(at(row, byte + shift(row))));
      }
    }
  }
};

template <int BoxBytes, int Buffers>
class StripStore {
  using Box = LdsTile<kStripRows, BoxBytes, Xor<3, BoxBytes - kChunkBytes>>;

 public:
  GS_DEVICE StripStore(u32 lds, const TensorArguments& tensors) : lds_(lds), tensors_(tensors) {}

  template <class Out, class Sum, int Fragments>
  GS_DEVICE void store(const Out& output, int row, const Vec<Sum, 4> (&sums)[Fragments]) {
    // The copy engine clips at the tensor's last row, but not at a group's.
    if (tensors_.stores_boxes && row + kStripRows <= output.work.rows) {
      store_boxes(output, row, sums);
    } else if (row < output.work.rows) {
      drain();
      store_rows(output, row, sums);
    }
  }

  // Waits until the buffers are free.
  GS_DEVICE static void drain() {
    if (lane_id() == 0) tma_store_wait<0>();
    wave_sync();
  }

 private:
  // The copies finish while the warp works on its next tile.
  template <class Out, class Sum, int Fragments>
  GS_DEVICE void store_boxes(const Out& output, int row, const Vec<Sum, 4> (&sums)[Fragments]) {
    constexpr int kSize = size_of(Out::kType);
    constexpr int kBoxFragments = BoxBytes / kSize / 8;
    const Work& work = output.work;
    const int lane = pinned(lane_id());
    const int layer = output.target().batch_stride != 0 ? work.group : 0;
    GS_UNROLL
    for (int first = 0; first < Fragments; first += kBoxFragments) {
      if (first * 8 >= work.columns) break;
      const Box box{lds_ + next_ * Box::kBytes};
      next_ = next_ + 1 == Buffers ? 0 : next_ + 1;
      if (lane == 0) tma_store_wait<Buffers - 1>();
      wave_sync();
      GS_UNROLL
      for (int n = 0; n < 2 * kBoxFragments; ++n) {
        const Vec<Sum, 4>& fragment = sums[first + n / 2];
        lds_store(box.at(lane / 4, lane % 4 * 2 * kSize, n % 2 * 8, n / 2 * 8 * kSize),
                  output.template encoded<2>({fragment[n % 2 * 2], fragment[n % 2 * 2 + 1]}));
      }
      async_fence();
      wave_sync();
      if (lane == 0)
        tma_store(tensors_.d, {work.column + first * 8, work.row + row, layer}, box.base);
    }
  }

  // Rows at any alignment, eight at a time and up to 512 bytes wide. All but their ends go out in
  // whole chunks, since the L2 is slow to take a part of a sector.
  template <class Out, class Sum, int Fragments>
  GS_DEVICE void store_rows(const Out& output, int row,
                            const Vec<Sum, 4> (&sums)[Fragments]) const {
    constexpr int kSize = size_of(Out::kType);
    constexpr int kPassFragments = least(Fragments, 64 / kSize);
    using Element = decltype(output.template encoded<1>({}));
    using Rows = ShiftedRows<Element, ceil_div(kPassFragments * 8 * kSize, 128) * 128>;
    constexpr int kPasses = 2 * ceil_div(Fragments, kPassFragments);
    const int lane = pinned(lane_id());
    GS_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      const int half = pass % 2;
      const int first = pass / 2 * kPassFragments;
      const Rows rows{lds_, address(output.target(), row + 8 * half, first * 8),
                      output.target().row_stride};
      const int byte = rows.shift(lane / 4) + lane % 4 * 2 * kSize;
      GS_UNROLL
      for (int j = 0; j < kPassFragments && first + j < Fragments; ++j) {
        const Vec<Sum, 4>& fragment = sums[first + j];
        const auto pair = bit_cast<Vec<Element, 2>>(
            output.template encoded<2>({fragment[2 * half], fragment[2 * half + 1]}));
        lds_store_element(rows.at(lane / 4, byte + j * 8 * kSize), pair[0]);
        lds_store_element(rows.at(lane / 4, byte + j * 8 * kSize + kSize), pair[1]);
      }
      wave_sync();
      rows.copy_out(lane, output.work.rows - row - 8 * half,
                    least(output.work.columns - first * 8, kPassFragments * 8) * kSize);
      wave_sync();
    }
  }

  u32 lds_;
  const TensorArguments& tensors_;
  int next_ = 0;
};

}  // namespace gemmsmith
