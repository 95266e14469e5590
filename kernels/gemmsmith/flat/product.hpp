// Multiplies one wave tile of a slab, from LDS.
#pragma once

#include "gemmsmith/flat/slabs.hpp"
#include "gemmsmith/mma/fragment.hpp"

namespace gemmsmith {

// A wave tile's corner within its slab.
struct Corner {
  int matrix, row, column;
};

// Reads the fragments of A or B, which have `Height` rows each. LDS holds no padding: a row past
// the edge repeats the last, and what lies past K is read from a chunk of zeros.
template <class Mma, class Lanes, class Element, bool KMajor, int Height, int Count>
class SlabReader {
  static constexpr int kSize = sizeof(Element), kVector = kChunkBytes / kSize;
  static constexpr int kReads = Fragment<Lanes>::kReads;
  static constexpr bool kTransposes = !KMajor && requires { Mma::load_transposed(0U); };

 public:
  static constexpr int kParts = Fragment<Lanes>::kParts;
  static constexpr int kStep = kReads * Mma::kLaneGroups * kVector;  // the depth of a fragment

  // The zeros are the first chunk of `lds`.
  GS_DEVICE SlabReader(const FlatInput& input, u32 lds, int matrix, int first, int rows)
      : zeros_(lds),
        k_stride_(KMajor ? kSize : input.pitch),
        own_k_(Lanes::Group::of(lane_id()) * kVector + (kTransposes ? lane_id() % kVector : 0)) {
    const u32 start = lds + input.lds + matrix * input.lines.value * input.pitch;
    GS_UNROLL
    for (int i = 0; i < Count; ++i) {
      const int row = min(first + i * Height + Lanes::Row::of(lane_id()), rows - 1);
      starts_[i] = start + own_k_ * k_stride_ +
                   (KMajor ? row * input.pitch : (kTransposes ? row & -kVector : row) * kSize);
    }
  }

  // `depth` matters only to the last step, which is a `Tail`.
  template <bool Tail>
  GS_DEVICE void read(Fragment<Lanes> (&fragments)[Count], int k, int depth) const {
    GS_UNROLL
    for (int i = 0; i < Count; ++i) {
      Chunk chunks[kReads];
      GS_UNROLL
      for (int read = 0; read < kReads; ++read) {
        const auto at = [&](int element) {
          const int step = k + read * Mma::kLaneGroups * kVector + element;
          return !Tail || own_k_ < depth - step ? starts_[i] + step * k_stride_ : zeros_;
        };
        if constexpr (KMajor) {
          chunks[read] = Mma::load(at(0));
        } else if constexpr (kTransposes) {
          chunks[read] = Mma::load_transposed(at(0));
        } else {
          Vec<Element, kVector> elements;
          GS_UNROLL
          for (int j = 0; j < kVector; ++j) elements[j] = lds_load<Element>(at(j));
          chunks[read] = bit_cast<Chunk>(elements);
        }
      }
      fragments[i] = bit_cast<Fragment<Lanes>>(chunks);
    }
  }

 private:
  u32 zeros_, k_stride_;
  int own_k_;
  u32 starts_[Count];
};

template <class Mma, class Element, bool KMajorA, bool KMajorB, int Rows, int Columns>
GS_DEVICE void multiply_tile(typename Mma::Accumulators (&acc)[Rows][Columns],
                             const FlatArguments& arguments, u32 lds, const Slab& slab,
                             const Corner& corner) {
  using A = SlabReader<Mma, typename Mma::A, Element, KMajorA, Mma::kM, Rows>;
  using B = SlabReader<Mma, typename Mma::B, Element, KMajorB, Mma::kN, Columns>;
  const A a(arguments.inputs[kA], lds, corner.matrix, corner.row, slab.rows);
  const B b(arguments.inputs[kB], lds, corner.matrix, corner.column, arguments.n);
  const int depth = arguments.k;
  const auto step = [&](auto tail, int k) {
    Fragment<typename Mma::A> rows[Rows];
    Fragment<typename Mma::B> columns[Columns];
    a.template read<decltype(tail)::value>(rows, k, depth);
    b.template read<decltype(tail)::value>(columns, k, depth);
    GS_UNROLL
    for (int n = 0; n < A::kParts * Rows * Columns; ++n) {
      const int part = n / (Rows * Columns), i = n / Columns % Rows, j = n % Columns;
      Mma::multiply(rows[i].parts[part], columns[j].parts[part], acc[i][j]);
    }
  };
  const int whole = (depth - 1) & -A::kStep;
  step(Constant<true>{}, whole);  // first, since it can start from constant zeros
  GS_ROLLED
  for (int k = 0; k < whole; k += A::kStep) step(Constant<false>{}, k);
}

}  // namespace gemmsmith
