// Turns quantised weights into the activations' type, in registers. A weight is rounded once, from
// (value - zero) * scale, with the scale rounded to that type too.
#pragma once

#include "gemmsmith/epilogue/convert.hpp"

namespace gemmsmith {

// `PackedMath` says that the hardware can subtract and multiply pairs of `To`.
template <Weights Format, Type To, bool PackedMath>
class Dequantiser {
  static constexpr int kBits = bits_of(Format);
  static constexpr bool kIsInteger = Format == Weights::int4 || Format == Weights::int8;
  static constexpr int kMantissaBits = To == Type::f16 ? 10 : 7;
  // bf16 has too few bits for an int8 in its mantissa.
  static constexpr bool kInPairs = PackedMath && (!kIsInteger || kBits < kMantissaBits);
  // Without packed math, MXFP4's eight magnitudes are scaled once, and each weight is looked up.
  static constexpr bool kByTable = !PackedMath && Format == Weights::mxfp4;
  static constexpr u32 kBoth = 0x10001;
  // An integer in the low bits of these numbers adds to them: 1024, 128, and 32768 from bit 8.
  static constexpr u32 kMagic = (To == Type::f16 ? 0x6400 : 0x4300) * kBoth;
  static constexpr u32 kMagicF32 = 0x47000000;
  // A small float's bits, moved into a wider type, stand for its value over this.
  static constexpr float kUnitF16 = Format == Weights::fp8 ? 0x1p8F : 0x1p14F;
  // fp8's scales are often below f16's normal range, so they take the unit in.
  static constexpr bool kFoldsUnit = Format == Weights::fp8 && To == Type::f16;

 public:
  static constexpr int kBytes = 2;  // of a dequantised weight
  static constexpr int kValues = chunk_values(Format);
  static constexpr int kParts = kValues / 8;  // the chunks of `To` that one of weights gives
  using Scale = Vec<u32, kByTable ? 4 : 2>;

  // Of the chunk that begins at `k`.
  GS_DEVICE static Scale scale(u32 word, int k) {
    const float given = scale_of(word, k) * (kFoldsUnit ? kUnitF16 : 1);
    const u32 rounded = pack_pair<To>(given, given);
    if constexpr (kByTable) {
      return table_of(given);
    } else if constexpr (Format == Weights::mxfp4 && To == Type::bf16) {
      const int byte = k / kMxBlock % 4;  // bytes 0 and 2 share the work, as do 1 and 3
      const u32 both = (byte % 2 == 0 ? word << 7 : word >> 1) & 0x7f80 * kBoth;
      return {pair_of_e8m0<To>(both, byte / 2), 0};
    } else if constexpr (kInPairs) {
      return {rounded, select_bytes<0, 5, 0, 5>(word, kMagic)};
    } else {
      const auto factor = bit_cast<float>(rounded & 0xffff0000);
      const auto zero = bit_cast<float>(select_bytes<4, 0, 4, 7>(word, kMagicF32));
      return {bit_cast<u32>(factor), bit_cast<u32>(-zero * factor)};
    }
  }

  // The pair of a word that belongs to `part`.
  GS_DEVICE static u32 pair(u32 word, int part, Scale scale) {
    if constexpr (kByTable) {  // parts 0 and 2 share all but the last step, as do 1 and 3
      const u32 codes = word >> part % 2 * 4;
      const u32 low = look_up_bytes(scale[0], scale[1], codes & 0x07070707);
      const u32 high = masked_or<0x80808080>(part % 2 == 0 ? word << 4 : word,
                                             look_up_bytes(scale[2], scale[3], codes & 0x07070707));
      return part < 2 ? select_bytes<0, 4, 2, 6>(low, high) : select_bytes<1, 5, 3, 7>(low, high);
    } else if constexpr (!kInPairs) {
      return pack_finite_bf16(in_f32(word, part, scale));
    } else if constexpr (kIsInteger) {
      const u32 values = masked_or<((1U << kBits) - 1) * kBoth>(word >> kBits * part, kMagic);
      return multiply_pairs<To>(subtract_pairs<To>(values, scale[1]), scale[0]);
    } else {
      constexpr u32 kUnit = To == Type::f16 ? 0x7400 : Format == Weights::fp8 ? 0x7b80 : 0x7e80;
      const u32 values = widened<kMantissaBits>(word, part);
      return multiply_pairs<To>(kFoldsUnit ? values : multiply_pairs<To>(values, kUnit * kBoth),
                                scale[0]);
    }
  }

  // Eight consecutive weights.
  GS_DEVICE static Chunk part(const Chunk& chunk, int index, Scale scale) {
    return {pair(chunk[0], index, scale), pair(chunk[1], index, scale),
            pair(chunk[2], index, scale), pair(chunk[3], index, scale)};
  }

