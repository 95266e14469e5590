#include "simulator/formats.hpp"

#include <bit>
#include <cmath>

#include "simulator/machine.hpp"

namespace gemmsmith::simulator {
namespace {

// Which bit patterns are not finite numbers.
enum class Specials : u8 { none, ieee, all_ones_nan, negative_zero_nan };

std::vector<float> all_values(int exponent_bits, int mantissa_bits, int bias, Specials specials) {
  const int sign = 1 << (exponent_bits + mantissa_bits);
  const int one = 1 << mantissa_bits;
  std::vector<float> all(size_t{2} * sign);
  for (int bits = 0; bits < sign; ++bits) {
    const int exponent = bits / one;
    const int mantissa = bits % one;
    float value = std::ldexp(static_cast<float>(exponent ? one + mantissa : mantissa),
                             std::max(exponent, 1) - bias - mantissa_bits);
    if (specials == Specials::ieee && exponent == (1 << exponent_bits) - 1) {
      value = mantissa ? NAN : INFINITY;
    }
    if (specials == Specials::all_ones_nan && bits == sign - 1) value = NAN;
    all[bits] = value;
    all[sign + bits] = -value;
  }
  if (specials == Specials::negative_zero_nan) all[sign] = NAN;
  return all;
}

template <int ExponentBits, int MantissaBits, int Bias, Specials Kind>
const float* values() {
  static const std::vector<float> table = all_values(ExponentBits, MantissaBits, Bias, Kind);
  return table.data();
}

const float* int8_values() {
  static const auto table = [] {
    std::array<float, 256> all{};
    for (int value = -128; value < 128; ++value) all[value & 255] = static_cast<float>(value);
    return all;
  }();
  return table.data();
}

const float* f16_values() { return values<5, 10, 15, Specials::ieee>(); }

}  // namespace

Format::Format(std::string_view name, Fp8 encoding) {
  const bool fnuz = encoding == Fp8::fnuz;
  if (name == "f32" || name == "f64") {
    bits_ = name == "f32" ? 32 : 64;
  } else if (name == "tf32" || name == "xf32") {
    bits_ = 32;
    read_bits_ = kTf32Bits;
  } else if (name == "f16" || name == "bf16") {
    bits_ = 16;
    min_normal_ = name == "f16" ? 0x1p-14F : 0x1p-126F;
    values_ = name == "f16" ? f16_values() : values<8, 7, 127, Specials::ieee>();
  } else if (name == "fp8" || name == "e4m3") {
    values_ = fnuz ? values<4, 3, 8, Specials::negative_zero_nan>()
                   : values<4, 3, 7, Specials::all_ones_nan>();
  } else if (name == "bf8" || name == "e5m2") {
    values_ =
        fnuz ? values<5, 2, 16, Specials::negative_zero_nan>() : values<5, 2, 15, Specials::ieee>();
  } else if (name == "fp4") {
    bits_ = 4;
    values_ = values<2, 1, 1, Specials::none>();
  } else if (name == "i8" || name == "iu8" || name == "s8") {
    integer_ = true;
    values_ = int8_values();
  } else {
    fault("unknown element format ", name);
  }
}

float from_f16(u16 bits) { return f16_values()[bits]; }

u16 to_f16(float value) {
  const u32 sign = std::bit_cast<u32>(value) >> 16 & 0x8000;
  const float magnitude = std::fabs(value);
  if (!(magnitude < 65520)) return sign | (std::isnan(value) ? 0x7e00 : 0x7c00);
  // Adding a power of two 13 places up makes the addition itself round to 11 bits.
  const u32 exponent = std::max(std::bit_cast<u32>(magnitude) >> 23, 127U - 14);
  const u32 rounder = (exponent + 13) << 23;
  const u32 units = std::bit_cast<u32>(magnitude + std::bit_cast<float>(rounder)) - rounder;
  return sign | (((exponent - (127 - 14)) << 10) + units);
}

u16 to_bf16(float value) {
  const auto bits = std::bit_cast<u32>(value);
  return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

u8 to_fp8(float value, bool e5m2) {
  const Fp8 encoding = machine->simulation.table->fp8;
  if (std::isnan(value)) return encoding == Fp8::fnuz ? 0x80 : 0x7f;
  const Format format(e5m2 ? "bf8" : "fp8", encoding);
  const auto at = [&](u32 code) { return format.decode(&code, 0); };
  u8 code = 0;
  for (; code < 127 && std::isfinite(at(code + 1)); ++code) {
    const float middle = (at(code) + at(code + 1)) / 2;
    if (std::fabs(value) < middle || (std::fabs(value) == middle && code % 2 == 0)) break;
  }
  return std::signbit(value) && (code > 0 || encoding != Fp8::fnuz) ? code | 0x80 : code;
}

void product(const float* a, const float* b, float* d, int m, int n, int k) {
  using Four = float __attribute__((vector_size(16), aligned(4), may_alias));
  for (i64 i = 0; i < m; i += 4) {
    for (i64 j = 0; j < n; j += 8) {
      Four sums[4][2] = {};
      for (i64 step = 0; step < k; ++step) {
        const auto* columns = reinterpret_cast<const Four*>(b + step * n + j);
#pragma GCC unroll 4
        for (int row = 0; row < 4; ++row) {
          sums[row][0] += a[(i + row) * k + step] * columns[0];
          sums[row][1] += a[(i + row) * k + step] * columns[1];
        }
      }
      for (int row = 0; row < 4; ++row) std::memcpy(d + (i + row) * n + j, sums[row], 32);
    }
  }
}

}  // namespace gemmsmith::simulator
