// A checked call, in the form that kernels take: byte strides, and a row-major D where possible.
#pragma once

#include <array>
#include <span>
#include <utility>
#include <vector>

#include "api/footprint.hpp"
#include "api/operands.hpp"
#include "gemmsmith/gemmsmith.h"
#include "library/library.hpp"

namespace gemmsmith {

// Whether A or B suits vector loads in every problem of the call. The arrays are indexed by "K is
// contiguous".
struct InputTraits {
  bool aligned[2] = {true, true};
  bool whole_chunks[2] = {true, true};  // the contiguous extent is a multiple of 16 bytes
  i64 widest_stride = 0;
  i64 batch_stride = 0;
};

// Every operand that the caller supplies.
constexpr auto kGivenOperands = [] {
  std::array<Operand, kPartial> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<Operand>(i);
  return all;
}();

enum class Axis : u8 { rows, columns, batch };

class Call {
 public:
  // Throws if the call is invalid, or has a type that the table's architecture lacks.
  Call(const gemmsmith_call& call, const Library& library);

  std::span<const Problem> problems() const {
    return grouping == Grouping::list ? std::span(list_) : std::span(&single_, 1);
  }
  // How many times an operand of one problem repeats at its batch stride.
  int batch() const { return grouping == Grouping::list ? 1 : groups; }
  int extent(Axis axis) const;
  // A range of a plain or batched call's outputs. `begin` must keep rows 16-byte aligned.
  Call part(Axis axis, int begin, int end) const;
  Footprint footprint(const Problem& problem, Operand operand) const;
  int gated_parts() const { return custom ? custom->gated_parts : 1; }
  Element accumulator() const {
    return elements[kA] == Element::i8 && scaling == Scaling::none ? Element::i32 : Element::f32;
  }
  Type output() const { return epilogue.types[kD]; }

  Grouping grouping;
  int groups;
  const int* offsets;
  Element elements[2] = {};
  InputTraits inputs[2];
  Epilogue epilogue{};  // `plain` still lacks the test of the kernel's output type
  const CustomEpilogue* custom = nullptr;
  Scaling scaling = Scaling::none;
  int block_shifts[2] = {};
  int half_alignment = kScaleBlock;  // the largest power of two up to 128 that divides each n / 2
  bool writes = false;               // some problem has an output
  bool multiplies = false;
  bool adjacent_scales = true;  // the MX scales of each row are contiguous

  int split_k;
  bool atomic;
  int max_compute_units;
  std::string_view kernel;  // empty unless the caller has chosen one
  int width = 0;            // 0 unless the caller has chosen one

 private:
  void read_epilogue(const gemmsmith_call& call, const Library& library);
  Problem convert(const gemmsmith_problem& given, const gemmsmith_problem& first,
                  const Table& table);
  void note_scaling(Scaling given);
  void note_type(Operand operand, gemmsmith_dtype dtype, const Table& table);
  std::pair<i64, i64> extents(const Problem& problem, Operand operand) const;
  bool is_in_place(const Problem& problem, Operand operand) const;
  void check_overlaps(const Problem& problem) const;
  void survey(const Problem& problem);
  int element_bytes(Operand operand) const;

  Problem single_{};
  std::vector<Problem> list_;
};

}  // namespace gemmsmith
