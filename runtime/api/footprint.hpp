// The bytes that an operand occupies, and whether two operands share any.
#pragma once

#include "gemmsmith/arguments.hpp"

namespace gemmsmith {

// Runs of `run` contiguous bytes, repeated along two axes.
struct Footprint {
  struct Axis {
    i64 count, stride;
  };

  Footprint(const Matrix& matrix, i64 rows, i64 columns, i64 batch, int element_bytes);

  bool empty() const { return run == 0; }
  bool overlaps_itself() const;
  bool overlaps(const Footprint& other) const;

  const char* begin;
  const char* end;
  i64 run = 0;
  Axis inner{}, outer{};
};

class Call;

// Throws if one problem of a list writes a byte that another reads or writes.
void check_overlaps_between_problems(const Call& call);

}  // namespace gemmsmith
