# Radeon 8060S.
extends: gfx1100
model:
  compute_units: 20
  dies: 1
  gigahertz: 2.9
  gigabytes_per_second: 256
  flops_per_cycle: {f16: 1024, bf16: 1024, f32: 256, i8: 1024}
