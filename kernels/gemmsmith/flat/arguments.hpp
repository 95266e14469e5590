// What the host passes to a flat kernel. Its unit of work is a slab: several whole matrices of a
// batch, or some rows of one. A slab has all of N and K, so its output is one run of bytes.
#pragma once

#include "gemmsmith/arguments.hpp"

namespace gemmsmith {

// An unaligned chunk is loaded in a window of this size, which starts on a multiple of the step.
constexpr int kWindowBytes = 24, kWindowStep = 8;

// A or B. A line runs along its contiguous axis.
struct FlatInput {
  const char* data;
  const char *first, *last;  // the lowest and highest addresses at which a window may start
  i64 batch_stride;
  u32 line_stride;
  u32 gap;                   // what a matrix adds to the stride of its last line, modulo 2^32
  u32 prefetched;            // the bytes of a line if a slab is prefetched as one run, and else 0
  bool aligned;              // every line is whole, aligned chunks
  Reciprocal chunks, lines;  // in LDS: of a line, and of a matrix
  u32 step;                  // the lines that a block's threads cover at once
  u32 lds, pitch;
  u32 tail[4];  // masks the chunk in which K ends
};

// LDS has the output as it lies in memory, with `skew` bytes between rows to spread them over the
// banks. That is a chunk, or 0.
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
  u32 all_slabs;
  FlatInput inputs[2];
  u32 tiles;  // the wave tiles of one matrix of a slab
  Reciprocal tiles_across;
  Reciprocal sharers;  // the waves that take a tile in alternate matrices
  FlatOutput d;
};

}  // namespace gemmsmith
