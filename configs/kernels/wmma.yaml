# RDNA 3 and 4, and gfx1250. Wave tiles of 64x64 and more keep the LDS reads for each WMMA low.
kernels:
  # Large problems
  - {families: [cdna5], tile: [256, 256, 64], waves: [2, 2], instruction: wmma_16x16x32}
  - {families: &wmma [rdna3, rdna4, cdna5], layouts: &all [rcr, rrr, crr, ccr], tile: [256, 128, 32], waves: [4, 2]}
  - {families: *wmma, layouts: *all, tile: [128, 128, 32]}
  - {families: *wmma, ops: [grouped], layouts: [rcr, rrr, crr], tile: [128, 128, 32]}
  - {families: *wmma, tile: [128, 64, 32], waves: [2, 2], epilogue: direct}
  # Few tiles, small M, and batches of tiny matrices
  - {families: *wmma, layouts: [rcr, rrr, crr], tile: [64, 64, 64], memory_ops: &split [store, partial]}
  - {families: *wmma, layouts: [rcr, rrr], tile: [16, 64, 128], pipeline: single, memory_ops: *split}
  - {families: *wmma, ops: [grouped], layouts: [rcr, rrr], tile: [32, 128, 64], pipeline: single}
  - {families: *wmma, layouts: [rcr, rrr], tile: [32, 32, 32], waves: [1, 1], pipeline: single}
  # 8-bit
  - {families: *wmma, dtypes: [i8, fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 64]}
  - {families: *wmma, dtypes: &bytes [i8, fp8], layouts: [rrr], tile: [128, 128, 64]}
  - {families: *wmma, ops: [grouped], dtypes: *bytes, tile: [128, 128, 64]}
  - {families: *wmma, dtypes: *bytes, tile: [16, 64, 256], pipeline: single, memory_ops: *split}
  # f32
  - {families: *wmma, dtypes: [f32], layouts: *all, tile: [128, 128, 16], waves: [4, 2], pipeline: single}
