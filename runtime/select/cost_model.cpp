#include "select/cost_model.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

#include "select/costs.hpp"

namespace gemmsmith {
namespace {

using namespace costs;

constexpr int kLineBytes = 128;
constexpr double kSimds = 4;  // in a compute unit

template <class... Times>
double overlapped(double share, Times... times) {
  return (1 - share) * std::max({times...}) + share * (times + ...);
}

// Much quicker than std::ceil where the CPU's rounding instruction cannot be assumed.
double fast_ceil(double x) {
  const auto truncated = static_cast<double>(static_cast<i64>(x));
  return truncated < x ? truncated + 1 : truncated;
}

int halvings(i64 stride) {
  return stride % 16 != 0 ? 0 : 7 - std::countr_zero(static_cast<u64>(stride | kLineBytes));
}

}  // namespace

CostModel::CostModel(const Call& call, const Table& table, int compute_units)
    : call_(call),
      compute_units_(compute_units),
      bytes_per_cycle_(table.gigabytes_per_second / table.gigahertz),
      wave_size_(table.wave_size),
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
    const i64 stride = call.inputs[operand].widest_stride;
    halvings_[operand] = halvings(stride);
  }
  read_cycles_ = kRead * (input_bytes_[kA] + input_bytes_[kB]) / bytes_per_cycle_;
  write_cycles_ =
      groups_ * m_ * n_ * size_of(call.output()) / call.gated_parts() / bytes_per_cycle_;
}

bool CostModel::is_cheap_to_pack(Operand operand) const {
  return (halvings_[operand] > 1 ? 3 : 8) * input_bytes_[operand] <
         input_bytes_[operand == kA ? kB : kA];
}

CostModel::Tiling CostModel::tiling(const Plan& plan) const {
  const Kernel& kernel = *plan.kernel;
  const auto [tile_m, tile_n, tile_k] = kernel.tile;
  const int cluster_m = kernel.cluster[0];
  const bool uses_tma = kernel.loader == Loader::tma;
  // A ragged group ends, on average, half way through a tile.
  const bool ragged_m = call_.grouping == Grouping::ragged_m;
  const double down = m_ / (tile_m * cluster_m);
  const double tile_rows = cluster_m * (ragged_m ? std::max(1.0, down + 0.5) : fast_ceil(down));
  const double rows = m_ / tile_rows;
  // A warpgroup with no rows leaves the tensor cores to the others.
  const double busy = !uses_tma || kernel.teams > 1
                          ? tile_m
                          : std::min<double>(tile_m, ragged_m ? std::max(64.0, rows + 32)
                                                              : 64 * fast_ceil(m_ / 64));
  const double matrix = uses_tma ? (kernel.a >= Element::fp8 ? kPromotedMatrix : kTmaMatrix)
                        : kernel.a == Element::f32 ? kFmaMatrix
                                                   : kStagedMatrix;
  const bool stores = kernel.memory_op == MemoryOp::store;
  const Epilogue& epilogue = call_.epilogue;
  const auto by_path = [&](double partial, double staged, double boxes, double shifted) {
    return !stores ? partial : !epilogue.aligned ? shifted : uses_tma ? boxes : staged;
  };
  const bool activates = call_.custom != nullptr || epilogue.activation != Activation::none;
  const double sum = by_path(kPartialSum, kStagedSum, kBoxSum, kShiftedSum) +
                     (stores && !epilogue.plain ? kFusedSum : 0) +
                     (stores && activates ? kActivatedSum : 0);
  const double store = by_path(kPartialStore, kStagedStore, kBoxStore, kShiftedStore) *
                       (stores ? size_of(call_.output()) : 4);
  const auto factor = [&](Operand operand, double extent) {
    if (kernel.loader == Loader::vector)
      return kStagedRead * tile_k * size_of(kernel.a) / kLineBytes;
    if (!uses_tma) return tile_k * (lies_along_k(operand) ? kScalarAlongK : kScalarAcrossK);
    const int halvings = plan.packs[operand] ? 0 : halvings_[operand];
    if (kernel.k_major[operand]) return 1 + kStraddle * halvings;
    // The last box holds up its block, or is a share of the work of all.
    const double boxes = std::min<double>(
        fast_ceil(extent / 64),
        call_.batch() > 1 || extent < 1024 ? fast_ceil(kernel.tile[operand] / 64.0) : 64);
    return 1 + kTransposedStraddle * halvings +
           (fast_ceil(extent / 64) * 64 > extent ? kZeroFill / boxes : 0);
  };
  return {
      .tile_rows = groups_ * tile_rows,
      .rows = rows,
      .k_tiles = call_.grouping == Grouping::ragged_k ? k_ / tile_k + 0.5 : fast_ceil(k_ / tile_k),
      .matrix_cycles = kernel.tile_cycles * matrix * busy / (tile_m * tile_n),
      .busy_rows = busy,
      .a_lines = uses_tma && !kernel.k_major[kA] && m_ < tile_m ? 64 * fast_ceil(m_ / 64) : rows,
      .fetch_factors = {factor(kA, m_), factor(kB, n_)},
      .epilogue_cycles = sum * kernel.accumulator_registers / tile_n,
      .store_cycles = (uses_tma || !stores ? rows : (rows + tile_m) / 2) * store / kLineBytes};
}

