# Radeon RX 7900, PRO W7900 and W7800. On RDNA a "compute unit" is a WGP, as HIP counts them.
family: rdna3
vendor: amd
kind: dgpu
generic: gfx11-generic
wave_size: 32
features: [wmma_gfx11, fma_f64, fma]
fp8: null
buffer_flags: 0x31004000
registers: {per_simd: 1536, per_wave: 256, granule: 24}
waves_per_simd: 16
lds:
  per_block: 65536
  per_cu: 131072
  read_banks: 32
  write_banks: 32
  read_phase: [0, 1, 2, 3, 20, 21, 22, 23]
model:
  compute_units: 48
  dies: 1
  gigahertz: 2.5
  gigabytes_per_second: 960
  flops_per_cycle: {f16: 1024, bf16: 1024, f32: 256, f64: 8, i8: 1024}
  costs: gfx1100
