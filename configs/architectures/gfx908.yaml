# MI100.
extends: gfx90a
family: cdna1
features: [mfma, fma_f64_wave64, mfma_early]
registers: {per_simd: 512, per_wave: 512, granule: 4, agprs: required}
model:
  compute_units: 120
  dies: 1
  gigahertz: 1.5
  gigabytes_per_second: 1230
  flops_per_cycle: {f16: 1024, bf16: 512, f32: 256, f64: 64, i8: 1024}
