# NVIDIA Hopper. Tile widths that are not powers of two let the last wave of tiles fill the GPU.
kernels:
  # f16 and bf16
  - {families: &hopper [hopper], layouts: &all [rcr, rrr, crr, ccr], tile: [128, 256, 64], cluster: [2, 1]}
  - {families: *hopper, ops: &both [gemm, grouped], layouts: *all, tile: [128, 256, 64]}
  - {families: *hopper, ops: *both, layouts: *all, tile: [128, 128, 64], memory_ops: &split [store, partial]}
  - {families: *hopper, ops: *both, layouts: *all, tile: [64, 64, 64], blocks_per_cu: 2, memory_ops: *split}
  - {families: *hopper, ops: [grouped], layouts: [rcr, crr], tile: [128, 256, 64], cluster: [1, 2]}
  - {families: *hopper, tile: [128, 208, 64], cluster: [2, 1]}
  - {families: *hopper, tile: [256, 128, 64], cluster: [1, 2]}
  - {families: *hopper, layouts: *all, tile: [32, 32, 32], waves: [1, 1], pipeline: single}
  - {families: *hopper, ops: *both, tile: [128, 128, 32], pipeline: prefetch}
  - {families: *hopper, tile: [128, 128, 32], pipeline: double}
  # 8-bit
  - {families: *hopper, ops: *both, dtypes: [i8], tile: [128, 256, 128], cluster: [2, 1]}
  - {families: *hopper, ops: *both, dtypes: [fp8], tile: [256, 128, 128], cluster: [1, 2]}
  - {families: *hopper, ops: *both, dtypes: [i8, fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 128]}
  - {families: *hopper, dtypes: [i8, fp8], tile: [64, 64, 128], blocks_per_cu: 2, memory_ops: *split}
  # f32
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [128, 128, 16], waves: [4, 2], pipeline: single}
