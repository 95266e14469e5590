// What the cost models of all kernel families share: a call as `groups` problems of one size, and
// the times of its memory traffic and helper kernels. All times are in cycles.
#pragma once

#include <algorithm>
#include <bit>

#include "select/plan.hpp"

namespace gemmsmith {

constexpr int kLineBytes = 128;

// The longest of some times, plus a share of the others.
template <class... Times>
double overlapped(double share, Times... times) {
  return (1 - share) * std::max({times...}) + share * (times + ...);
}

// Much quicker than std::ceil where the CPU's rounding instruction cannot be assumed.
inline double fast_ceil(double x) {
  const auto truncated = static_cast<double>(static_cast<i64>(x));
  return truncated < x ? truncated + 1 : truncated;
}

// How often a cache line must be halved to reach the alignment of rows that are `stride` apart.
inline int halvings(i64 stride) {
  return stride % 16 != 0 ? 0 : 7 - std::countr_zero(static_cast<u64>(stride | kLineBytes));
}

struct Workload {
  Workload(const Signature& signature, const Table& table);

  double extent(Operand input) const { return input == kA ? m : n; }
  double element_bytes(Operand input) const {
    const bool is_quantised = input == kB && call.weights != Weights::none;
    return is_quantised ? bits_of(call.weights) / 8.0 : size_of(call.inputs[input].type);
  }
  double memory_cycles(int width) const;
  double reduce_cycles(int splits) const;
  double pack_cycles(const Plan& plan) const;
  // The time of a launch whose compute units take `path`, and are busy for a share of it.
  double with_memory(double path, double energy, int width, double busy) const;

  const Signature& call;
  const Costs& costs;
  double compute_units, wave_size, bytes_per_cycle;
  double groups, m, n, k;  // the average of a ragged or listed call
  double input_bytes[2] = {};
  double read_cycles = 0, write_cycles = 0;
};

// How a kernel divides a workload, and what its epilogue takes for each column of a tile.
struct Tiling {
  Tiling(const Workload& workload, const Kernel& tiled, const EpilogueCosts& costs);

  // The tiles along A or B in one group. A ragged one ends, on average, half way through a tile.
  double tiles_along(Operand input, int size) const {
    const double clusters = work.extent(input) / (size * kernel.cluster[input]);
    const bool is_ragged = input == kA && work.call.has_ragged_rows();
    if (!is_ragged) return kernel.cluster[input] * fast_ceil(clusters);
    const double near = std::min(clusters, 0.25 / clusters);  // to the kink, which is rounded off
    return kernel.cluster[input] *
           (std::max(1.0, clusters + 0.5) + work.costs.shared.spread * near * near * near);
  }
  double tiles(int width) const { return tile_rows * tiles_along(wide, width); }
  // The tiles of the busiest compute unit, given the average.
  double rounds(double share) const {
    if (streams) {
      const double whole = fast_ceil(share) - 1;
      return std::max(1.0, whole + std::max(share - whole, 1.0 / kStreamShares));
    }
    return work.call.is_ragged() ? std::max(1.0, share + 0.5) : fast_ceil(share);
  }
  double k_tiles(double splits) const { return splits == 1 ? depth : fast_ceil(depth / splits); }
  // What sharing tiles within the launch adds.
  double combine_cycles(int width, int splits) const;

  const Workload& work;
  const Kernel& kernel;
  Operand tall, wide;  // a tile's rows and columns are theirs: A's and B's, unless it is transposed
  double breadth;      // the rows of `wide`
  bool streams = false;    // the last wave is stream-K
  double tile_rows;        // of all groups
  double rows;             // in a tile, on average
  double depth;            // in K tiles
  double dequantised;      // the weights of a K tile, in units of 1,024 of int4
  double epilogue_cycles;  // in a lane
  double store_cycles;     // for each row, on the compute unit's store path
};

}  // namespace gemmsmith
