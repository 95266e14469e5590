// Estimates the cycles that a plan takes, from the table's figures and the problem alone.
#pragma once

#include "plan.hpp"

namespace gemmsmith {

class CostModel {
 public:
  CostModel(const Call& call, const Table& table, int compute_units);

  // Fills in the plan's cycles, its tickets and its splits; a `split_k` of 0 asks for the best.
  void complete(Plan& plan, int split_k) const;

  // Whether copying an input that needs no copy might pay: it is far smaller than the other.
  bool is_cheap_to_pack(Operand operand) const;

  // For a plain or batched call: the share of the time in which compute units have tiles.
  double utilisation(const Kernel& kernel) const;
  // The cut that leaves the most tiles in whole waves. It starts at 0 if there is none.
  Tail whole_waves(const Kernel& kernel) const;

 private:
  // How one kernel's tiles cover the call.
  struct Tiling {
    double tiles, k_tiles;
    double matrix_cycles, load_cycles;  // of one K tile
    double store_cycles;
  };

  Tiling tiling(const Kernel& kernel) const;
  double gemm_cycles(const Kernel& kernel, const Tiling& tiling, int splits) const;
  double reduce_cycles(int splits) const;
  double pack_cycles(const Plan& plan) const;

  const Call& call_;
  double compute_units_;
  double bytes_per_cycle_;
  // The call as `groups_` problems of one size: the average of a ragged or listed one.
  double groups_, m_ = 0, n_ = 0, k_ = 0;
  double input_bytes_[2] = {};
  double memory_cycles_ = 0;
};

}  // namespace gemmsmith
