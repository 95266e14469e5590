# f64. The large tile is for matrix cores; FMAs are so slow that a small one keeps them busy.
kernels:
  - {families: [cdna2, cdna3, cdna4], dtypes: &f64 [f64], layouts: &all [rcr, rrr, ccr, crr], tile: [128, 128, 16], waves: [4, 2], pipeline: prefetch}
  - {families: [hopper], dtypes: *f64, layouts: *all, tile: [128, 128, 8], waves: [2, 4], pipeline: streamed}
  - {families: &matrix [cdna2, cdna3, cdna4, hopper], dtypes: *f64, layouts: *all, tile: [64, 64, 16], pipeline: prefetch, memory_ops: [store, partial]}
  - {families: *matrix, ops: [grouped], dtypes: *f64, layouts: [rcr, rrr, crr], tile: [64, 64, 16], pipeline: prefetch}
  - {families: [cdna1, cdna5, rdna3, rdna4], dtypes: *f64, layouts: *all, tile: [64, 64, 8], pipeline: single}
