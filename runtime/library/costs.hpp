// The constants of a GPU's cost model. configs/costs has their values, which benchmarks/fit.py fits
// to timings. They rank kernels well; none is a measurement on its own.
#pragma once

namespace gemmsmith {

struct SharedCosts {
  // In cycles:
  double reduce_launch, reduce_tile, per_partial, pack_launch;
  // As multiples of the time that the bytes take at the memory's peak rate:
  double read, written, written_unaligned, reduced, packed, packed_transposed;
  double written_in_parts;  // extra, times 64 / width, if tiles share a line
  double uneven;            // extra, for the share of the compute units that idle
  double memory_energy;     // at the power limit, time follows energy
  double
      overlap;  // the share of the shorter of compute, memory and energy that adds to the longest
  // Split-K within a launch, in cycles: in all, and for each share and each 128 bytes of one that a
  // tile's last block reads. Then the multiple of the time of all shares' bytes.
  double combine_latency, per_share, share_line, combined;
  // Stream-K's blocks are at different K, so they share only the loads that stay in the L2: the
  // multiple of the others' time that is added, and the bytes that stay.
  double streamed, cached;
  double spread;          // how often a ragged group takes a tile more than its mean would
  double grouped_reduce;  // the cycles in which its scheduler passes a wave's worth of groups
};

struct EpilogueCosts {
  // For each accumulator of a lane, by the way that it is stored; then the extra for any epilogue
  // term, and again for an activation.
  double aligned, unaligned, partial, fused, activated;
  // For 128 bytes on a compute unit's store path, and more for the last tile.
  double store_aligned, store_unaligned, store_partial, store_last;
};

struct TiledCosts {
  // In cycles. A block that is alone on its compute unit waits for the previous kernel's slot.
  double launch, alone_launch, load_latency, tile, wave_tile;
  double matrix, fma, lds;  // as multiples of the table's cycles for a K tile
  double block_scaled;      // the extra share of the matrix time that applies block scales
  double alone_issue;       // the slowdown of an issue-bound wave that has its SIMD to itself
  double vector_read;       // for 128 bytes
  double scalar_issue, scalar_along_k, scalar_across_k;  // for each element
  double matrix_energy, load_energy;
  double loop_overlap, tile_overlap;
};

struct WgmmaCosts {
  double launch, alone_launch, cluster_launch, load_latency, tile;
  double min_k_tile;        // one warp issues its copies, and four wgmmas run in a chain
  double producer_tile;     // to find the next tile
  double matrix, promoted;  // fp8 is promoted to f32 after each K tile
  // For 128 bytes: read by wgmma, from the L2 when all compute units read, arriving from any block
  // of the cluster, and fetched by this one.
  double operand_read, busy_cache_read, arrival, fetch;
  double matrix_energy, operand_energy, cache_energy, straddle_energy;
  // The extra share of a line's cost: in a box that TMA zero-fills; and for each halving of its
  // alignment below a cache line's, in K-major and in transposed operands.
  double zero_fill, straddle, transposed_straddle;
  double contended;                 // for each request that waits for the same line of the L2
  double slow_line;                 // the cycles by which such a dearer line delays the block's TMA
  double shared_tall, shared_wide;  // the extra share of `arrival`, if that operand is multicast
  // The extra share of the matrix time: with block scales, and where a warpgroup has two strips.
  double block_scaled, two_strips;
  double bubble, scaled_latency;  // added to a K tile by its block scales
  double crowded;         // the extra share of a K tile where blocks could have been spread out
  double full_epilogue;   // its multiple where the accumulators leave it hardly a register
  double grouped_launch;  // to read the offsets
  double unused_column;   // the extra share of a call for each 64 that the kernel has to spare
  double skew;            // the share of the skewed K tiles' time that hides the epilogue
  double loop_overlap, tile_overlap;
};

struct SkinnyCosts {
  double launch, load_latency;
  double tile, grouped_tile, fused;  // a block's latency for each tile, and more with any term
  double shared_tile;                // of the compute unit's time
  double a_line, b_line;             // for 128 bytes
  double matrix, memory;             // as multiples of their times in the other kernels
  double overlap;
};

struct FlatCosts {
  // The cycles in which a compute unit issues: for each wave and slab; a wave's chunks; a wave
  // tile, each step of its K, and finding its addresses; and each step of 16x16 outputs, and
  // staging them.
  double wave_slab, aligned_load, unaligned_load, store;
  double tile, tile_step, addresses;
  double step, fma_step, gather_step, staged, staged_halves;
  double launch, slab_latency, load_latency;
  double product_latency;  // a wave takes this multiple of the cycles that its tile issues
  double ramp;             // the share of a slab's latency in which the memory idles
  double read, written;    // as multiples of their times in the other kernels
  double overlap;
};

// Dequantising is in cycles for 1,024 weights: of the compute unit, and of the waves' own time.
struct WeightCosts {
  double tiled, skinny, skinny_latency, wgmma, wgmma_latency;
  double int8, fp8, mxfp4;  // their multiples of those, which are int4's
  double skinny_a;          // the multiple of a_line, since a lane's chunks of A are adjacent
  double combine;           // the multiple of the latency of split-K and stream-K within a launch
};

struct Costs {
  SharedCosts shared;
  SkinnyCosts skinny;
  TiledCosts tiled;
  EpilogueCosts tiled_epilogue;
  WgmmaCosts wgmma;
  EpilogueCosts wgmma_epilogue, transposed_epilogue;
  WeightCosts weights;
  WgmmaCosts weights_wgmma;
  FlatCosts flat;
};

}  // namespace gemmsmith
