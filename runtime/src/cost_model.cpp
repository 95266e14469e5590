#include "cost_model.hpp"

#include <algorithm>
#include <cmath>

namespace gemmsmith {
namespace {

// Fitted to the times that benchmarks/dispatch.py gave on an H100. AMD GPUs borrow them.
// In cycles:
constexpr double kLaunch = 3350;
constexpr double kClusterLaunch = 1300;
constexpr double kLoadLatency = 1975;
constexpr double kPerKTile = 56;
constexpr double kReduceLaunch = 2550;
constexpr double kPerPartial = 47;
constexpr double kPackLaunch = 3800;
// In bytes a cycle, for one compute unit:
constexpr double kCacheReads = 65;
constexpr double kBoxStores = 180;
constexpr double kLaneStores = 9;
// As multiples of the time that the bytes take at the memory's peak rate:
constexpr double kStreamed = 1.22;
constexpr double kReduced = 2.4;
constexpr double kPacked = 1.65;
constexpr double kTransposed = 2.4;
// A box whose rows the copy engine must fill up with zeros costs this many whole ones.
constexpr double kZeroFill = 2.0;
// The share of idle tensor cores that comes back as clock speed, under the power limit.
constexpr double kPowerRefund = 0.7;
constexpr double kMaxRefund = 0.18;  // of the whole time

struct PipelineCosts {
  double per_tile;     // cycles
  double tile_factor;  // on the table's cycles of a K tile
};
constexpr PipelineCosts kCopyEngine{930, 0.85};
constexpr PipelineCosts kStaged{545, 1.28};

const PipelineCosts& costs_of(const Kernel& kernel) {
  return kernel.loader == Loader::tma ? kCopyEngine : kStaged;
}

// Two things that run side by side: the slower one, and a little more when they are close.
double overlapped(double a, double b) {
  return std::sqrt(std::sqrt(a * a * a * a + b * b * b * b));
}

// Much quicker than std::ceil where the CPU's rounding instruction cannot be assumed.
double whole(double x) {
  const auto truncated = static_cast<double>(static_cast<i64>(x));
  return truncated < x ? truncated + 1 : truncated;
}

}  // namespace

CostModel::CostModel(const Call& call, const Table& table, int compute_units)
    : call_(call),
      compute_units_(compute_units),
      bytes_per_cycle_(table.gigabytes_per_second / table.gigahertz),
      groups_(call.groups) {
  for (const Problem& problem : call.problems()) {
    m_ += problem.m;
    n_ += problem.n;
    k_ += problem.k;
  }
  if (!call.multiplies) return;
  if (call.grouping == Grouping::ragged_m) groups_ = std::min(groups_, m_);
  const bool is_list = call.grouping == Grouping::list;
  if (is_list || call.grouping == Grouping::ragged_m) m_ /= groups_;
  if (is_list) n_ /= groups_;
  if (is_list || call.grouping == Grouping::ragged_k) k_ /= groups_;
  for (const Operand operand : {kA, kB}) {
    const bool broadcast =
        call.grouping == Grouping::batch && call.problems()[0].operands[operand].batch_stride == 0;
    input_bytes_[operand] = (broadcast ? 1 : groups_) * (operand == kA ? m_ : n_) * k_ *
                            size_of(call.elements[operand]);
  }
  const double output_bytes = groups_ * m_ * n_ * size_of(call.output()) / call.halves();
  memory_cycles_ =
      kStreamed * (input_bytes_[kA] + input_bytes_[kB] + output_bytes) / bytes_per_cycle_;
}

bool CostModel::is_cheap_to_pack(Operand operand) const {
  return 8 * input_bytes_[operand] < input_bytes_[operand == kA ? kB : kA];
}

CostModel::Tiling CostModel::tiling(const Kernel& kernel) const {
  const auto [tile_m, tile_n, tile_k] = kernel.tile;
  const auto [cluster_m, cluster_n] = kernel.cluster;
  const bool by_engine = kernel.loader == Loader::tma;
  // A ragged group ends, on average, half way through a tile.
  const bool ragged_m = call_.grouping == Grouping::ragged_m;
  const double down = m_ / (tile_m * cluster_m);
  const double tile_rows = cluster_m * (ragged_m ? std::max(1.0, down + 0.5) : whole(down));
  const double tile_columns = cluster_n * whole(n_ / (tile_n * cluster_n));
  const double rows = m_ / tile_rows;
  const double columns = n_ / tile_columns;

  // A warpgroup with no rows leaves the tensor cores to the others.
  const double busy = by_engine && ragged_m ? std::min(1.0, std::max(64.0, rows + 32) / tile_m) : 1;
  const auto lines = [&](Operand operand, double count) {
    const bool filled = by_engine && !kernel.k_major[operand] && count < 64;
    return (filled ? kZeroFill * 64 : count) / kernel.cluster[1 - operand];
  };

  const Epilogue& epilogue = call_.epilogue;
  const bool stores = kernel.memory_op == MemoryOp::store;
  const bool in_boxes = by_engine && stores && epilogue.aligned;
  const double stored =
      (by_engine ? rows * columns : tile_m * tile_n) * (stores ? size_of(call_.output()) : 4);
  return {.tiles = groups_ * tile_rows * tile_columns,
          .k_tiles = call_.grouping == Grouping::ragged_k ? k_ / tile_k + 0.5 : whole(k_ / tile_k),
          .matrix_cycles = kernel.tile_cycles * costs_of(kernel).tile_factor * busy,
          .load_cycles =
              (lines(kA, rows) + lines(kB, columns)) * tile_k * size_of(kernel.a) / kCacheReads,
          .store_cycles = stored / (in_boxes ? kBoxStores : kLaneStores)};
}

double CostModel::gemm_cycles(const Kernel& kernel, const Tiling& tiling, int splits) const {
  const double share = tiling.tiles * splits / compute_units_;
  const double rounds =
      call_.grouping >= Grouping::ragged_m ? std::max(1.0, share + 0.5) : whole(share);
  const double together = std::min<double>(rounds, kernel.blocks_per_cu);
  const double step = overlapped(overlapped(tiling.matrix_cycles, tiling.load_cycles),
                                 kLoadLatency / kernel.stages / together) +
                      kPerKTile / together;
  const double tile = whole(tiling.k_tiles / splits) * step + tiling.store_cycles +
                      costs_of(kernel).per_tile / together;
  const double refund = std::min(kPowerRefund * (rounds - share), kMaxRefund * rounds) *
                        std::min(1.0, share) * tiling.matrix_cycles / step;
  return overlapped((rounds - refund) * tile, memory_cycles_) + kLaunch +
         kClusterLaunch * (kernel.cluster[0] * kernel.cluster[1] - 1);
}

double CostModel::reduce_cycles(int splits) const {
  return kReduceLaunch +
         splits * (kPerPartial + kReduced * groups_ * m_ * n_ * 4 / bytes_per_cycle_);
}

double CostModel::pack_cycles(const Plan& plan) const {
  double bytes = 0;
  for (const Operand operand : {kA, kB}) {
    if (!plan.packs[operand]) continue;
    const bool k_major =
        call_.problems()[0].operands[operand].column_stride == size_of(plan.kernel->a);
    bytes +=
        (k_major == plan.kernel->k_major[operand] ? kPacked : kTransposed) * input_bytes_[operand];
  }
  return bytes == 0 ? 0 : kPackLaunch + bytes / bytes_per_cycle_;
}

double CostModel::utilisation(const Kernel& kernel) const {
  const double share = tiling(kernel).tiles / compute_units_;
  return share < 1 ? 1 : share / whole(share);
}

Tail CostModel::whole_waves(const Kernel& kernel) const {
  const double tiles = tiling(kernel).tiles;
  const double kept = std::floor(tiles / compute_units_) * compute_units_;
  Tail best;
  double most = 0;
  for (const Axis axis : {Axis::batch, Axis::rows, Axis::columns}) {
    const int index = static_cast<int>(axis);
    const int unit = axis == Axis::batch ? 1 : kernel.tile[index] * kernel.cluster[index];
    const double units = whole(1.0 * call_.extent(axis) / unit);
    const double taken = std::floor(kept / (tiles / units));
    if (taken < units && taken / units > most && (axis == Axis::batch || unit % 16 == 0)) {
      most = taken / units;
      best = {axis, static_cast<int>(taken) * unit};
    }
  }
  return best;
}

void CostModel::complete(Plan& plan, int split_k) const {
  const Kernel& kernel = *plan.kernel;
  const Tiling tiles = tiling(kernel);
  const auto cycles = [&](int splits) {
    return gemm_cycles(kernel, tiles, splits) + (plan.reduces() ? reduce_cycles(splits) : 0);
  };
  plan.splits = std::max(split_k, 1);
  plan.cycles = cycles(plan.splits);
  if (plan.reduces() && split_k == 0) {
    // The splits worth trying just fill the compute units a whole number of times, or half of them.
    for (const double fills : {0.5, 1.0, 2.0, 3.0}) {
      const int splits =
          static_cast<int>(std::min(fills * compute_units_ / tiles.tiles, tiles.k_tiles));
      if (splits <= plan.splits) continue;
      if (const double estimate = cycles(splits); estimate < plan.cycles) {
        plan.splits = splits;
        plan.cycles = estimate;
      }
    }
  }
  plan.cycles += pack_cycles(plan);
  // A cluster would have to share its tickets, and short tiles cannot hide the wait for one.
  plan.tickets = kernel.loader == Loader::tma && kernel.cluster[0] * kernel.cluster[1] == 1 &&
                 call_.grouping != Grouping::batch && tiles.tiles > 2 * compute_units_ && k_ >= 256;
}

}  // namespace gemmsmith
