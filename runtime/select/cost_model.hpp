// Finds a kernel's best width and split of K, by the cost model of its family.
#pragma once

#include "select/workload.hpp"

namespace gemmsmith {

// Fills in the plan's cycles, splits, `stream_k`, width and `dynamic_tiles`. A `split_k` or `width`
// of 0 asks for the best.
void complete(const Workload& work, Plan& plan, int split_k, int width);
// A quick lower bound on the plan's cycles, used to skip candidates.
double least_cycles(const Workload& work, const Plan& plan);

}  // namespace gemmsmith
