// The helper kernel that arranges quantised weights, or gives them back: as they were, or
// dequantised. A thread takes a chunk of values, and then a word of scales.
#pragma once

#include "gemmsmith/weights/dequantiser.hpp"

namespace gemmsmith {

template <bool PackedBf16>
class Arranger {
 public:
  GS_DEVICE Arranger(const ArrangeArguments& arguments, int matrix)
      : given_(arguments),
        layout_(arguments.layout),
        matrix_(matrix),
        base_(arguments.prepared + matrix * arguments.layout.bytes()) {}

  // A matrix has a task for each row and chunk, which includes one for each row and word.
  GS_DEVICE void run(int row, int index) const {
    if (given_.restores && row >= layout_.n) return;
    char* const chunk = base_ + i64{row / kPanelRows} * kPanelRows * layout_.row_bytes() +
                        (index * kPanelRows + row % kPanelRows) * kChunkBytes;
    const int k = index * chunk_values(layout_.format);
    if (!given_.restores) {
      global_store(chunk, arranged(row, k));
    } else if (size_of(given_.values.type) == 2) {
      dequantise(global_load<Chunk>(chunk), row, k);
    } else {
      restore(global_load<Chunk>(chunk), row, k);
    }
    if (index >= layout_.groups()) return;
    if (!given_.restores) return global_store(word_at(row, index), arranged_word(row, index));
    if (given_.scales.matrix.data != nullptr) restore_word(row, index);
  }

 private:
  using Plain = ArrangeArguments::Plain;

  GS_DEVICE char* at(const Plain& array, int row, int column) const {
    return address(array.matrix, row, column) + matrix_ * array.matrix.batch_stride;
  }
  GS_DEVICE char* word_at(int row, int group) const {
    return base_ + layout_.words() + 4 * (i64{group} * layout_.rows() + row);
  }
  GS_DEVICE char* row_scale(int row) const { return base_ + layout_.row_scales() + i64{4} * row; }
  GS_DEVICE u32 mask() const { return (1U << bits_of(layout_.format)) - 1; }
  GS_DEVICE bool is_mx() const { return layout_.format == Weights::mxfp4; }
  GS_DEVICE bool is_whole_row() const { return layout_.shift == kWholeRow; }
  // Signed integers are stored with half their range added.
  GS_DEVICE u32 sign_bit(const Plain& array) const {
    return array.type == Type::i8 ? mask() / 2 + 1 : 0;
  }

  GS_DEVICE u32 value(int row, int k) const {
    const Plain& values = given_.values;
    const bool has_pairs = values.type == Type::fp4;
    const u32 byte = global_load<u8>(at(values, row, has_pairs ? k / 2 : k));
    return ((has_pairs ? byte >> k % 2 * 4 : byte) ^ sign_bit(values)) & mask();
  }

  GS_DEVICE Chunk arranged(int row, int first) const {
    Chunk chunk{};
    GS_UNROLL
    for (int k = 0; k < 32; ++k) {
      if (k < chunk_values(layout_.format) && row < layout_.n && first + k < layout_.k)
        chunk[word_of_value(k)] |= value(row, first + k) << bit_of_value(layout_.format, k);
    }
    return chunk;
  }

  GS_DEVICE void restore(const Chunk& chunk, int row, int first) const {
    const Plain& values = given_.values;
    const auto code = [&](int k) {
      return chunk[word_of_value(k)] >> bit_of_value(layout_.format, k) & mask();
    };
    GS_UNROLL
    for (int k = 0; k < 32; ++k) {
      if (k >= chunk_values(layout_.format) || first + k >= layout_.k) continue;
      if (values.type != Type::fp4) {
        global_store<u8>(at(values, row, first + k), code(k) - sign_bit(values));
      } else if (k % 2 == 0) {
        global_store<u8>(at(values, row, (first + k) / 2), code(k) | code(k + 1) << 4);
      }
    }
  }

  GS_DEVICE u32 arranged_word(int row, int group) const {
    if (row >= layout_.n) return 0;
    if (is_mx()) {
      u32 word = 0;
      for (int i = 0; i < 4 && (4 * group + i) * kMxBlock < layout_.k; ++i)
        word |= u32{global_load<u8>(at(given_.scales, row, 4 * group + i))} << 8 * i;
      return word;
    }
    const int first = group << layout_.shift;
    if (first >= layout_.k) return 0;
    const int column = first / given_.group;
    const char* const source = at(given_.scales, row, column);
    float scale = given_.scales.type == Type::f32
                      ? global_load<float>(source)
                      : decode(given_.scales.type, global_load<u16>(source));
    u32 zero = mask() / 2 + 1;
    if (given_.zeros.matrix.data != nullptr)
      zero = (global_load<u8>(at(given_.zeros, row, column)) ^ sign_bit(given_.zeros)) & mask();
    if (layout_.format == Weights::fp8) scale *= fp8_factor(row, first);
    if (is_whole_row()) global_store(row_scale(row), scale);
    // Rounding to odd keeps the later rounding to 16 bits exact.
    const auto bits = bit_cast<u32>(is_whole_row() ? 1.0F : scale);
    return (bits & ~0xffU) | u32{(bits & 0xff) != 0} << 8 | zero;
  }

