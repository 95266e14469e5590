# NVIDIA H100 and H200.
family: hopper
vendor: nvidia
target: sm_90a  # wgmma needs the architecture-specific target
wave_size: 32
features: [wgmma, mma_sync, fma_outer, fma, lane_copies]  # cp.async
fp8: ocp
registers: {per_simd: 512, per_wave: 255}
waves_per_simd: 16
lds:
  per_block: 232448
  per_cu: 233472
  reserved_per_block: 1024
  read_banks: 32
  write_banks: 32
  read_phase: [0, 1, 2, 3, 4, 5, 6, 7]
model:
  compute_units: 132
  dies: 1
  gigahertz: 1.7
  gigabytes_per_second: 3000
  flops_per_cycle: {f16: 4096, bf16: 4096, f32: 256, tf32: 2048, f64: 256, i8: 8192, fp8: 8192}
  costs: h100
