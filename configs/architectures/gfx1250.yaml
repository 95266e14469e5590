# MI455X. It has WMMA and no MFMA. The LDS phases are unconfirmed; they affect only speed.
family: cdna5
vendor: amd
kind: dcgpu
generic: gfx12-5-generic
wave_size: 32
features: [wmma_gfx1250, fma_f64, box_copies]  # the tensor data mover
fp8: ocp
buffer_flags: 0
registers: {per_simd: 1024, per_wave: 1024, granule: 16}
waves_per_simd: 16
lds:
  per_block: 327680
  per_cu: 327680
  read_banks: 64
  write_banks: 64
  read_phase: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]
model:
  compute_units: 256
  dies: 8
  gigahertz: 2.4
  gigabytes_per_second: 23300
  flops_per_cycle: {f16: 8192, bf16: 8192, f32: 512, f64: 8, i8: 8192, fp8: 16384}
  costs: gfx950
