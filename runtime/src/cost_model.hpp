// Estimates the cycles that a plan takes, from the table's figures and the problem alone.
#pragma once

#include "plan.hpp"

namespace gemmsmith {

class CostModel {
 public:
  CostModel(const Call& call, const Table& table, int compute_units);

  // Fills in the plan's cycles and, unless the caller chose, its number of splits.
  void complete(Plan& plan) const;

 private:
  double tiles(const Kernel& kernel) const;
  double gemm_cycles(const Kernel& kernel, double tiles, int splits) const;
  double reduce_cycles(int splits) const;
  double pack_cycles(const Plan& plan) const;

  const Call& call_;
  double compute_units_;
  double bytes_per_cycle_;
  // The call as `groups_` problems of one size: the average of a ragged or listed one.
  double groups_, m_ = 0, n_ = 0, k_ = 0;
  double input_bytes_[2] = {};
};

}  // namespace gemmsmith
