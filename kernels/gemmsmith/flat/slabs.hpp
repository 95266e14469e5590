// The scheduler of the flat kernels.
#pragma once

#include "gemmsmith/base.hpp"
#include "gemmsmith/flat/arguments.hpp"

namespace gemmsmith {

// Rows of A or B, in some consecutive matrices.
struct Slab {
  int matrix, matrices, row, rows;
};

// A block takes consecutive slabs, so that those of one matrix find its B in LDS.
class SlabScheduler {
 public:
  GS_DEVICE explicit SlabScheduler(const FlatArguments& arguments)
      : arguments_(arguments), next_(first_of(block_id())), end_(first_of(block_id() + 1)) {}

  GS_DEVICE bool next(Slab& slab) {
    if (is_done()) return false;
    const u32 group = arguments_.slabs.divide(next_);
    const int matrix = static_cast<int>(group) * arguments_.matrices;
    const int row = static_cast<int>(next_++ - group * arguments_.slabs.value) * arguments_.rows;
    slab = {matrix, min(arguments_.matrices, arguments_.count - matrix), row,
            min(arguments_.rows, arguments_.m - row)};
    return true;
  }

  GS_DEVICE bool is_done() const { return next_ == end_; }

 private:
  GS_DEVICE u32 first_of(u32 block) const {
    return block * arguments_.each + (block < arguments_.extra ? block : arguments_.extra);
  }

  const FlatArguments& arguments_;
  u32 next_, end_;
};

}  // namespace gemmsmith
