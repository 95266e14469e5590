// The cost model of the skinny kernels, which wait for memory and little else.
#pragma once

#include "select/workload.hpp"

namespace gemmsmith {

class SkinnyModel : public Tiling {
 public:
  SkinnyModel(const Workload& workload, const Plan& plan)
      : Tiling(workload, *plan.kernel, {}), c_(workload.costs.skinny) {}

  // Lower bounds on a launch, and on a K tile of a busy compute unit.
  static double least_launch(const Costs& costs) { return costs.skinny.launch; }
  static double least_k_tile(const Costs& costs, const Kernel& kernel) {
    const double bytes = kernel.weights == Weights::none ? size_of(kernel.types[kB]) : 0.5;
    return costs.skinny.b_line * kernel.tile[1] * kernel.tile[2] * bytes / kLineBytes;
  }

  double cycles(int width, double splits) const {
    const WeightCosts& weights = work.costs.weights;
    const double a_line = c_.a_line * (dequantised > 0 ? weights.skinny_a : 1);
    const double step =
        c_.load_latency + dequantised * weights.skinny_latency * work.wave_size / kernel.threads;
    const double share = tiles(width) * splits / work.compute_units;
    const double steps = k_tiles(splits);
    const double lines = work.k / splits / kLineBytes;
    const double tile = (work.call.grouping == Grouping::batch ? c_.tile : c_.grouped_tile) +
                        (work.call.epilogue.plain ? 0 : c_.fused);
    // The resident blocks hide each other's latency, but share the way into the compute unit.
    const double waits = fast_ceil(rounds(share) / kernel.blocks_per_cu) * (steps * step + tile);
    const double loads = rounds(share) * (lines * (rows * work.element_bytes(kA) * a_line +
                                                   width * work.element_bytes(kB) * c_.b_line) +
                                          c_.shared_tile);
    const double matrix =
        rounds(share) * steps * (kernel.tile_cycles * c_.matrix + dequantised * weights.skinny);
    return c_.launch +
           overlapped(c_.overlap, waits, loads, matrix, c_.memory * work.memory_cycles(width));
  }

 private:
  const SkinnyCosts& c_;
};

}  // namespace gemmsmith
