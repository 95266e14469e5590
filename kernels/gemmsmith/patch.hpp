// The elements of a tile that one lane finishes together, and how they are read and written.
#pragma once

#include "gemmsmith/convert.hpp"

namespace gemmsmith {

// `Rows` rows that are `step` apart, each with `Runs` runs of N columns that are `Gap` apart. The
// first run of the first row lies inside the tile.
template <int Rows, int N, int Runs = 1, int Gap = 0>
struct Patch {
  static constexpr int kRows = Rows, kColumns = Runs * N;
  template <class Real>
  using Values = Real[Rows][kColumns];

  int row, column, step, row_end, column_end;

  GS_DEVICE bool has(int i) const { return row + i * step < row_end; }
  // An absent row reads the first one again.
  GS_DEVICE char* in(const Matrix& matrix, int i) const {
    return address(matrix, row, column) + (has(i) ? i * step * matrix.row_stride : 0);
  }

  // Calls `use` with a function of (row, column) that gives the matrix's elements. Only what
  // differs is loaded.
  template <class Real, class Use>
  GS_DEVICE void read(Type type, const Matrix& matrix, const Use& use) const {
    if (kColumns > 1 && matrix.column_stride == 0) {
      Real values[Rows][1];
      load<1>(type, matrix, values);
      use([&](int i, int /*j*/) { return values[i][0]; });
    } else if (Runs > 1 && matrix.row_stride == 0) {
      Real values[1][kColumns];
      load<N>(type, matrix, values);
      use([&](int /*i*/, int j) { return values[0][j]; });
    } else {
      Values<Real> values;
      load<N>(type, matrix, values);
      use([&](int i, int j) { return values[i][j]; });
    }
  }

  // `Real` is double exactly where int32 can occur.
  template <class Real>
  GS_DEVICE void write(Type type, const Matrix& matrix, const Values<Real>& values) const {
    static_assert(Runs == 1);
    with_type<sizeof(Real) == 8>(type, [&](auto constant) {
      GS_UNROLL
      for (int i = 0; i < Rows; ++i) {
        if (has(i)) global_store(in(matrix, i), encode<decltype(constant)::value, N>(values[i]));
      }
    });
  }

 private:
  template <int Run, class Real, int R, int C>
  GS_DEVICE void load(Type type, const Matrix& matrix, Real (&values)[R][C]) const {
    if (size_of(type) == 2) {
      Vec<u16, Run> bits[R][C / Run];
      load_bits(matrix, bits);
      const auto at = [&](int i, int j) { return bits[i][j / Run][j % Run]; };
      if (type == Type::f16) {
        assign(values, [&](int i, int j) { return from_f16(at(i, j)); });
      } else {
        assign(values, [&](int i, int j) { return bit_cast<float>(u32{at(i, j)} << 16); });
      }
    } else {
      Vec<int, Run> bits[R][C / Run];
      load_bits(matrix, bits);
      assign(values, [&](int i, int j) {
        const int word = bits[i][j / Run][j % Run];
        const bool integer = sizeof(Real) == 8 && type == Type::i32;
        return integer ? static_cast<Real>(word) : static_cast<Real>(bit_cast<float>(word));
      });
    }
  }

  template <class Bits, int R, int Count>
  GS_DEVICE void load_bits(const Matrix& matrix, Bits (&bits)[R][Count]) const {
    assign(bits, [&](int i, int run) {
      if (run > 0 && column + run * Gap >= column_end) return Bits{};
      return global_load<Bits>(in(matrix, i) + run * Gap * (sizeof(Bits) / N));
    });
  }
};

}  // namespace gemmsmith