double CostModel::tiles(const Kernel& kernel, const Tiling& tiling, int width) const {
  return tiling.tile_rows * kernel.cluster[1] * fast_ceil(n_ / (width * kernel.cluster[1]));
}

// The narrowest tile width that covers N in at most `tile_columns` tiles.
int CostModel::width_for(const Kernel& kernel, double tile_columns) const {
  const int clusters =
      std::max(1, static_cast<int>(std::min(tile_columns, n_)) / kernel.cluster[1]);
  const double steps = fast_ceil(n_ / (1.0 * clusters * kernel.cluster[1] * kernel.width_step));
  return static_cast<int>(std::min<double>(steps * kernel.width_step, kernel.tile[1]));
}

CostModel::KTile CostModel::k_tile(const Kernel& kernel, const Tiling& tiling, int width,
                                   double columns, double active) const {
  const double matrix = tiling.matrix_cycles * columns;
  const double a = tiling.a_lines * tiling.fetch_factors[kA];
  if (kernel.loader != Loader::tma) {
    const bool loads_scalars = kernel.loader == Loader::scalar;
    const double load =
        a + std::min(columns, n_) * tiling.fetch_factors[kB] +
        (loads_scalars ? kScalarIssue * (kernel.tile[0] + columns) * kernel.tile[2] : 0);
    // Loads can issue during matrix instructions, but FMAs and scalar loads take every issue slot.
    const bool is_busy = loads_scalars || kernel.a == Element::f32;
    const double shared = overlapped(is_busy ? 1 : kStagedOverlap, matrix, load);
    const double idle = std::max(1.0, (is_busy ? kAloneIssue : 1) * kSimds / waves(kernel));
    return {.shared = shared,
            .own = std::max(idle * shared, kStagedLatency / kernel.stages),
            .energy = kMatrixEnergy * matrix};
  }
  const double reads = tiling.busy_rows * (1 + columns / 64);
  const double b_lines = kernel.k_major[kB] ? columns : 64 * fast_ceil(columns / 64);
  const int shifted =
      kernel.k_major[kB] || width >= n_ ? 0 : std::max(0, halvings(i64{2} * width) - halvings_[kB]);
  const double b = b_lines * (tiling.fetch_factors[kB] + kTransposedStraddle * shifted);
  const double fetched = (kernel.cluster[1] > 1 ? a / 2 : a) + (kernel.cluster[0] > 1 ? b / 2 : b);
  const double load =
      fetched * (kFetch + kBusyCacheRead * active) + (tiling.a_lines + b_lines) * kArrival;
  const double stage_bytes = std::max<double>(tiling.rows + b_lines, kernel.tile[0]) * kLineBytes;
  const double shared = overlapped(kLoopOverlap, matrix, kOperandRead * reads, load);
  return {
      .shared = shared,
      .own = overlapped(kLoopOverlap, shared, kMinKTile,
                        kLoadLatency * stage_bytes / kernel.ring_bytes),
      .energy = kMatrixEnergy * matrix + kOperandEnergy * reads +
                kCacheEnergy * (tiling.a_lines / kernel.cluster[1] + b_lines / kernel.cluster[0])};
}

