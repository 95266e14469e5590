# f64. The large tiles are for matrix cores; FMAs are so slow that a small one keeps them busy.
kernels:
  - {families: [cdna2, cdna3], dtypes: &f64 [f64], layouts: &all [rcr, rrr, ccr, crr], tile: [128, 128, 16], waves: [4, 2], pipeline: prefetch}
  - {families: [cdna4], dtypes: *f64, layouts: *all, tile: [128, 128, 16], waves: [4, 2], pipeline: ring, stages: 4}
  - {families: &cdna [cdna2, cdna3, cdna4], dtypes: *f64, layouts: *all, tile: [64, 64, 16], pipeline: prefetch, memory_ops: &split [store, partial]}
  - {families: *cdna, ops: [grouped], dtypes: *f64, layouts: &ragged [rcr, rrr, crr], tile: [64, 64, 16], pipeline: prefetch}
  - {families: &hopper [hopper], dtypes: *f64, layouts: *all, tile: [128, 128, 32], waves: [4, 2], pipeline: lockstep, stages: 3}
  - {families: *hopper, dtypes: *f64, layouts: *all, tile: [64, 128, 16], waves: [2, 2], pipeline: lockstep, stages: 4, blocks_per_cu: 2}
  - {families: *hopper, dtypes: *f64, layouts: *all, tile: [64, 64, 16], pipeline: lockstep, stages: 4, blocks_per_cu: 3, memory_ops: *split}
  - {families: *hopper, ops: [grouped], dtypes: *f64, layouts: *ragged, tile: [64, 64, 16], pipeline: lockstep, stages: 4, blocks_per_cu: 3}
  - {families: [cdna1, cdna5, rdna3, rdna4], dtypes: *f64, layouts: *all, tile: [64, 64, 8], pipeline: single}
