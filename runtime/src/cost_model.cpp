#include "cost_model.hpp"

#include <algorithm>
#include <cmath>

namespace gemmsmith {
namespace {

constexpr double kLatency = 1200;
constexpr double kLaunch = 2500;
constexpr double kCacheBytesPerCycle = 48;

}  // namespace

CostModel::CostModel(const Call& call, const Table& table, int compute_units)
    : call_(call),
      compute_units_(compute_units),
      bytes_per_cycle_(table.gigabytes_per_second / table.gigahertz),
      groups_(call.groups) {
  const auto count = static_cast<double>(call.problems().size());
  for (const Problem& problem : call.problems()) {
    m_ += problem.m / count;
    n_ += problem.n / count;
    k_ += problem.k / count;
  }
  if (call.grouping == Grouping::ragged_m) {
    groups_ = std::min(groups_, m_);
    m_ /= groups_;
  }
  if (call.grouping == Grouping::ragged_k) k_ /= groups_;
  const double size = size_of(call.elements[kA]);
  input_bytes_[kA] = groups_ * m_ * k_ * size;
  input_bytes_[kB] = groups_ * n_ * k_ * size;
}

double CostModel::tiles(const Kernel& kernel) const {
  const double rows = m_ / (kernel.tile[0] * kernel.cluster[0]);
  const double tile_rows =
      call_.grouping == Grouping::ragged_m ? std::max(1.0, rows + 0.5) : std::ceil(rows);
  return groups_ * tile_rows * std::ceil(n_ / (kernel.tile[1] * kernel.cluster[1])) *
         kernel.cluster[0] * kernel.cluster[1];
}

double CostModel::gemm_cycles(const Kernel& kernel, double tiles, int splits) const {
  const double per_cu = std::ceil(tiles * splits / compute_units_);
  const double together = std::min<double>(per_cu, kernel.blocks_per_cu);
  const double k_tiles = std::ceil(std::ceil(k_ / kernel.tile[2]) / splits);
  const double rows = std::min<double>(kernel.tile[0], m_);
  const double columns = std::min<double>(kernel.tile[1], n_);
  const double loaded =
      (rows / kernel.cluster[1] + columns / kernel.cluster[0]) * kernel.tile[2] * size_of(kernel.a);
  const double step = std::max({1.0 * kernel.tile_cycles, loaded / kCacheBytesPerCycle,
                                kLatency / kernel.stages / together});
  const bool plain = kernel.memory_op != MemoryOp::store || kernel.output == call_.epilogue.d_type;
  const double store = rows * columns * size_of(kernel.output) / (plain ? 48 : 12);
  const double busy = per_cu * (k_tiles * step + store + kLatency / together / kernel.stages);
  const double memory =
      (input_bytes_[kA] + input_bytes_[kB] + groups_ * m_ * n_ * size_of(call_.epilogue.d_type)) /
      bytes_per_cycle_;
  return std::max(busy, memory) + 0.1 * std::min(busy, memory) + kLaunch;
}

double CostModel::reduce_cycles(int splits) const {
  return kLaunch + groups_ * m_ * n_ * 4 * splits / bytes_per_cycle_ + kLatency / 16 * splits;
}

double CostModel::pack_cycles(const Plan& plan) const {
  const double bytes = plan.packs[kA] * input_bytes_[kA] + plan.packs[kB] * input_bytes_[kB];
  return bytes == 0 ? 0 : kLaunch + 2.5 * bytes / bytes_per_cycle_;
}

void CostModel::complete(Plan& plan) const {
  const Kernel& kernel = *plan.kernel;
  const double tile_count = tiles(kernel);
  const auto cycles = [&](int splits) {
    return gemm_cycles(kernel, tile_count, splits) + (plan.reduces() ? reduce_cycles(splits) : 0);
  };
  plan.splits = std::max(call_.split_k, 1);
  plan.cycles = cycles(plan.splits);
  if (plan.reduces() && call_.split_k == 0) {
    // The splits worth trying fill the compute units a whole number of times.
    for (const double fills : {0.5, 1.0, 2.0, 3.0}) {
      const int splits = static_cast<int>(
          std::min(fills * compute_units_ / tile_count, std::ceil(k_ / kernel.tile[2])));
      if (splits > 1 && cycles(splits) < plan.cycles) {
        plan.splits = splits;
        plan.cycles = cycles(splits);
      }
    }
  }
  plan.tickets = kernel.loader == Loader::tma && kernel.cluster[0] * kernel.cluster[1] == 1 &&
                 call_.grouping != Grouping::batch && tile_count > 2 * compute_units_ && k_ >= 256;
  plan.cycles += pack_cycles(plan);
}

}  // namespace gemmsmith
