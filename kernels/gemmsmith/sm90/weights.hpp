// Quantised weights in the wgmma pipeline. TMA copies their panels and words to a stage as they
// are, and each consumer warp dequantises its panels into wgmma's first operand, in registers.
#pragma once

#include "gemmsmith/scheduler.hpp"
#include "gemmsmith/weights/dequantiser.hpp"

namespace gemmsmith {

// `Rows` rows of a K tile, in gated parts. No group is shorter than `MinGroup`.
template <class Decoder, int Rows, int K, int GatedParts, int MinGroup>
struct WeightStage {
  static constexpr int kK = K, kGatedParts = GatedParts, kPartRows = Rows / GatedParts;
  static constexpr int kPanelBytes = K / Decoder::kValues * kPanelChunkBytes;
  static constexpr int kPartBytes = kPartRows / kPanelRows * kPanelBytes;
  static constexpr int kGroups = max(K / MinGroup, 1);
  static constexpr int kWordBytes = 4 * kGroups * kPartRows;  // of a part

  // The producer's side.
  class Copier {
   public:
    GS_DEVICE Copier(const TensorArguments& tensors, const Work& work)
        : tensors_(tensors),
          row_(work.column),
          k_(work.k),
          layer_(tensors.common.problem.operands[kB].batch_stride != 0 ? work.group : 0),
          shift_(tensors.common.block_shifts[kB]) {}

    GS_DEVICE int bytes() const {
      return GatedParts * (kPartBytes + 4 * max(K >> shift_, 1) * kPartRows);
    }

    template <bool Streams>
    GS_DEVICE void load(u32 values, u32 words, int tile, u32 barrier) const {
      const int k = k_ + tile * K;  // columns count the maps' elements of 8 bytes
      GS_UNROLL
      for (int part = 0; part < GatedParts; ++part) {
        const u32 row = row_ + part * (tensors_.common.problem.n / 2);
        const Coordinates panel{k * (kPanelBytes / 8 / K), static_cast<int>(row / kPanelRows),
                                layer_};
        tma_load<1, Streams>(values + part * kPartBytes, tensors_.inputs[kB], panel, barrier);
        tma_load<1, Streams>(words + part * kWordBytes, tensors_.edges[kB],
                             {static_cast<int>(row / 2), k >> shift_, layer_}, barrier);
      }
    }

   private:
    const TensorArguments& tensors_;
    int row_, k_, layer_, shift_;
  };

  // A consumer warp's side. It has a panel in each of `Strips` strips, `StripStep` rows apart.
  template <int Strips, int StripStep>
  class Reader {
    static constexpr int kChunks = K / Decoder::kValues;

   public:
    static constexpr int kSteps = K / 16;

    // `values` and `words` are in the first stage. `k` is where the product begins.
    GS_DEVICE Reader(u32 values, u32 words, int row, int k, int shift)
        : values_(values + row / kPanelRows * kPanelBytes + lane_id() * kChunkBytes),
          words_(words + 4 * (row + lane_id() / 4)),
          k_(k - K),
          shift_(shift) {}

    // Takes in the next K tile.
    GS_DEVICE void read(u32 stage) {
      k_ += K;
      assign(chunks_, [&](int strip, int pair) {
        return lds_load_blocks(values_ + stage + strip * StripStep / kPanelRows * kPanelBytes +
                               2 * pair * kPanelChunkBytes);
      });
      GS_UNROLL
      for (int strip = 0; strip < Strips; ++strip) {
        const u32 first = words_ + stage + strip * (GatedParts > 1 ? kWordBytes : 4 * StripStep);
        assign(scales_[strip], [&](int group, int half) {
          return lds_load<u32>(first + 4 * ((group * MinGroup >> shift_) * kPartRows + 8 * half));
        });
      }
    }

    GS_DEVICE Chunk operand(int strip, int step) const {
      const int chunk = step * 16 / Decoder::kValues;
      const int k = chunk * Decoder::kValues;
      Chunk operand;
      GS_UNROLL
      for (int i = 0; i < 4; ++i) {
        const u32 word = scales_[strip][k / MinGroup][i % 2];
        operand[i] = Decoder::pair(chunks_[strip][chunk / 2][chunk % 2 * 2 + i % 2],
                                   (2 * step + i / 2) % Decoder::kParts,
                                   Decoder::scale(word, k + (K < kWeightDepth ? k_ : 0)));
      }
      return operand;
    }

   private:
    u32 values_, words_;
    int k_, shift_;
    Chunk chunks_[Strips][kChunks / 2];
    u32 scales_[Strips][kGroups][2];
  };
};

}  // namespace gemmsmith
