// The cost model of the tiled kernels, whose waves load, multiply and store in turn.
#pragma once

#include <cmath>

#include "select/workload.hpp"

namespace gemmsmith {

class TiledModel : public Tiling {
 public:
  TiledModel(const Workload& workload, const Plan& plan)
      : Tiling(workload, *plan.kernel, workload.costs.tiled_epilogue), c_(workload.costs.tiled) {}

  // Lower bounds on a launch, and on a K tile of a busy compute unit.
  static double least_launch(const Costs& costs) { return costs.tiled.launch; }
  static double least_k_tile(const Costs& costs, const Kernel& kernel) {
    const TiledCosts& c = costs.tiled;
    const double each = kernel.tiled.loads_scalars
                            ? c.scalar_issue
                            : c.vector_read * size_of(kernel.types[kA]) / kLineBytes;
    const double matrix = matrix_cycles(c, kernel);
    const int rows = kernel.tile[0] + (kernel.weights == Weights::none ? kernel.tile[1] : 0);
    const double load = each * rows * kernel.tile[2];
    return overlapped(costs.shared.overlap,
                      overlapped(c.loop_overlap, matrix, c.lds * kernel.tiled.lds_cycles, load),
                      c.matrix_energy * matrix + c.load_energy * load);
  }

  double cycles(int width, double splits) const {
    constexpr double kSimds = 4;  // in a compute unit
    const bool loads_scalars = kernel.tiled.loads_scalars;
    const double waves = kernel.threads / work.wave_size;
    const double matrix = matrix_cycles(c_, kernel) + dequantised * work.costs.weights.tiled;
    const double load =
        kernel.tile[2] *
        (rows * element_cycles(kA) + std::min<double>(width, work.n) * element_cycles(kB) +
         (loads_scalars ? c_.scalar_issue * (kernel.tile[0] + width) : 0));
    // Loads can issue during matrix instructions, but FMAs and scalar loads take every issue slot.
    const bool is_busy = loads_scalars || kernel.types[kA] == Type::f32;
    // A K tile on what a compute unit's blocks share, and as the latency of one block.
    const double lds = c_.lds * kernel.tiled.lds_cycles;
    const double shared = is_busy ? overlapped(c_.loop_overlap, matrix, lds) + load
                                  : overlapped(c_.loop_overlap, matrix, lds, load);
    const double idle = std::max(1.0, (is_busy ? c_.alone_issue : 1) * kSimds / waves);
    const double issue = std::max(shared, idle * (is_busy ? shared : matrix));
    const double wait = c_.load_latency / kernel.tiled.in_flight;
    const double own = std::sqrt(issue * issue + wait * wait);
    const double energy = c_.matrix_energy * matrix + c_.load_energy * load;

    const double share = tiles(width) * splits / work.compute_units;
    const double turns = rounds(share);
    const double steps = k_tiles(splits);
    const double stored = kernel.memory_op == MemoryOp::store ? (rows + kernel.tile[0]) / 2 : rows;
    const double store = store_cycles * stored * width + c_.wave_tile * waves;
    const double epilogue = epilogue_cycles * width + c_.tile;
    // Blocks hide each other's waits and epilogues.
    const double blocks = std::min<double>(turns, kernel.blocks_per_cu);
    const double tile = overlapped(c_.tile_overlap, (steps * own + store + epilogue) / blocks,
                                   steps * shared + store);
    const double path = (turns - 1) * tile + std::max(tile, steps * shared + store + epilogue);
    return work.with_memory(path, share * steps * energy, width, share / turns) +
           work.costs.tiled_epilogue.store_last * rows * width / 64 + c_.launch +
           (kernel.blocks_per_cu == 1 ? c_.alone_launch : 0);
  }

 private:
  static double matrix_cycles(const TiledCosts& c, const Kernel& kernel) {
    return kernel.tile_cycles * (size_of(kernel.types[kA]) >= 4 ? c.fma : c.matrix) *
           (kernel.scaling == Scaling::blocks ? 1 + c.block_scaled : 1);
  }

  double element_cycles(Operand operand) const {
    const Input& input = work.call.inputs[operand];
    if (!kernel.tiled.loads_scalars)
      return c_.vector_read * work.element_bytes(operand) / kLineBytes;
    return input.k_major ? c_.scalar_along_k : c_.scalar_across_k;
  }

  const TiledCosts& c_;
};

}  // namespace gemmsmith
