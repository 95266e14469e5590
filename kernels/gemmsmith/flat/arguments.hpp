// What the host passes to a flat kernel. Its unit of work is a slab: several whole matrices of a
// batch, or some rows of one. A slab has all of N and K, so its output is one run of bytes.
#pragma once

#include "gemmsmith/arguments.hpp"

namespace gemmsmith {

// A or B. A line runs along its contiguous axis.
struct FlatInput {
  i64 data;
  i64 first, last;  // the lowest and highest aligned addresses that a load may take
  i64 batch_stride;
  u32 line_stride;
  int inner_matrices;        // those whose loads stay clear of the end
  int slab_bytes;            // from one slab to the next, or 0 if there are gaps
  bool aligned;              // every line starts on 16 bytes
  Reciprocal chunks, lines;  // in LDS: of a line, and of a matrix
  u32 lds, pitch;
  u32 tail[4];  // masks the chunk in which K ends
};

// LDS has the output as it lies in memory, with `skew` bytes between rows to spread them over the
// banks.
struct FlatOutput {
  char* data;
  Reciprocal row_bytes;
  u32 lds, skew;
  float alpha;
};

struct FlatArguments {
  int count, m, n, k;
  int matrices, rows;  // of a whole slab
  Reciprocal slabs;    // of a matrix
  u32 each, extra;     // a block takes this many slabs, and the first `extra` blocks one more
  FlatInput inputs[2];
  u32 tiles;  // the wave tiles of one matrix of a slab
  Reciprocal tiles_across;
  Reciprocal sharers;  // the waves that take a tile in alternate matrices
  FlatOutput d;
};

}  // namespace gemmsmith
