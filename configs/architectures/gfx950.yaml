# MI350X, MI355X.
extends: gfx942
family: cdna4
features: [mfma, mfma_f64, mfma_bf16, mfma_8bit, mfma_double_k, mfma_f8f6f4, ds_read_tr, lane_copies]  # 16 bytes to LDS
fp8: ocp
lds:
  per_block: 163840
  per_cu: 163840
  read_banks: 64
  write_banks: 32
  read_phase: [0, 1, 2, 3, 12, 13, 14, 15, 20, 21, 22, 23, 24, 25, 26, 27]
model:
  compute_units: 256
  dies: 8
  gigahertz: 2.4
  gigabytes_per_second: 8000
  flops_per_cycle: {f16: 4096, bf16: 4096, f32: 256, f64: 128, i8: 8192, fp8: 8192}
  costs: gfx950
