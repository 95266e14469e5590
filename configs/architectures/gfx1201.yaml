# Radeon RX 9070 and AI PRO R9700.
extends: gfx1100
family: rdna4
generic: gfx12-generic
features: [wmma_gfx12, fma_f64, transposing_loads, fma]
fp8: ocp
lds:
  per_block: 65536
  per_cu: 131072
  read_banks: 32
  write_banks: 32
  read_phase: [0, 1, 2, 3, 4, 5, 6, 7]
model:
  compute_units: 32
  dies: 1
  gigahertz: 2.97
  gigabytes_per_second: 640
  flops_per_cycle: {f16: 2048, bf16: 2048, f32: 256, f64: 8, i8: 4096, fp8: 4096}
