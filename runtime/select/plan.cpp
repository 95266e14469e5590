#include "select/plan.hpp"

#include <utility>

#include "error.hpp"

namespace gemmsmith {

PackedInput::PackedInput(const Signature& call, const Kernel& kernel, Operand operand)
    : batch(call.inputs[operand].batch_stride == 0 ? 1 : call.batch()),
      lines(call.rows(operand)),
      length(stored_depth(kernel.types[operand], call.k)) {
  if (!kernel.k_major[operand]) std::swap(lines, length);
  const i64 line_bytes = length * size_of(kernel.types[operand]);
  stride = round_up(line_bytes, line_bytes > 512 ? 128 : 16);  // long lines start on a cache line
}

Shares::Shares(const Signature& call, const Plan& plan) {
  const Kernel& kernel = *plan.kernel;
  const i64 all = call.groups * divide_up(call.m, cluster_extent(kernel, kA, plan.width)) *
                  divide_up(call.n, cluster_extent(kernel, kB, plan.width));
  const i64 workers = std::max(call.compute_units / (kernel.cluster[0] * kernel.cluster[1]), 1);
  depth = divide_up(call.k, kernel.tile[2]);
  tiles = plan.stream_k ? all % workers : all;
  whole = all - tiles;
  if (plan.stream_k) {
    run = std::max(divide_up(tiles * depth, workers), divide_up(depth, kStreamShares));
  } else {
    run = divide_up(depth, plan.splits);
    depth = round_up(depth, run);
  }
  require(static_cast<double>(tiles + 1) * depth + whole < 0x1p31,
          "this call has too many tiles to split K");
  runs = divide_up(tiles * depth, run);
}

i64 WorkspaceLayout::partial_bytes(const Call& call, const Problem& problem) {
  const i64 outputs = call.grouping == Grouping::ragged_m ? 1 : call.batch();
  return outputs * problem.m * partial_row_bytes(call, problem);
}

WorkspaceLayout::WorkspaceLayout(const Call& call, const Plan& plan) {
  const auto take = [&](i64 size) {
    return std::exchange(bytes, bytes + round_up(size, kAlignment));
  };
  if (call.grouping == Grouping::list) list = take(call.groups * i64{sizeof(Problem)});
  if (plan.dynamic_tiles) tile_counter = take(sizeof(u32));
  if (plan.is_emulated()) flag = take(sizeof(u64));
  for (const Operand operand : {kA, kB}) {
    if (!plan.packs[operand]) continue;
    packed[operand] = take(PackedInput(call, *plan.kernel, operand).bytes());
  }
  if (plan.partials() > 0) {
    for (const Problem& problem : call.problems()) split_stride += partial_bytes(call, problem);
    require(split_stride < (i64{1} << 50), "the workspace of this split-K call overflows");
    partials = take(plan.partials() * split_stride);
  }
  if (plan.combines()) {
    const Kernel& kernel = *plan.kernel;
    const Shares shares(call, plan);
    const i64 blocks = i64{kernel.cluster[0]} * kernel.cluster[1];
    // Never empty, or the call would come back without a workspace.
    counters =
        take(std::max<i64>(shares.tiles, 1) * blocks * (kernel.threads / 32) * i64{sizeof(u64)});
    partials = take((shares.runs + shares.tiles) * blocks * kernel.tile[0] * kernel.tile[1] *
                    size_of(call.accumulator()));
  }
  if (bytes > 0) bytes += kAlignment;
}

}  // namespace gemmsmith
