// A checked call, in the form that kernels take: byte strides, and a row-major D where possible.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "api/footprint.hpp"
#include "api/signature.hpp"
#include "library/library.hpp"

namespace gemmsmith {

class Call : public Signature {
 public:
  // Throws if the call is invalid, or has a type that the table's architecture lacks. Each
  // `index_divisor` consecutive values of an index name the same row of A.
  Call(const gemmsmith_call& call, const Library& library, int device_units, int index_divisor = 1);

  std::span<const Problem> problems() const {
    return grouping == Grouping::list ? std::span(list_) : std::span(&single_, 1);
  }
  Footprint footprint(const Problem& problem, Operand operand) const;

  const int* offsets;
  RowIndices gather{};
  RowGroups row_groups{};  // a router may give the same groups in this form too
  double alpha, beta;
  bool writes = false;  // some problem has an output
  bool is_transposed = false;

 private:
  void read_epilogue(const gemmsmith_call& call, const Library& library);
  void read_rows(const gemmsmith_call& call, int divisor);
  void read_precision(gemmsmith_precision precision);
  void read_kernel(std::string_view name, const Library& library);
  Problem convert(const gemmsmith_problem& given, const Table& table);
  template <class Field>
  void take(Operand operand, const Field& field, Problem& problem, const Table& table);
  void note_scaling(Scaling given);
  void note_weights(const gemmsmith_matrix& b, const Table& table);
  void take_weights(const gemmsmith_problem& given, Problem& problem);
  void note_type(Operand operand, gemmsmith_dtype dtype, const Table& table);
  void fold_batch();
  void transpose(std::span<Problem> problems);
  std::pair<i64, i64> extents(const Problem& problem, Operand operand) const;
  bool is_in_place(const Problem& problem, Operand operand) const;
  void check_overlaps(const Problem& problem) const;
  void survey(const Problem& problem);

  i64 source_rows_ = 0;  // of a gathered A
  Problem single_{};
  std::vector<Problem> list_;
};

}  // namespace gemmsmith
