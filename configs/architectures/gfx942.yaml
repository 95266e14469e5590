# MI300X, MI325X, MI300A, MI308X. This file documents the keys.
# A file that `extends` another gives only what differs, also within `registers`, `lds` and `model`.
family: cdna3
vendor: amd
kind: dcgpu  # as in TheRock's families: dcgpu for a data centre, dgpu for a card, igpu for an APU
generic: gfx9-4-generic  # the generic target of LLVM that covers this chip
wave_size: 64
features: [mfma, mfma_f64, mfma_bf16, mfma_8bit, mfma_xf32]  # see instructions.yaml
fp8: fnuz
buffer_flags: 0x00020000  # word 3 of a buffer descriptor
# Counts are per lane. With AGPRs, half are a second file that holds only accumulators.
registers: {per_simd: 512, per_wave: 512, granule: 8, agprs: optional}
waves_per_simd: 8
lds:
  per_block: 65536
  per_cu: 65536
  read_banks: 32
  write_banks: 32
  read_phase: [0, 1, 2, 3, 20, 21, 22, 23]  # lanes served with lane 0 in a 16-byte read
# Published figures of the largest product. They steer the choice of kernel, never a result.
model:
  compute_units: 304
  dies: 8
  gigahertz: 2.1
  gigabytes_per_second: 5300
  flops_per_cycle: {f16: 2048, bf16: 2048, f32: 256, tf32: 1024, f64: 256, i8: 4096, fp8: 4096}  # per compute unit
  costs: gfx942  # the file in configs/costs
