// Finds a kernel's best width and split of K, by the cost model of its family.
#pragma once

#include "select/workload.hpp"

namespace gemmsmith {

// Fills in the plan's cycles, splits, `stream_k`, width and `dynamic_tiles`, and returns whether it
// takes fewer cycles than `limit`. A `split_k` or `width` of 0 asks for the best.
bool complete(const Workload& work, Plan& plan, int split_k, int width, double limit);

}  // namespace gemmsmith