double CostModel::memory_cycles(int width) const {
  const bool aligned = call_.epilogue.aligned;
  const bool in_parts =
      width < n_ && (!aligned || width * size_of(call_.output()) % kLineBytes != 0);
  const double written =
      (aligned ? kWritten : kWrittenShifted) + (in_parts ? kWrittenInParts * 64 / width : 0);
  return read_cycles_ + write_cycles_ * written;
}

double CostModel::gemm_cycles(const Kernel& kernel, const Tiling& tiling, int width,
                              int splits) const {
  const bool uses_tma = kernel.loader == Loader::tma;
  const double count = tiles(kernel, tiling, width);
  const double share = count * splits / compute_units_;
  const double rounds =
      call_.grouping >= Grouping::ragged_m ? std::max(1.0, share + 0.5) : fast_ceil(share);
  // The slowest block has one tile of the full width, and then its share of the edges.
  const double average = n_ * tiling.tile_rows / count;
  const double columns =
      uses_tma ? average + (std::min<double>(width, n_ + 8) - average) / rounds : width;
  const KTile step = k_tile(kernel, tiling, width, columns, std::min(1.0, share));

  const double k_tiles = splits == 1 ? tiling.k_tiles : fast_ceil(tiling.k_tiles / splits);
  const double store = tiling.store_cycles * columns + (uses_tma ? 0 : kWaveTile * waves(kernel));
  const double epilogue =
      tiling.epilogue_cycles * (uses_tma ? 64 * fast_ceil(columns / 64 - 0.1) : columns) +
      (uses_tma ? kTmaTile : kStagedTile);
  // Blocks and ping-pong consumers hide each other's waits and epilogues, though only one consumer
  // runs its main loop at a time.
  const double blocks = std::min<double>(rounds, kernel.blocks_per_cu);
  const double together = std::min<double>(rounds, kernel.blocks_per_cu * kernel.teams);
  const double tile = overlapped(kTileOverlap, (k_tiles * step.own + store + epilogue) / together,
                                 k_tiles * (kernel.teams > 1 ? step.own : step.shared) + store,
                                 uses_tma ? (k_tiles * kMinKTile + kProducerTile) / blocks : 0);
  const double path =
      (rounds - 1) * tile + std::max(tile, k_tiles * step.shared + store + epilogue);
  const double memory = memory_cycles(width) * (1 + kUneven * (1 - share / rounds));
  const double energy = share * k_tiles * step.energy + kMemoryEnergy * memory;
  const double handicap = (uses_tma && width < n_ && width % 64 != 0 ? kOddWidth : 0) +
                          (kernel.cluster[1] > 1 ? kSharedA : 0);
  return (1 + handicap) * overlapped(kCallOverlap, path, memory, energy) +
         kLastStore * tiling.rows * columns / 64 + kLaunch +
         (kernel.blocks_per_cu == 1 ? kAloneLaunch : 0) +
         kClusterLaunch * (kernel.cluster[0] * kernel.cluster[1] - 1);
}

double CostModel::reduce_cycles(int splits) const {
  return kReduceLaunch +
         kReduceTile * groups_ * fast_ceil(m_ / 8) * fast_ceil(n_ / 64) / compute_units_ +
         splits * (kPerPartial + kReduced * groups_ * m_ * n_ * 4 / bytes_per_cycle_);
}

double CostModel::pack_cycles(const Plan& plan) const {
  double bytes = 0;
  for (const Operand operand : {kA, kB}) {
    if (!plan.packs[operand]) continue;
    const bool copies = lies_along_k(operand) == plan.kernel->k_major[operand];
    bytes += (copies ? kPacked : kTransposed) * input_bytes_[operand];
  }
  return bytes == 0 ? 0 : kPackLaunch + bytes / bytes_per_cycle_;
}

double CostModel::utilisation(const Plan& plan) const {
  const double share = tiles(*plan.kernel, tiling(plan), plan.width) / compute_units_;
  return share < 1 ? 1 : share / fast_ceil(share);
}

