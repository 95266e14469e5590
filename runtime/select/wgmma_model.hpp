// The cost model of the wgmma kernels, whose loads, products and stores all overlap.
#pragma once

#include "select/workload.hpp"

namespace gemmsmith {

class WgmmaModel : public Tiling {
 public:
  WgmmaModel(const Workload& workload, const Plan& plan)
      : Tiling(workload, *plan.kernel,
               plan.kernel->narrow_axis == kA ? workload.costs.transposed_epilogue
                                              : workload.costs.wgmma_epilogue),
        c_(costs_of(workload.costs, kernel)) {
    const int height = kernel.tile[tall];
    const double extent = work.extent(tall);
    // A warpgroup with no rows leaves the tensor cores to the others.
    const bool is_ragged = tall == kA && work.call.has_ragged_rows();
    const int warpgroups = kernel.threads / 128 - (kernel.threads % 128 == 0 ? 1 : 0);
    const double each = 1.0 * height / warpgroups;
    const double used =
        is_ragged ? std::max(each, rows + each / 2) : each * fast_ceil(extent / each);
    busy_rows_ = kernel.wgmma.consumers > 1 ? height : std::min<double>(height, used);
    matrix_cycles_ = kernel.tile_cycles * (is_fp8(kernel.types[kA]) ? c_.promoted : c_.matrix) *
                     busy_rows_ / (kernel.tile[0] * kernel.tile[1]);
    const bool has_two_strips = kernel.accumulator_registers == kernel.tile[wide];
    if (has_two_strips && (dequantised > 0 || is_fp8(kernel.types[kA])))
      matrix_cycles_ *= 1 + c_.two_strips;
    if (kernel.scaling == Scaling::blocks) matrix_cycles_ *= 1 + c_.block_scaled;
    // With one strip each, two warpgroups may both be scaling at once.
    if (kernel.scaling == Scaling::blocks && busy_rows_ > 64 && !has_two_strips)
      bubble_ = c_.bubble;
    if (kernel.accumulator_registers >= 192) epilogue_cycles *= c_.full_epilogue;
    arrival_ = c_.arrival * (1 + c_.shared_tall * (kernel.cluster[wide] - 1) +
                             c_.shared_wide * (kernel.cluster[tall] - 1));
    chain_ = c_.min_k_tile + dequantised * work.costs.weights.wgmma_latency / warpgroups +
             (kernel.scaling == Scaling::blocks ? c_.scaled_latency : 0);
    tall_lines_ = !kernel.k_major[tall] && extent < height ? in_boxes(extent) : rows;
    tall_lines_ *= kernel.tile[2] * work.element_bytes(tall) / kLineBytes;
    // With few rows of a transposed A, each line holds many k, and every block asks for each.
    if (tall == kA && !kernel.k_major[kA] && work.groups == 1 && extent < 64)
      contended_ = c_.contended * 64 / extent / kernel.cluster[wide];
    k_boxes_ = kernel.tile[2] * work.element_bytes(wide) / kLineBytes;
    for (const Operand operand : {kA, kB}) {
      halvings_[operand] = plan.packs[operand] || (operand == kB && dequantised > 0)
                               ? 0
                               : halvings(work.call.inputs[operand].widest_stride);
      fetch_factors_[operand] = fetch_factor(operand, work.extent(operand));
    }
  }

  // Lower bounds on a launch, and on a K tile of a busy compute unit.
  static double least_launch(const Costs& costs) {
    return std::min(costs.wgmma.launch, costs.weights_wgmma.launch);
  }
  static double least_k_tile(const Costs& costs, const Kernel& kernel) {
    const WgmmaCosts& c = costs_of(costs, kernel);
    return std::max(
        kernel.tile_cycles * std::min(c.matrix, c.promoted),
        c.arrival * (kernel.tile[0] + (kernel.weights == Weights::none ? kernel.tile[1] : 0)));
  }