  // Kernels read every code as a finite OCP number, so the scale carries the rest.
  GS_DEVICE float fp8_factor(int row, int first) const {
    bool has_nan = false;
    for (int k = first; k < min(first + (1 << layout_.shift), layout_.k); ++k)
      has_nan |= given_.is_fnuz ? value(row, k) == 0x80 : (value(row, k) & 0x7f) == 0x7f;
    return has_nan ? bit_cast<float>(0x7fc00000) : given_.is_fnuz ? 0.5F : 1;
  }

  GS_DEVICE void restore_word(int row, int group) const {
    const auto word = global_load<u32>(word_at(row, group));
    if (is_mx()) {
      for (int i = 0; i < 4 && (4 * group + i) * kMxBlock < layout_.k; ++i)
        global_store<u8>(at(given_.scales, row, 4 * group + i), word >> 8 * i);
      return;
    }
    if (group << layout_.shift >= layout_.k) return;
    const float scale =
        is_whole_row() ? global_load<float>(row_scale(row)) : bit_cast<float>(word & ~0xffU);
    global_store(at(given_.scales, row, group), given_.is_fnuz ? 2 * scale : scale);
    if (given_.zeros.matrix.data != nullptr)
      global_store<u8>(at(given_.zeros, row, group), word - sign_bit(given_.zeros));
  }

  GS_DEVICE void dequantise(const Chunk& chunk, int row, int first) const {
    with_constant<static_cast<int>(Weights::count), 1>(
        static_cast<int>(layout_.format), [&](auto index) {
          constexpr auto kFormat = static_cast<Weights>(decltype(index)::value);
          if (given_.values.type == Type::f16) {
            this->write<Dequantiser<kFormat, Type::f16, true>, Type::f16>(chunk, row, first);
          } else {
            this->write<Dequantiser<kFormat, Type::bf16, PackedBf16>, Type::bf16>(chunk, row,
                                                                                  first);
          }
        });
  }

  template <class Decoder, Type To>
  GS_DEVICE void write(const Chunk& chunk, int row, int first) const {
    const auto scale =
        Decoder::scale(global_load<u32>(word_at(row, first >> layout_.shift)), first);
    GS_ROLLED
    for (int k = first; k < min(first + Decoder::kValues, layout_.k); k += 8) {
      Chunk part = Decoder::part(chunk, (k - first) / 8, scale);
      if (is_whole_row()) {
        const auto factor = global_load<float>(row_scale(row));
        const auto scaled = [&](u32 bits) { return decode(To, static_cast<u16>(bits)) * factor; };
        GS_UNROLL
        for (int i = 0; i < 4; ++i) part[i] = pack_pair<To>(scaled(part[i]), scaled(part[i] >> 16));
      }
      if (given_.has_whole_chunks) {
        global_store(at(given_.values, row, k), part);
        continue;
      }
      GS_UNROLL
      for (int i = 0; i < 8; ++i) {
        if (k + i < layout_.k)
          global_store<u16>(at(given_.values, row, k + i), part[i / 2] >> i % 2 * 16);
      }
    }
  }

  const ArrangeArguments& given_;
  WeightLayout layout_;
  int matrix_;
  char* base_;
};

// A block takes a panel at a time.
template <int Threads, bool PackedBf16>
GS_DEVICE void arrange(const ArrangeArguments& arguments) {
  const u32 panels = arguments.layout.rows() / kPanelRows;
  const int chunks = arguments.layout.row_bytes() / kChunkBytes;
  for (u32 panel = block_id(); panel < arguments.count * panels; panel += block_count()) {
    const Arranger<PackedBf16> arranger(arguments, static_cast<int>(panel / panels));
    const int row = static_cast<int>(panel % panels) * kPanelRows + thread_id() % kPanelRows;
    GS_ROLLED
    for (int index = thread_id() / kPanelRows; index < chunks; index += Threads / kPanelRows)
      arranger.run(row, index);
  }
}

}  // namespace gemmsmith
