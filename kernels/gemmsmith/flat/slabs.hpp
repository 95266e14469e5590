// The unit of work of the flat kernels.
#pragma once

#include "gemmsmith/base.hpp"
#include "gemmsmith/flat/arguments.hpp"

namespace gemmsmith {

// Rows of A or B, in some consecutive matrices.
struct Slab {
  int matrix, matrices, row, rows;
};

GS_DEVICE Slab slab_at(const FlatArguments& arguments, u32 index) {
  const u32 group = arguments.slabs.divide(index);
  const int matrix = static_cast<int>(group) * arguments.matrices;
  const int row = static_cast<int>(index - group * arguments.slabs.value) * arguments.rows;
  return {matrix, min(arguments.matrices, arguments.count - matrix), row,
          min(arguments.rows, arguments.m - row)};
}

}  // namespace gemmsmith