  double cycles(int width, double splits) const {
    const double count = tiles(width);
    const double share = count * splits / work.compute_units;
    const double turns = rounds(share);
    // The slowest block has one tile of the full width, and then its share of the edges.
    const double average = breadth * tile_rows / count;
    const double columns = average + (std::min<double>(width, breadth + 8) - average) / turns;
    KTile step = k_tile(width, columns, std::min(1.0, share));
    const double contended = contended_ * std::min(count, work.compute_units);
    step.shared = std::max(step.shared, contended);
    step.own = std::max(step.own, contended);
    if (kernel.blocks_per_cu > turns) step.shared *= 1 + c_.crowded;

    const double steps = k_tiles(splits);
    double store = store_cycles * rows * columns;
    double epilogue = epilogue_cycles * in_boxes(columns - 6.4) + c_.tile;
    if (const int skewed = skew(kernel, work.call, width); skewed < steps) {
      const double hidden = c_.skew * skewed * matrix_cycles_ * columns;
      const double exposed = (store + epilogue) / (store + epilogue + hidden);
      store *= exposed;
      epilogue *= exposed;
    }
    // Blocks and ping-pong consumers hide each other's waits and epilogues, though only one
    // consumer runs its main loop at a time.
    const int consumers = kernel.wgmma.consumers;
    const double blocks = std::min<double>(turns, kernel.blocks_per_cu);
    const double together = std::min<double>(turns, kernel.blocks_per_cu * consumers);
    const double tile =
        overlapped(c_.tile_overlap, (steps * step.own + store + epilogue) / together,
                   steps * (consumers > 1 ? step.own : step.shared) + store,
                   (steps * c_.min_k_tile + c_.producer_tile) / blocks);
    const double path = (turns - 1) * tile + std::max(tile, steps * step.shared + store + epilogue);
    const double handicap = c_.unused_column * (kernel.tile[wide] - columns) / 64;
    return (1 + handicap) * work.with_memory(path, share * steps * step.energy,
                                             tile_extent(kernel, kB, width), share / turns) +
           work.costs.wgmma_epilogue.store_last * rows * columns / 64 + c_.launch +
           (kernel.grouped ? c_.grouped_launch : 0) +
           (kernel.blocks_per_cu == 1 ? c_.alone_launch : 0) +
           c_.cluster_launch * (kernel.cluster[0] * kernel.cluster[1] - 1);
  }

 private:
  // The cycles of a K tile: on what a compute unit's blocks share, as the latency of one block, and
  // at the power limit.
  struct KTile {
    double shared, own, energy;
  };

  static const WgmmaCosts& costs_of(const Costs& costs, const Kernel& kernel) {
    return kernel.weights == Weights::none ? costs.wgmma : costs.weights_wgmma;
  }
  static double in_boxes(double rows) { return 64 * fast_ceil(rows / 64); }

  // How much dearer than a whole, aligned one a line of the operand is.
  double fetch_factor(Operand operand, double extent) const {
    if (kernel.k_major[operand]) return 1 + c_.straddle * halvings_[operand];
    // The last box holds up its block, or is a share of the work of all.
    const double sharers = work.call.batch() > 1 || extent < 1024 ? kernel.tile[operand] : 4096;
    const double boxes = fast_ceil(std::min(extent, sharers) / 64);
    return 1 + c_.transposed_straddle * halvings_[operand] +
           (in_boxes(extent) > extent ? c_.zero_fill / boxes : 0);
  }

  KTile k_tile(int width, double columns, double active) const {
    const double matrix = matrix_cycles_ * columns + bubble_;
    const double reads = busy_rows_ * k_boxes_ * ((dequantised > 0 ? 0.25 : 1) + columns / 64);
    const double wide_lines = k_boxes_ * (kernel.k_major[wide] ? columns : in_boxes(columns));
    const int shifted = kernel.k_major[wide] || width >= breadth
                            ? 0
                            : std::max(0, halvings(i64{2} * width) - halvings_[wide]);
    const double a = tall_lines_ * fetch_factors_[tall] / kernel.cluster[wide];
    const double b = wide_lines * (fetch_factors_[wide] + c_.transposed_straddle * shifted) /
                     kernel.cluster[tall];
    const double fetched = tall_lines_ / kernel.cluster[wide] + wide_lines / kernel.cluster[tall];
    const double load = (a + b) * (c_.fetch + c_.busy_cache_read * active) +
                        (a + b - fetched) * c_.slow_line + (tall_lines_ + wide_lines) * arrival_;
    const double shared = overlapped(c_.loop_overlap, matrix, c_.operand_read * reads, load,
                                     dequantised * work.costs.weights.wgmma);
    const int stages = ring_shape(kernel, work.call, width).stages;
    return {.shared = shared,
            .own = overlapped(c_.loop_overlap, shared, chain_, c_.load_latency / stages),
            .energy = c_.matrix_energy * matrix + c_.operand_energy * reads +
                      c_.cache_energy * fetched + c_.straddle_energy * (a + b - fetched)};
  }

  const WgmmaCosts& c_;
  double busy_rows_;      // that the tensor cores work on
  double matrix_cycles_;  // for each column of a K tile
  double tall_lines_;     // that a block loads for a K tile
  double k_boxes_;        // the lines of a row of `wide` in a K tile
  double contended_ = 0;  // the cycles of a K tile for each block that reads the same lines
  double bubble_ = 0;     // in which the tensor cores idle, for each K tile
  double arrival_;        // of a line
  double chain_;          // the least latency of a K tile
  int halvings_[2];
  double fetch_factors_[2];
};

}  // namespace gemmsmith
