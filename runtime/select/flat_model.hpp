// The cost model of the flat kernels, whose blocks load, multiply and store a slab in turn.
#pragma once

#include "select/slabs.hpp"
#include "select/workload.hpp"

namespace gemmsmith {

inline double flat_cycles(const Workload& work, const Kernel& kernel) {
  const FlatCosts& c = work.costs.flat;
  const FlatKernel& flat = kernel.flat;
  const Slabs slabs(work.call, kernel, i64{work.call.compute_units} * kernel.blocks_per_cu);
  const double waves = flat.waves;
  const double share = fast_ceil(static_cast<double>(slabs.count) / work.compute_units);
  const double turns = fast_ceil(share / kernel.blocks_per_cu);

  // One slab, as instructions that its compute unit issues and as the latency of its block.
  double issue = c.wave_slab * waves, latency = c.slab_latency;
  for (const Operand operand : {kA, kB}) {
    const Slabs::Lines lines = slabs.in_lds(operand);
    const double loads =
        fast_ceil(1.0 * slabs.matrices * lines.lines * lines.chunks / work.wave_size);
    issue += loads * (slabs.is_aligned(operand) ? c.aligned_load : c.unaligned_load);
    latency += fast_ceil(loads / waves / flat.in_flight) * c.load_latency;
  }
  const double rows = work.m / slabs.in_matrix;
  const double tiles =
      slabs.matrices * fast_ceil(rows / flat.wave_tile[0]) * fast_ceil(work.n / flat.wave_tile[1]);
  const double units = slabs.matrices * fast_ceil(rows / flat.unit) * fast_ceil(work.n / flat.unit);
  const double steps = fast_ceil(work.k / kernel.tile[2]);
  const bool is_fma = size_of(kernel.types[kA]) == 4;
  const double transposed = !kernel.k_major[kA] + !kernel.k_major[kB];
  const double product =
      tiles *
          (c.tile + steps * c.tile_step + c.addresses * slabs.sharers(kernel) / slabs.matrices) +
      units * (steps * (is_fma ? c.fma_step + transposed * c.gather_step : c.step) +
               (slabs.row_bytes % 4 == 0 ? c.staged : c.staged_halves));
  issue += product + c.store * slabs.matrices * rows * slabs.row_bytes / (16 * work.wave_size);
  latency += c.product_latency * fast_ceil(tiles / waves) * product / tiles;

  const double memory = c.read * work.read_cycles + c.written * work.write_cycles;
  return c.launch + c.ramp * latency +
         overlapped(c.overlap, share * issue, turns * latency, memory);
}

}  // namespace gemmsmith
