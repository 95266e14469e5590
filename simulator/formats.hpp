// The element formats of matrix instructions, and their product.
#pragma once

#include <cmath>
#include <cstring>
#include <string_view>

#include "library/table.hpp"

namespace gemmsmith::simulator {

constexpr u32 kTf32Bits = 0xffffe000;  // of an f32

class Format {
 public:
  // Takes AMD's and PTX's names; "fp8" and "bf8" mean the architecture's own encoding.
  Format(std::string_view name, Fp8 encoding);

  int bytes() const { return bits_ / 8; }
  int bits() const { return bits_; }
  bool is_integer() const { return integer_; }

  // A float exactly holds every input but f64, and also the sum of one instruction's int8 products.
  float decode(const void* elements, int index) const {
    const char* source =
        static_cast<const char*>(elements) + u64{static_cast<u32>(index)} * bits_ / 8;
    if (bits_ == 8) return values_[static_cast<u8>(*source)];
    if (bits_ == 16) return values_[read<u16>(source)];
    if (bits_ == 4) return values_[*source >> index % 2 * 4 & 15];
    const u32 bits = read<u32>(source) & read_bits_;
    return read<float>(reinterpret_cast<const char*>(&bits));
  }

  bool is_subnormal(float value) const { return std::fabs(value) < min_normal_; }

  // Adds a product to one element of an accumulator.
  void accumulate(void* sums, int index, float product) const {
    if (integer_) {
      static_cast<u32*>(sums)[index] += static_cast<u32>(static_cast<int>(product));
    } else {
      static_cast<float*>(sums)[index] += product;
    }
  }

 private:
  template <class T>
  static T read(const char* source) {
    T value;
    std::memcpy(&value, source, sizeof value);
    return value;
  }

  int bits_ = 8;
  u32 read_bits_ = ~0U;  // of a 32-bit format
  bool integer_ = false;
  float min_normal_ = 0;           // of a 16-bit format
  const float* values_ = nullptr;  // by bit pattern
};

// d[m][n] = a[m][k] * b[k][n], where m is a multiple of 4 and n of 8.
void product(const float* a, const float* b, float* d, int m, int n, int k);

}  // namespace gemmsmith::simulator