 private:
  GS_DEVICE static float scale_of(u32 word, int k) {
    if constexpr (Format != Weights::mxfp4) return bit_cast<float>(word & ~0xffU);
    // E8M0's 0 is an f32 subnormal, and its 255 is NaN where f32's exponent means infinity.
    const auto exponent = static_cast<int>(word >> k / kMxBlock % 4 * 8 & 0xff);
    const auto power = bit_cast<float>(max(exponent << 23, 1 << 22));
    return multiply_add(power, 0, power);
  }

  // The low bytes of the magnitudes in bf16, and then the high ones. Two bits need no rounding.
  // Sums spare a packed multiplication's pair of scalar constants, which AMD's compiler and
  // emulator read differently.
  GS_DEVICE static Scale table_of(float scale) {
    const auto bytes = [](float first, float second) {
      return select_bytes<2, 6, 3, 7>(bit_cast<u32>(first), bit_cast<u32>(second));
    };
    const float half = scale / 2;
    const float two = scale + scale;
    const float three = two + scale;
    const u32 a = bytes(multiply_add(scale, -1, scale), half);
    const u32 b = bytes(scale, scale + half);
    const u32 c = bytes(two, three);
    const u32 d = bytes(two + two, three + three);
    return {select_bytes<0, 1, 4, 5>(a, b), select_bytes<0, 1, 4, 5>(c, d),
            select_bytes<2, 3, 6, 7>(a, b), select_bytes<2, 3, 6, 7>(c, d)};
  }

  // Moves the sign, and the other bits, of two small floats to those of a 16-bit type.
  template <int MantissaBits>
  GS_DEVICE static u32 widened(u32 word, int part) {
    if constexpr (kBits == 4 && MantissaBits == 7) {  // a multiplication makes both copies
      const int at = part % 2 * 4;
      return ((word >> part / 2 * 8 & 0xf * kBoth << at) * (0x1040 >> at)) & 0x81c0 * kBoth;
    }
    constexpr int kShift = 16 - kBits + (Format == Weights::fp8 ? 3 : 1) - MantissaBits;
    constexpr u32 kMagnitude = (0x7fffU >> (16 - kBits) << (16 - kBits) >> kShift) * kBoth;
    const u32 top = word << (16 - kBits - kBits * part);
    return masked_or<0x8000 * kBoth>(top, top >> kShift & kMagnitude);
  }

  // Exact, since a value and a scale have at most 8 bits each.
  GS_DEVICE static Vec<float, 2> in_f32(u32 word, int part, Scale scale) {
    const auto factor = bit_cast<float>(scale[0]);
    if constexpr (kIsInteger) {
      const u32 bytes = kBits == 8 ? word : word >> part % 2 * 4 & 0x0f0f0f0f;
      const bool is_odd = part * kBits / 8 == 1;
      const auto low = bit_cast<float>(is_odd ? select_bytes<4, 1, 4, 7>(bytes, kMagicF32)
                                              : select_bytes<4, 0, 4, 7>(bytes, kMagicF32));
      const auto high = bit_cast<float>(is_odd ? select_bytes<4, 3, 4, 7>(bytes, kMagicF32)
                                               : select_bytes<4, 2, 4, 7>(bytes, kMagicF32));
      return multiply_add(Vec<float, 2>{low, high}, factor, bit_cast<float>(scale[1]));
    } else {
      const u32 values = widened<10>(word, part);
      const auto value = [](u32 bits) { return from_f16(static_cast<u16>(bits)) * kUnitF16; };
      return multiply_add(Vec<float, 2>{value(values), value(values >> 16)}, factor, -0.0F);
    }
  }
};

// MXFP4 under fp8 activations. E4M3 holds every value, and the matrix instruction applies the
// scales.
struct Fp4ToFp8 {
  static constexpr int kBytes = 1, kValues = 32, kParts = 2;

  GS_DEVICE static int scale(u32 /*word*/, int /*k*/) { return 0; }

  GS_DEVICE static Chunk part(const Chunk& chunk, int index, int /*scale*/) {
    Chunk values;
    GS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const u32 low = chunk[i % 2 * 2];
      const u32 high = chunk[i % 2 * 2 + 1];
      const u32 codes = (index == 0 ? select_bytes<0, 2, 4, 6>(low, high)
                                    : select_bytes<1, 3, 5, 7>(low, high)) >>
                        i / 2 * 4;
      values[i] = masked_or<0x80808080>(codes << 4,
                                        look_up_bytes(0x3c383000, 0x4c484440, codes & 0x07070707));
    }
    return values;
  }
};

}  // namespace gemmsmith
