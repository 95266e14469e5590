// Rows of A that are given by index.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

GS_DEVICE u32 source_row(const RowIndices& gather, u32 row) {
  return gather.divisor.divide(clamp(global_load<int>(gather.indices + row), 0, gather.last));
}

// Points a K-major loader at them, so that A needs no gathered copy. `a` has been set up for the
// tile's own rows of `matrix`. All of that lies within 2 GiB.
template <class Loader>
GS_DEVICE void gather_rows(Loader& a, const RowIndices& gather, const Matrix& matrix,
                           const Work& work) {
  if (gather.indices == nullptr) return;
  a.move_rows(address(matrix, 0, work.k), work.rows, [&](u32 row) {
    return (source_row(gather, work.row + row) - row) * static_cast<u32>(matrix.row_stride);
  });
}

}  // namespace gemmsmith