Tail CostModel::whole_waves(const Plan& plan) const {
  const Kernel& kernel = *plan.kernel;
  const double tiles = this->tiles(kernel, tiling(plan), plan.width);
  const double kept = std::floor(tiles / compute_units_) * compute_units_;
  Tail best;
  double most = 0;
  for (const Axis axis : {Axis::batch, Axis::rows, Axis::columns}) {
    const int index = static_cast<int>(axis);
    const int unit = axis == Axis::batch ? 1
                                         : (axis == Axis::rows ? kernel.tile[0] : plan.width) *
                                               kernel.cluster[index];
    const double units = fast_ceil(1.0 * call_.extent(axis) / unit);
    const double taken = std::floor(kept / (tiles / units));
    if (taken < units && taken / units > most && (axis == Axis::batch || unit % 16 == 0)) {
      most = taken / units;
      best = {axis, static_cast<int>(taken) * unit};
    }
  }
  return best;
}

double CostModel::floor(const Plan& plan) const {
  const Kernel& kernel = *plan.kernel;
  const double operands =
      groups_ * m_ * n_ * k_ / (compute_units_ * kernel.tile[0] * kernel.tile[1] * kernel.tile[2]);
  const double lines =
      (kernel.tile[0] + kernel.tile[1]) * kernel.tile[2] * size_of(kernel.a) * (1.0 / kLineBytes);
  const double line_cycles = kernel.loader == Loader::tma ? kArrival
                             : kernel.loader == Loader::vector
                                 ? kStagedRead
                                 : kScalarAcrossK * kLineBytes / size_of(kernel.a);
  const double step =
      std::max(kernel.tile_cycles * std::min(kTmaMatrix, kPromotedMatrix), lines * line_cycles);
  return std::max(operands * step, read_cycles_ + kWritten * write_cycles_) + kLaunch +
         pack_cycles(plan) + (plan.reduces() ? reduce_cycles(1) : 0);
}

void CostModel::complete(Plan& plan, int split_k, int tile_width) const {
  const Kernel& kernel = *plan.kernel;
  const Tiling tiles = tiling(plan);
  plan.cycles = std::numeric_limits<double>::infinity();
  const auto weigh = [&](int width, int splits) {
    const double cycles =
        gemm_cycles(kernel, tiles, width, splits) + (plan.reduces() ? reduce_cycles(splits) : 0);
    if (cycles >= plan.cycles) return;
    plan.cycles = cycles;
    plan.width = width;
    plan.splits = splits;
  };
  // Try only the splits that just fill half of the compute units, or all of them 1, 2 or 4 times.
  const auto weigh_splits = [&](int width) {
    if (!plan.reduces() || split_k != 0) return weigh(width, std::max(split_k, 1));
    const double filling = compute_units_ / this->tiles(kernel, tiles, width);
    int previous = 0;
    for (const double fills : {0.5, 1.0, 2.0, 4.0}) {
      const int splits = static_cast<int>(std::max(1.0, std::min(fills * filling, tiles.k_tiles)));
      if (std::exchange(previous, splits) != splits) weigh(width, splits);
    }
  };
  const int widest = tile_width ? tile_width : kernel.tile[1];
  weigh_splits(widest);
  if (tile_width == 0 && kernel.width_step < widest) {
    // Likewise try the widths that fill the compute units, and one that keeps whole cache lines.
    const double fewest = this->tiles(kernel, tiles, widest);
    const double in_a_wave = compute_units_ / tiles.tile_rows;
    const double columns =
        plan.reduces() ? fewest / tiles.tile_rows : fast_ceil(fewest / compute_units_) * in_a_wave;
    const int filling = width_for(kernel, columns);
    const int rounded = std::min(widest, (filling + 63) / 64 * 64);
    const int next = width_for(kernel, plan.reduces() ? 2 * columns : columns + in_a_wave);
    if (filling < widest) weigh_splits(filling);
    if (filling < rounded && rounded < widest) weigh_splits(rounded);
    if (next < filling) weigh_splits(next);
  }
  plan.cycles += pack_cycles(plan);
  // A cluster would have to share its dynamic tile index, and clearing the counter takes a launch.
  constexpr double kLongEnough = 150000;
  plan.dynamic_tiles =
      kernel.loader == Loader::tma && kernel.cluster[0] * kernel.cluster[1] == 1 &&
      this->tiles(kernel, tiles, plan.width) > 2 * compute_units_ &&
      (call_.grouping == Grouping::batch ? plan.cycles > kLongEnough && k_ >= 128 : k_ >= 256);
}

}  // namespace gemmsmith
