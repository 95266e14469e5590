#include "select/workload.hpp"

#include <cmath>

namespace gemmsmith {
namespace {

// Of dequantising a weight, as a multiple of int4's.
double effort(const WeightCosts& costs, Weights format) {
  if (format == Weights::int8) return costs.int8;
  if (format == Weights::fp8) return costs.fp8;
  if (format == Weights::mxfp4) return costs.mxfp4;
  return format == Weights::none ? 0 : 1;
}

}  // namespace

Workload::Workload(const Signature& signature, const Table& table)
    : call(signature),
      costs(*table.costs),
      compute_units(call.compute_units),
      wave_size(table.wave_size),
      bytes_per_cycle(table.gigabytes_per_second / table.gigahertz),
      groups(call.groups),
      m(call.m),
      n(call.n),
      k(stored_depth(call.inputs[kA].type, call.k)) {
  if (!call.multiplies) return;
  if (call.grouping == Grouping::ragged_m) groups = std::min(groups, m);
  const bool is_list = call.grouping == Grouping::list;
  if (is_list || call.grouping == Grouping::ragged_m) m /= groups;
  if (call.grouping == Grouping::masked) m = std::max(1.0, m / 4);  // servers leave much room
  if (is_list) n /= groups;
  if (is_list || call.grouping == Grouping::ragged_k) k /= groups;
  for (const Operand operand : {kA, kB}) {
    const bool broadcast =
        call.grouping == Grouping::batch && call.inputs[operand].batch_stride == 0;
    input_bytes[operand] =
        (broadcast ? 1 : groups) * (operand == kA ? m : n) * k * element_bytes(operand);
  }
  read_cycles = costs.shared.read * (input_bytes[kA] + input_bytes[kB]) / bytes_per_cycle;
  write_cycles = groups * m * n * size_of(call.output()) / call.gated_parts() / bytes_per_cycle;
}

double Workload::memory_cycles(int width) const {
  const SharedCosts& c = costs.shared;
  const bool aligned = call.epilogue.aligned;
  const bool in_parts = width < n && (!aligned || width * size_of(call.output()) % kLineBytes != 0);
  return read_cycles + write_cycles * ((aligned ? c.written : c.written_unaligned) +
                                       (in_parts ? c.written_in_parts * 64 / width : 0));
}

double Workload::with_memory(double path, double energy, int width, double busy) const {
  const SharedCosts& c = costs.shared;
  const double memory = memory_cycles(width) * (1 + c.uneven * (1 - busy));
  return overlapped(c.overlap, path, memory, energy + c.memory_energy * memory);
}

double Workload::reduce_cycles(int splits) const {
  const SharedCosts& c = costs.shared;
  const double windows = call.grouping == Grouping::batch ? 0 : 1 + call.groups / wave_size;
  return c.reduce_launch + c.grouped_reduce * windows +
         c.reduce_tile * groups * fast_ceil(m / 8) * fast_ceil(n / 64) / compute_units +
         splits * (c.per_partial +
                   c.reduced * groups * m * n * size_of(call.accumulator()) / bytes_per_cycle);
}

double Workload::pack_cycles(const Plan& plan) const {
  double bytes = 0;
  for (const Operand operand : {kA, kB}) {
    if (!plan.packs[operand]) continue;
    const bool copies = call.inputs[operand].k_major == plan.kernel->k_major[operand];
    bytes += (copies ? costs.shared.packed : costs.shared.packed_transposed) * input_bytes[operand];
  }
  return bytes == 0 ? 0 : costs.shared.pack_launch + bytes / bytes_per_cycle;
}

Tiling::Tiling(const Workload& workload, const Kernel& tiled, const EpilogueCosts& costs)
    : work(workload),
      kernel(tiled),
      tall(other(kernel.narrow_axis)),
      wide(kernel.narrow_axis),
      breadth(work.extent(wide)) {
  const Signature& call = work.call;
  const double in_group = tiles_along(tall, kernel.tile[tall]);
  tile_rows = work.groups * in_group;
  rows = work.extent(tall) / in_group;
  depth = work.k / kernel.tile[2];
  depth = call.grouping == Grouping::ragged_k ? depth + 0.5 : fast_ceil(depth);
  if (is_in_pieces(kernel.types[kA]) && kernel.family == Family::tiled)
    depth *= 1.0 * kPieceProducts / int{kPieces};  // see PieceLoader

  dequantised = effort(work.costs.weights, call.weights) * kernel.tile[1] * kernel.tile[2] / 1024;

  const Epilogue& epilogue = call.epilogue;
  const bool activates = call.custom != nullptr || epilogue.activation != Activation::none;
  if (kernel.memory_op == MemoryOp::store) {
    const bool aligned = epilogue.aligned && (wide == kB || size_of(call.output()) == 2);
    epilogue_cycles = (aligned ? costs.aligned : costs.unaligned) +
                      (epilogue.plain ? 0 : costs.fused) + (activates ? costs.activated : 0);
    store_cycles = (aligned ? costs.store_aligned : costs.store_unaligned) * size_of(call.output());
  } else {
    epilogue_cycles = costs.partial;
    store_cycles = costs.store_partial * size_of(call.accumulator());
  }
  epilogue_cycles *= 1.0 * kernel.accumulator_registers / kernel.tile[wide];
  store_cycles /= kLineBytes;
}

double Tiling::combine_cycles(int width, int splits) const {
  const SharedCosts& c = work.costs.shared;
  const double last_wave =
      1 - (fast_ceil(tiles(width) / work.compute_units) - tiles(width) / work.compute_units);
  const double shares = streams ? 1 + std::min<double>(1 / last_wave, kStreamShares) : splits;
  const double bytes = rows * std::min<double>(width, breadth) * size_of(work.call.accumulator());
  const double shared = streams ? last_wave * work.compute_units : tiles(width);
  const double loaded = streams ? shared * (rows + width) * work.k * size_of(kernel.types[kB]) : 0;
  const double distinct = 2 * std::sqrt(shared * rows * width) * work.k * size_of(kernel.types[kB]);
  const double missed = loaded * std::max(0.0, 1 - c.cached / distinct);
  const double multiple = dequantised == 0 ? 1 : work.costs.weights.combine;
  return multiple * (c.combine_latency + shares * c.per_share) +
         shares * c.share_line * bytes / kLineBytes +
         (c.combined * shared * shares * bytes + c.streamed * missed) / work.bytes_per_cycle;
}

}  // namespace gemmsmith
