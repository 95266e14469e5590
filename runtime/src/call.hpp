// A checked call, in the form that kernels take: byte strides, and a row-major D where possible.
#pragma once

#include <span>
#include <vector>

#include "footprint.hpp"
#include "gemmsmith/gemmsmith.h"
#include "table.hpp"

namespace gemmsmith {

constexpr i64 divide_up(i64 a, i64 b) { return (a + b - 1) / b; }
constexpr i64 round_up(i64 a, i64 b) { return divide_up(a, b) * b; }

constexpr int size_of(Element element) {
  return element >= Element::i8 ? 1 : element >= Element::f32 ? 4 : 2;
}
constexpr int size_of(Type type) { return size_of(static_cast<Element>(type)); }
const char* name_of(Element element);

// What wide loads can make of A or B, in every problem of the call. Indexed by "K is contiguous".
struct InputTraits {
  bool aligned[2] = {true, true};
  bool whole_chunks[2] = {true, true};  // the contiguous extent is a multiple of 16 bytes
  i64 widest_stride = 0;
};

enum class Axis : u8 { rows, columns, batch };

class Call {
 public:
  // Throws if the call is invalid, or has a type that the table's architecture lacks.
  Call(const gemmsmith_call& call, const Table& table);

  std::span<const Problem> problems() const {
    return grouping == Grouping::list ? std::span(list_) : std::span(&single_, 1);
  }
  // How many times an operand of one problem repeats at its batch stride.
  int batch() const { return grouping == Grouping::list ? 1 : groups; }
  int extent(Axis axis) const;
  // A range of a plain or batched call's outputs. `begin` must keep rows 16-byte aligned.
  Call part(Axis axis, int begin, int end) const;
  Footprint footprint(const Problem& problem, Operand operand) const;

  Grouping grouping;
  int groups;
  const int* offsets;
  Element elements[2] = {};
  InputTraits inputs[2];
  Epilogue epilogue{};  // `plain` still lacks the test of the kernel's output type
  bool writes = false;  // some problem has an output
  bool multiplies = false;

  int split_k;
  bool atomic;
  int max_compute_units;
  const char* kernel;

 private:
  Problem convert(const gemmsmith_problem& problem, const gemmsmith_problem& first) const;
  void check_overlaps(const Problem& problem) const;
  void survey(const Problem& problem);
  int element_bytes(Operand operand) const;

  Problem single_{};
  std::vector<Problem> list_;
};

}  // namespace gemmsmith
