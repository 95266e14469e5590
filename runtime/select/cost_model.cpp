#include "select/cost_model.hpp"

#include <cmath>
#include <type_traits>
#include <utility>

#include "select/flat_model.hpp"
#include "select/skinny_model.hpp"
#include "select/tiled_model.hpp"
#include "select/wgmma_model.hpp"

namespace gemmsmith {
namespace {

template <class Body>
auto with_model(const Kernel& kernel, Body body) {
  if (kernel.family == Family::wgmma) return body(std::type_identity<WgmmaModel>{});
  if (kernel.family == Family::skinny) return body(std::type_identity<SkinnyModel>{});
  return body(std::type_identity<TiledModel>{});
}

// The least width that covers the narrow axis in at most `count` tiles.
int width_for(const Tiling& tiling, double count) {
  const Kernel& kernel = tiling.kernel;
  const int cluster = kernel.cluster[tiling.wide];
  const int clusters = std::max(1, static_cast<int>(std::min(count, tiling.breadth)) / cluster);
  const double steps = fast_ceil(tiling.breadth / (1.0 * clusters * cluster * kernel.width_step));
  return static_cast<int>(std::min<double>(steps * kernel.width_step, kernel.tile[tiling.wide]));
}

// Sets the plan's width only if it finds a way that takes fewer than the plan's cycles.
template <class Model>
void complete(Model model, Plan& plan, int split_k, int tile_width) {
  const Kernel& kernel = model.kernel;
  const Workload& work = model.work;
  const auto weigh = [&](int width, int splits, bool stream_k) {
    model.streams = stream_k;
    const bool shares = !plan.reduces() && (splits > 1 || stream_k);
    // With less than a wave of tiles, stream-K is a split into parts that need not be whole.
    const double parts =
        stream_k
            ? std::clamp<double>((work.compute_units - 0.5) / model.tiles(width), 1, kStreamShares)
            : splits;
    const double cycles =
        model.cycles(width, parts) + (plan.reduces() ? work.reduce_cycles(splits)
                                      : shares       ? model.combine_cycles(width, splits)
                                                     : 0);
    if (cycles >= plan.cycles) return;
    plan.cycles = cycles;
    plan.width = width;
    plan.splits = splits;
    plan.stream_k = stream_k;
  };
  const bool may_combine = kernel.combines && work.call.has_workspace && model.depth >= 8;
  const auto weigh_splits = [&](int width, bool may_share) {
    if (split_k != 0 || work.call.stream_k)
      return weigh(width, std::max(split_k, 1), work.call.stream_k);
    if (!plan.reduces()) weigh(width, 1, false);
    if (!plan.reduces() && !(may_combine && may_share)) return;
    // Try only the splits that just fill half of the compute units, or all of them 1, 2 or 4 times.
    const double filling = work.compute_units / model.tiles(width);
    int previous = plan.reduces() ? 0 : 1;
    for (const double fills : {0.5, 1.0, 2.0, 4.0}) {
      if (!plan.reduces() && fills > kernel.blocks_per_cu) break;
      const int splits = static_cast<int>(std::max(1.0, std::min(fills * filling, model.depth)));
      if (std::exchange(previous, splits) != splits) weigh(width, splits, false);
    }
    const double gain =
        filling < 1 ? filling * fast_ceil(1 / filling) : filling / static_cast<int>(filling);
    if (!plan.reduces() && filling < 3 && gain > 1.05) weigh(width, 1, true);
  };
  const int widest = tile_width ? tile_width : kernel.tile[model.wide];
  if (tile_width != 0 || kernel.width_step == widest) {
    weigh_splits(widest, true);
  } else {
    // Likewise try the widths that fill the compute units, and one that keeps whole cache lines.
    const double fewest = model.tiles(widest);
    const double in_a_wave = work.compute_units / model.tile_rows;
    const double columns = plan.reduces() ? fewest / model.tile_rows
                                          : fast_ceil(fewest / work.compute_units) * in_a_wave;
    const int filling = width_for(model, columns);
    const int rounded = std::min(widest, (filling + 63) / 64 * 64);
    const int next = width_for(model, plan.reduces() ? 2 * columns : columns + in_a_wave);
    weigh_splits(filling, plan.reduces() || filling == rounded);
    if (filling < rounded) weigh_splits(rounded, true);
    // A wider tile pays only if it splits K.
    if (rounded < widest && (split_k > 1 || 2 * fewest <= work.compute_units))
      weigh_splits(widest, true);
    if (next < filling) weigh_splits(next, plan.reduces());
  }
  if (plan.width == 0) return;
  // A cluster would have to share its dynamic tile index. Clearing the counter takes a launch,
  // which costs some 3 us, and each tile waits for its index.
  constexpr double kLongEnough = 150000;
  plan.dynamic_tiles = kernel.family == Family::wgmma &&
                       kernel.cluster[0] * kernel.cluster[1] == 1 && work.call.has_workspace &&
                       !plan.combines() && model.tiles(plan.width) > 2 * work.compute_units &&
                       plan.cycles > kLongEnough &&
                       work.k >= (work.call.grouping == Grouping::batch ? 128 : 256);
}

}  // namespace

bool complete(const Workload& work, Plan& plan, int split_k, int width, double limit) {
  const Kernel& kernel = *plan.kernel;
  if (kernel.family == Family::flat) {
    plan.width = kernel.tile[1];
    plan.cycles = flat_cycles(work, kernel);
    return plan.cycles < limit;
  }
  const double k_tiles = work.groups * work.m * work.n * work.k /
                         (work.compute_units * kernel.tile[0] * kernel.tile[1] * kernel.tile[2]);
  const double packing = work.pack_cycles(plan);
  return with_model(kernel, [&]<class Model>(std::type_identity<Model>) {
    const double least = k_tiles * Model::least_k_tile(work.costs, kernel) +
                         Model::least_launch(work.costs) +
                         (plan.reduces() ? work.costs.shared.reduce_launch : 0);
    plan.cycles = limit - packing;
    if (least < plan.cycles) complete(Model(work, plan), plan, split_k, width);
    plan.cycles += packing;
    return plan.width != 0;
  });
}

}  // namespace gemmsmith
