# MI210, MI250, MI250X (one GCD).
extends: gfx942
family: cdna2
generic: null
features: [mfma, mfma_f64, mfma_bf16, mfma_early]
fp8: null
model:
  compute_units: 104
  dies: 1
  gigahertz: 1.7
  gigabytes_per_second: 1600
  flops_per_cycle: {f16: 1024, bf16: 1024, f32: 256, f64: 256, i8: 1024}
