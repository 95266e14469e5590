// What the host passes to a kernel. Both sides include this file, so it includes nothing.
#pragma once

namespace gemmsmith {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

// The types that an epilogue reads and writes. Main loops see only bytes.
enum class Type : int { f16, bf16, f32, i32 };
enum class Activation : int { none, relu, gelu, silu };
enum class MemoryOp : int { store, partial, atomic };
enum class Grouping : int { batch, list, ragged_m, ragged_k };

// Strides are in bytes; zero broadcasts. An absent matrix is all zeros.
struct Matrix {
  char* data;
  i64 row_stride;
  i64 column_stride;
  i64 batch_stride;
};

// A is seen as [M, K], B as [N, K] and the rest as [M, N], so that a main loop treats A and B
// alike.
enum Operand : u8 { kA, kB, kC, kD, kBias, kScaleA, kScaleB, kPartial, kOperands };

struct Problem {
  int m, n, k;
  Matrix operands[kOperands];
};

struct Epilogue {
  double alpha, beta;
  Type c_type, d_type, bias_type;
  Activation activation;
  bool plain;    // D is the sum times one number, in the kernel's own output type
  bool aligned;  // every row of every operand is contiguous and 16-byte aligned, or a broadcast
};

struct Arguments {
  Problem problem;
  const Problem* list;  // replaces `problem` in a list
  const int* offsets;   // the group ends of a ragged problem
  Grouping grouping;
  int groups;
  int splits;        // blocks that share the K range of one tile
  int partials;      // slices of the workspace that the reduction adds
  i64 split_stride;  // bytes between those slices
  int band;          // tile rows that are walked together, for cache reuse
  int dies;          // consecutive blocks go to this many separate L2 caches in turn
  Epilogue epilogue;
};

// Hopper's opaque description of a matrix; see hopper/tma.hpp for its dimensions.
struct alignas(64) TensorMap {
  u64 words[16];
};

struct TensorArguments {
  Arguments common;
  bool stores_boxes;  // the call is plain and aligned, and `d` is filled in
  u32* tickets;       // if not null, a zeroed counter that hands out the tiles in order
  int edge_rows[2];   // of the boxes of `edges`, or 0 for a map that is not filled in
  TensorMap inputs[2];
  TensorMap edges[2];  // the inputs again, in boxes that suit their short tiles
  TensorMap d;
};

struct Coordinates {
  int column, row, layer;
};

// One matrix to be copied to rows that are contiguous and 16-byte aligned.
struct PackJob {
  Matrix source, target;
  int batch, rows, columns;
};

constexpr int kPackRows = 4;  // that one thread copies together

struct PackArguments {
  PackJob jobs[2];
  u32 first_job_blocks;
};

// Lists reach the device as kernel arguments, which needs no pinned memory and survives capture.
struct UploadArguments {
  static constexpr int kCapacity = 14;  // keeps the arguments under 4 KiB
  Problem* target;
  int count;
  Problem problems[kCapacity];
};

}  // namespace gemmsmith
