// The elements of a tile that one lane takes through the epilogue together, and their loads and
// stores.
#pragma once

#include "gemmsmith/epilogue/convert.hpp"

namespace gemmsmith {

// The arithmetic of an epilogue, and of the `Factor` that is all that a plain call applies. That of
// int32 accumulators is in double, which holds them exactly, and only it can read and write int32.
// That of f64 reads and writes nothing else.
template <class Accumulator>
struct Precision {
  using Real = float;
  using Factor = float;
  static constexpr bool kHasIntegers = false, kIsDouble = false;
};
template <>
struct Precision<int> : Precision<float> {
  using Real = double;
  static constexpr bool kHasIntegers = true;
};
template <>
struct Precision<double> : Precision<float> {
  using Real = double;
  using Factor = double;
  static constexpr bool kIsDouble = true;
};

// `Rows` rows that are `step` apart, each with `Runs` runs of N columns that are `Gap` apart. The
// first run of the first row lies inside the tile. Loads may hold `BatchBytes` of registers.
template <class Accumulator, int Rows, int N, int Runs = 1, int Gap = 0, int BatchBytes = 64>
struct Patch {
  static constexpr int kRows = Rows, kColumns = Runs * N;
  static constexpr bool kHasIntegers = Precision<Accumulator>::kHasIntegers;
  using Real = typename Precision<Accumulator>::Real;

  int row, column, step, row_end, column_end;

  GS_DEVICE bool has(int i) const { return row + i * step < row_end; }
  // A row past the edge maps to the first row, so that loads need no mask.
  GS_DEVICE char* in(const Matrix& matrix, int i) const {
    return address(matrix, row, column) + (has(i) ? i * step * matrix.row_stride : 0);
  }

  // These call `use` with the row, column and value of each element. They take a matrix with one
  // value per row, one with one value per column, and a general one.
  template <class Use>
  GS_DEVICE void read_rows(Type type, const Matrix& matrix, const Use& use) const {
    Real values[Rows];
    load<Rows, 1, 1>(type, matrix, [&](int i, int /*j*/, Real value) { values[i] = value; });
    GS_UNROLL
    for (int n = 0; n < Rows * kColumns; ++n) use(n % Rows, n / Rows, values[n % Rows]);
  }
  template <class Use>
  GS_DEVICE void read_columns(Type type, const Matrix& matrix, const Use& use) const {
    load<1, Runs, N>(type, matrix, [&](int /*i*/, int j, Real value) {
      GS_UNROLL
      for (int i = 0; i < Rows; ++i) use(i, j, value);
    });
  }
  template <class Use>
  GS_DEVICE void read_all(Type type, const Matrix& matrix, const Use& use) const {
    load<Rows, Runs, N>(type, matrix, use);
  }

  // Splits the patch into f32 sub-patches of `Count` runs. Calls `visit` with the first column
  // index and the sub-patch, for each that begins inside the tile.
  template <int Count, class Visit>
  GS_DEVICE void for_each_stretch(const Visit& visit) const {
    GS_UNROLL
    for (int run = 0; run < Runs; run += Count) {
      if (run > 0 && column + run * Gap >= column_end) break;
      visit(run * N, Patch<float, Rows, N, min(Count, Runs), Gap>{row, column + run * Gap, step,
                                                                  row_end, column_end});
    }
  }

  GS_DEVICE void write(Type type, const Matrix& matrix,
                       const Real (&values)[Rows][kColumns]) const {
    static_assert(Runs == 1);
    const auto store = [&](auto constant) {
      GS_UNROLL
      for (int i = 0; i < Rows; ++i) {
        if (has(i)) global_store(in(matrix, i), encode<decltype(constant)::value, N>(values[i]));
      }
    };
    if constexpr (Precision<Accumulator>::kIsDouble) {
      store(Constant<Type::f64>{});
    } else {
      with_type<kHasIntegers>(type, store);
    }
  }

 private:
  template <int R, int Count, int Run, class Use>
  GS_DEVICE void load(Type type, const Matrix& matrix, const Use& use) const {
    if constexpr (Precision<Accumulator>::kIsDouble) {
      load_as<double, R, Count, Run>(matrix, use, [](double value) { return value; });
    } else if (type == Type::f16) {
      load_as<u16, R, Count, Run>(matrix, use, [](u16 bits) { return decode(Type::f16, bits); });
    } else if (type == Type::bf16) {
      load_as<u16, R, Count, Run>(matrix, use, [](u16 bits) { return decode(Type::bf16, bits); });
    } else {
      load_as<int, R, Count, Run>(matrix, use, [&](int word) {
        const bool integer = kHasIntegers && type == Type::i32;
        return integer ? static_cast<Real>(word) : static_cast<Real>(bit_cast<float>(word));
      });
    }
  }

  // Loads are issued in batches, so that their latencies overlap.
  template <class Bits, int R, int Count, int Run, class Use, class Convert>
  GS_DEVICE void load_as(const Matrix& matrix, const Use& use, const Convert& convert) const {
    constexpr int kBatch = clamp(BatchBytes / (R * Run * sizeof(Bits)), 1, Count);
    GS_UNROLL
    for (int first = 0; first < Count; first += kBatch) {
      if (first > 0 && first * Gap >= column_end - column) break;
      Vec<Bits, Run> bits[R][kBatch];
      assign(bits, [&](int i, int run) {
        const int offset = (first + run) * Gap;
        if (first + run >= Count || (run > 0 && offset >= column_end - column))
          return Vec<Bits, Run>{};
        return global_load<Vec<Bits, Run>>(in(matrix, i) + offset * sizeof(Bits));
      });
      GS_UNROLL
      for (int n = 0; n < R * kBatch * Run; ++n) {
        const int j = n / R;
        if (first * Run + j < Count * Run)
          use(n % R, first * Run + j, convert(bits[n % R][j / Run][j % Run]));
      }
    }
  }
};

}  // namespace gemmsmith
