// Points a K-major loader at rows that are given by index, so that A needs no gathered copy.
#pragma once

#include "gemmsmith/scheduler.hpp"

namespace gemmsmith {

// `a` has been set up for the tile's own rows of `matrix`. All of that lies within 2 GiB.
template <class Loader>
GS_DEVICE void gather_rows(Loader& a, const RowIndices& gather, const Matrix& matrix,
                           const Work& work) {
  if (gather.indices == nullptr) return;
  a.move_rows(address(matrix, 0, work.k), work.rows, [&](u32 row) {
    const u32 source = gather.divisor.divide(global_load<u32>(gather.indices + work.row + row));
    return (source - row) * static_cast<u32>(matrix.row_stride);
  });
}

}  // namespace gemmsmith
