// One way to run a call, and where it keeps its temporaries in the workspace.
#pragma once

#include <algorithm>

#include "api/call.hpp"

namespace gemmsmith {

constexpr Operand other(Operand input) { return input == kA ? kB : kA; }

constexpr bool is_in_pieces(Type type) { return type == Type::bf16x3; }

// The elements that a kernel reads of a row of `k` values.
constexpr i64 stored_depth(Type type, i64 k) {
  return is_in_pieces(type) ? kPieces * round_up(k, kPieceDepth) : k;
}

// A block's rows of A or B, in a call of this width.
inline int tile_extent(const Kernel& kernel, Operand input, int width) {
  return input == kernel.narrow_axis ? width : kernel.tile[input];
}

// A cluster's rows of A or B.
inline i64 cluster_extent(const Kernel& kernel, Operand input, int width) {
  return i64{tile_extent(kernel, input, width)} * kernel.cluster[input];
}

// Stream-K gives a tile to at most about this many blocks, since one of them adds all the shares.
constexpr int kStreamShares = 4;

struct Plan {
  const Kernel* kernel = nullptr;  // null if there is no product, and the reduction does it all
  int splits = 1;
  bool stream_k =
      false;      // the tiles of the last, partly empty wave divide their K among all blocks
  int width = 0;  // of a block's tile
  bool packs[2] = {false, false};
  // Blocks take tiles from a counter. Tiles of uneven length otherwise let the blocks that share an
  // operand drift apart, until the L2 has lost it before the last of them reads it.
  bool dynamic_tiles = false;
  bool tuned = false;  // measured to be the fastest, whatever the model says
  double cycles = 0;

  bool is_emulated() const { return kernel != nullptr && is_in_pieces(kernel->types[kA]); }
  bool combines() const { return !reduces() && (splits > 1 || stream_k); }
  bool reduces() const { return kernel == nullptr || kernel->memory_op != MemoryOp::store; }
  // The number of workspace slices that hold partial sums.
  int partials() const {
    if (kernel == nullptr || kernel->memory_op == MemoryOp::store) return 0;
    return kernel->memory_op == MemoryOp::atomic ? 1 : splits;
  }
};

// The stages of a wgmma kernel hold only the rows and the width that a call loads, so smaller tiles
// get more of them.
inline RingShape ring_shape(const Kernel& kernel, const Signature& call, int width) {
  const auto bytes = [&](Operand operand, i64 rows) {
    const auto& box = kernel.wgmma.boxes[operand];
    return static_cast<int>(divide_up(rows, box.rows)) * box.bytes;
  };
  const Operand wide = kernel.narrow_axis;
  const Operand tall = other(wide);
  const int whole = bytes(tall, kernel.tile[tall]);  // wgmma reads absent rows too
  const bool is_short = tall == kA && call.m < kernel.tile[kA];
  const int first = is_short ? bytes(kA, call.m) : whole;
  RingShape ring{0, std::max(first + bytes(wide, width), whole) + kernel.wgmma.scale_bytes, {}};
  ring.stages = std::min(kernel.wgmma.ring_bytes / ring.stage_bytes, kMaxStages);
  ring.offsets[wide] = first;
  return ring;
}

// The K tiles by which each warpgroup ends a tile after the one before; see sm90/ping_pong.hpp. A
// call that waits for memory would only end later, and so has none.
inline int skew(const Kernel& kernel, const Signature& call, int width) {
  constexpr int kSkew = 4, kMinWidth = 128;
  constexpr i64 kMinExtent = 384;
  const i64 groups = call.has_ragged_rows() ? call.groups : 1;
  const bool is_compute_bound = call.m >= kMinExtent * groups && call.n >= kMinExtent;
  return kernel.wgmma.skews && width >= kMinWidth && is_compute_bound ? kSkew : 0;
}

// An input as it is packed or split for a kernel: `batch` times `lines` lines of `length` elements.
struct PackedInput {
  PackedInput(const Signature& call, const Kernel& kernel, Operand operand);
  i64 bytes() const { return batch * lines * stride; }

  i64 batch, lines, length, stride;
};

// How a plan that combines within its launch divides K; see `Sharing`. Counts are of clusters.
struct Shares {
  Shares(const Signature& call, const Plan& plan);

  i64 whole, tiles, runs;  // the tiles that are not shared, those that are, and their runs
  i64 depth, run;          // in K tiles
};

// The workspace, as offsets from its first 256-byte boundary.
struct WorkspaceLayout {
  static constexpr i64 kAlignment = 256;

  WorkspaceLayout(const Call& call, const Plan& plan);

  // Rows of partial sums are padded, so that they are always written in whole chunks.
  static i64 partial_row_bytes(const Call& call, const Problem& problem) {
    return round_up(problem.n, 4) * size_of(call.accumulator());
  }
  static i64 partial_bytes(const Call& call, const Problem& problem);

  i64 list = 0;
  i64 tile_counter = 0;
  i64 flag = 0;  // of a Guard
  i64 packed[2] = {};
  i64 counters = 0;
  i64 partials = 0;  // or the slots of shares
  i64 split_stride = 0;
  i64 bytes = 0;  // with the room to align any pointer
};

}  // namespace gemmsmith
