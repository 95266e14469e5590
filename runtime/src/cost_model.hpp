// Estimates the cycles that a plan takes, from the table's figures and the problem alone.
#pragma once

#include "plan.hpp"

namespace gemmsmith {

class CostModel {
 public:
  CostModel(const Call& call, const Table& table, int compute_units);

  // Fills in the plan's cycles, its tickets and, unless the caller chose, its number of splits.
  void complete(Plan& plan) const;

  // Whether copying an input that needs no copy might pay: it is far smaller than the other.
  bool is_cheap_to_pack(Operand operand) const;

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
  double input_bytes(Operand operand) const;

  const Call& call_;
  double compute_units_;
  double bytes_per_cycle_;
  // The call as `groups_` problems of one size: the average of a ragged or listed one.
  double groups_, m_ = 0, n_ = 0, k_ = 0;
};

}  // namespace gemmsmith
