// What the host passes to a kernel. Both sides include this file, so it needs no standard header.
#pragma once

#include "gemmsmith/pieces/layout.hpp"
#include "gemmsmith/tile_grid.hpp"
#include "gemmsmith/weights/layout.hpp"

namespace gemmsmith {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

enum class Activation : int { none, relu, gelu, silu, gelu_tanh = 5 };
enum class MemoryOp : int { store, partial, atomic };
enum class Grouping : int { batch, list, ragged_m, ragged_k, masked };

// Strides are in bytes; zero broadcasts. An absent matrix is all zeros.
struct Matrix {
  char* data;
  i64 row_stride;
  i64 column_stride;
  i64 batch_stride;
};

constexpr int kMaxInputs = 4;     // of a custom epilogue
constexpr int kScaleBlock = 128;  // the elements of K that share an f32 block scale
constexpr int kMxBlock = 32;      // the values that share an E8M0 scale

struct Problem {
  int m, n, k;
  Matrix operands[kOperands];
};

struct Epilogue {
  Type types[kOperands];
  u32 present;  // a bit for each operand that some problem has
  Activation activation;
  bool plain;    // D is the accumulator times a scalar, in the kernel's own output type
  bool aligned;  // every row of every operand is contiguous and 16-byte aligned, or a broadcast
};

// What the host has worked out for the tile scheduler of a batch.
struct BatchTiles {
  u32 count;  // with all batches and splits, and the runs of `Sharing`
  u32 whole;  // those before the runs
  u32 is_one_row;
  u32 split_depth;
  Reciprocal in_matrix;
  TileGrid<Reciprocal> grid;
};

constexpr int kMaxShares = 4096;  // of one tile

// The tiles that blocks share within one launch. Their K tiles, laid end to end, are cut into runs
// of one length. For split-K each tile is padded to whole runs; in stream-K a run may span two.
struct Sharing {
  u32 tiles;
  Reciprocal depth, run;  // in K tiles
  u64 tag;                // random, but for the low bits, which count arrivals
  u64* counters;
  char* slots;
};

// Row r of the product takes row indices[r] / divisor of A, as an expert's row takes its token.
struct RowIndices {
  const int* indices;  // null if A has the rows themselves
  Reciprocal divisor;
  int last;  // an index is clamped to this, and to 0
};

// Ragged groups, listed with an entry for each row: where its group ends, and which group that is.
// With fewer rows than groups, a scheduler has less of this to search than of the offsets.
struct RowGroups {
  int *ends, *ids;
};

// What a kernel needs first comes first, since each cache line of arguments is a miss.
struct Arguments {
  int xcds;  // consecutive blocks go round-robin to this many XCDs, each with its L2
  BatchTiles tiles;
  Problem problem;
  union {
    const Problem* list;   // replaces `problem` in a list
    const int* group_ids;  // with ragged rows, if not null: the matrix of B that each group takes
  };
  const int* offsets;  // the group ends of a ragged problem
  Grouping grouping;
  int groups;
  int splits;        // blocks that share the K range of one tile
  int partials;      // slices of the workspace that the reduction adds
  i64 split_stride;  // bytes between those slices
  int tile_group;    // tile rows that are walked together, for cache reuse
  int staggers;      // 1 if the order of K tiles may depend on the tile's column, else 0
  // Row r of A or B has its block scales in row r >> shift. For quantised B, see WeightLayout.
  int block_shifts[2];
  double alpha, beta;
  Epilogue epilogue;
  Sharing sharing;
  Guard guard;
  RowIndices gather;
};

// Hopper's opaque description of a matrix; see sm90/tma.hpp for its dimensions.
struct alignas(64) TensorMap {
  u64 words[16];
};

constexpr int kStripRows = 16;  // a warp's share of a wgmma, and the height of a TMA box of D
constexpr int kMinBoxBytes = 32, kMaxBoxBytes = 128;  // per box row, as TMA's swizzle modes allow

constexpr int kMaxStages = 16;

// A stage holds a tile of A and one of B, at the sizes that this call needs.
struct RingShape {
  int stages, stage_bytes, offsets[2];
};

struct TensorArguments {
  int tile[2];  // of a block; a call may narrow the kernel's own
  RingShape ring;
  int edge_rows[2];           // box height in `edges`, or 0 for a map that is not filled in
  bool stores_boxes;          // the call is aligned, and `d` is filled in if TMA stores it
  bool streams_b, streams_d;  // the L2 should evict these operands first
  int skew;                   // the K tiles of Handoff::skew, or 0
  u32* tile_counter;          // if not null, a zeroed counter that hands out the tiles in order
  Arguments common;
  TensorMap inputs[2];
  TensorMap edges[2];  // the inputs again, with shorter boxes for edge tiles; or weights' words
  TensorMap d, preactivation;
};

struct Coordinates {
  int column, row, layer;
};

// One matrix to be copied to rows that are contiguous and 16-byte aligned.
struct PackJob {
  Matrix source, target;
  int batch, rows, columns;
  RowIndices gather;
};

constexpr int kPackRows = 4;    // rows that one thread copies together
constexpr int kSplitRows = 32;  // and that one block splits

struct PackArguments {
  PackJob jobs[2];
  u32 first_job_blocks;
  u64* flag;  // of the Guard, for a splitter
};

// Quantised weights, and their plain values, scales and zero points as [N, K] and [N, groups].
struct ArrangeArguments {
  struct Plain {
    Matrix matrix;
    Type type;
  };

  WeightLayout layout;
  char* prepared;
  int count;  // of matrices
  int group;  // the values along K that share a plain scale
  bool restores, is_fnuz;
  bool has_whole_chunks;  // the rows of `values` are contiguous, aligned and a multiple of 16 bytes
  Plain values, scales, zeros;
};

// Lists reach the device as kernel arguments, which needs no pinned memory and survives capture.
// Each problem sends its sizes and only the operands that are `present`.
struct UploadArguments {
  static constexpr int kCapacity = 500;  // keeps the arguments under 4 KiB
  static constexpr int kSizeWords = 2, kMatrixWords = sizeof(Matrix) / sizeof(u64);
  Problem* target;
  int count;
  int problem_words;
  u32 present;
  u64 words[kCapacity];
};

}  // namespace gemmsmith
