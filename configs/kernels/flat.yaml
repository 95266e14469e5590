# Batches of small matrices. The fewer blocks on a compute unit, the larger the slab that each holds.
kernels:
  - {families: &hopper [hopper], layouts: &all [rcr, rrr, crr, ccr], pipeline: flat, tile: [64, 128, 16], waves: [2, 4], blocks_per_cu: 4}
  - {families: *hopper, layouts: *all, pipeline: flat, tile: [64, 128, 16], waves: [2, 4], blocks_per_cu: 3}
  - {families: *hopper, layouts: *all, pipeline: flat, tile: [64, 64, 16], waves: [2, 2], blocks_per_cu: 8}
  - {families: *hopper, dtypes: [f32], layouts: *all, pipeline: flat, tile: [64, 128, 16], waves: [2, 4], blocks_per_cu: 2}
  - {families: [cdna1, cdna2, cdna3], dtypes: &floats [f16, bf16, f32], layouts: *all, pipeline: flat, tile: [64, 64, 16], waves: [2, 2], blocks_per_cu: 2}
  - {families: [cdna4, rdna3, rdna4, cdna5], dtypes: *floats, layouts: *all, pipeline: flat, tile: [64, 64, 16], waves: [2, 2], blocks_per_cu: 4}
