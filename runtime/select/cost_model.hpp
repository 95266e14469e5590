// Estimates the cycles that a plan takes, from the table's figures and the problem alone.
#pragma once

#include "select/plan.hpp"

namespace gemmsmith {

class CostModel {
 public:
  CostModel(const Call& call, const Table& table, int compute_units);

  // Fills in the plan's cycles, splits, width and `dynamic_tiles`. A `split_k` or `tile_width` of 0
  // asks for the best.
  void complete(Plan& plan, int split_k, int tile_width) const;
  // A quick lower bound on the plan's cycles, used to skip candidates.
  double floor(const Plan& plan) const;

  // Whether an input is so much smaller than the other that an optional packing pass might pay.
  bool is_cheap_to_pack(Operand operand) const;

  // For a plain or batched call: the share of the time in which compute units have tiles.
  double utilisation(const Plan& plan) const;
  // Splits the output so that the most tiles run in full waves. The tail starts at 0 if no split
  // does.
  Tail whole_waves(const Plan& plan) const;

 private:
  // The inputs to a kernel's tile time that do not depend on the tile width.
  struct Tiling {
    double tile_rows;  // of all groups
    double rows;       // in a tile, on average
    double k_tiles;
    double matrix_cycles;     // for each column of a K tile
    double busy_rows;         // that the tensor cores work on
    double a_lines;           // of A that a block loads for a K tile
    double fetch_factors[2];  // multipliers on the cost of fetching a line of A and of B
    // For each column of a tile: the cycles in a lane, and on the compute unit's shared store path.
    double epilogue_cycles, store_cycles;
  };

  // The cycles of a K tile: on the resources that a compute unit's blocks share, as the latency of
  // one block, and at the power limit.
  struct KTile {
    double shared, own, energy;
  };

  Tiling tiling(const Plan& plan) const;
  double tiles(const Kernel& kernel, const Tiling& tiling, int width) const;
  int width_for(const Kernel& kernel, double tile_columns) const;
  KTile k_tile(const Kernel& kernel, const Tiling& tiling, int width, double columns,
               double active) const;
  double memory_cycles(int width) const;
  double gemm_cycles(const Kernel& kernel, const Tiling& tiling, int width, int splits) const;
  double reduce_cycles(int splits) const;
  double pack_cycles(const Plan& plan) const;
  double waves(const Kernel& kernel) const { return kernel.threads / wave_size_; }
  bool lies_along_k(Operand operand) const {
    return call_.problems()[0].operands[operand].column_stride == size_of(call_.elements[operand]);
  }

  const Call& call_;
  double compute_units_;
  double bytes_per_cycle_;
  double wave_size_;
  // The call as `groups_` problems of one size: the average of a ragged or listed one.
  double groups_, m_ = 0, n_ = 0, k_ = 0;
  double input_bytes_[2] = {};
  double read_cycles_ = 0, write_cycles_ = 0;
  int halvings_[2] = {};  // how often 128 bytes must be halved to reach each input's row alignment
};

}  // namespace gemmsmith
