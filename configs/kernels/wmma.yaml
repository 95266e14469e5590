# RDNA 3 and 4, and gfx1250. Wave tiles of 64x64 and more keep the LDS reads for each WMMA low.
# An entry that names no pipeline gets the deepest that its registers allow, or on gfx1250 `ring`.
kernels:
  # Large problems
  - {families: &rdna [rdna3, rdna4], layouts: [rcr, rrr, ccr], tile: [256, 128, 32], waves: [4, 2]}
  - {families: *rdna, layouts: [crr], tile: [256, 256, 32], waves: [4, 4]}
  - {families: *rdna, layouts: &all [rcr, rrr, crr, ccr], tile: [128, 128, 32]}
  - {families: *rdna, ops: [grouped], layouts: [rcr, rrr], tile: [256, 128, 32], waves: [4, 2]}
  - {families: *rdna, ops: [grouped], layouts: [crr], tile: [128, 128, 32]}
  - {families: [cdna5], layouts: *all, tile: [256, 256, 64], waves: [2, 2], instruction: wmma_16x16x32, stages: 4}
  - {families: [cdna5], ops: [grouped], layouts: &ragged [rcr, rrr, crr], tile: [256, 256, 64], waves: [2, 2], stages: 4}
  - {families: [cdna5], layouts: *all, tile: [128, 128, 64]}
  - {families: [cdna5], ops: [grouped], layouts: *ragged, tile: [128, 128, 64]}
  - {families: &wmma [rdna3, rdna4, cdna5], tile: [64, 64, 64], pipeline: prefetch, epilogue: direct}
  # Few tiles, small M, and batches of tiny matrices
  - {families: *wmma, layouts: *ragged, tile: [64, 64, 64], memory_ops: &split [store, partial]}
  - {families: *wmma, layouts: [rcr, rrr], tile: [16, 64, 128], pipeline: single, memory_ops: *split}
  - {families: *wmma, ops: [grouped], layouts: [rcr, rrr], tile: [32, 128, 64], pipeline: single}
  - {families: *wmma, layouts: [rcr, rrr], tile: [32, 32, 32], waves: [1, 1], pipeline: single}
  # Small M with an unaligned B, which is read too seldom to pay for packing
  - {families: *wmma, layouts: [any], tile: [16, 64, 64], waves: [1, 4], pipeline: single, memory_ops: *split}
  # 8-bit
  - {families: *rdna, dtypes: &narrow [i8, fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 64]}
  - {families: *rdna, dtypes: &bytes [i8, fp8], layouts: [rrr], tile: [128, 128, 64]}
  - {families: *rdna, ops: [grouped], dtypes: *bytes, tile: [128, 128, 64]}
  - {families: [cdna5], dtypes: *bytes, tile: [256, 256, 128], waves: [2, 2], stages: 4}
  - {families: [cdna5], dtypes: *narrow, tile: [128, 128, 128]}
  - {families: [cdna5], dtypes: *bytes, layouts: [rrr], tile: [128, 128, 128]}
  - {families: [cdna5], ops: [grouped], dtypes: *bytes, tile: [128, 128, 128]}
  - {families: *wmma, dtypes: *bytes, tile: [16, 64, 256], pipeline: single, memory_ops: *split}
  # f32
  - {families: *rdna, dtypes: [f32], layouts: *all, tile: [128, 128, 16], waves: [4, 2], pipeline: single}
  - {families: [cdna5], dtypes: [f32], layouts: *all, tile: [128, 128, 32]}
  # Serving; see mfma.yaml
  - {families: *rdna, tile: [16, 32, 128], waves: [1, 2], pipeline: single, stages: 3}
  - {families: *rdna, tile: [32, 64, 128], pipeline: single, stages: 2}
  - {families: *rdna, tile: [48, 128, 64], waves: [1, 4], pipeline: single, stages: 2}
  - {families: *rdna, tile: [64, 96, 64], pipeline: single, stages: 2}
  - {families: *rdna, tile: [64, 128, 64], pipeline: single, stages: 2}
  - {families: *rdna, tile: [128, 160, 32], waves: [4, 2]}
  - {families: *rdna, dtypes: *bytes, tile: [16, 32, 128], waves: [1, 2], pipeline: single, stages: 3}
  - {families: *rdna, dtypes: *bytes, tile: [64, 32, 128], pipeline: prefetch, stages: 2}
  - {families: *rdna, dtypes: *bytes, tile: [64, 128, 128], pipeline: single, stages: 2}
  - {families: *rdna, dtypes: *bytes, tile: [128, 224, 64], waves: [4, 2]}
  - {families: *rdna, dtypes: *bytes, tile: [128, 256, 64], waves: [2, 4]}
  - {families: [cdna5], tile: [16, 32, 256], waves: [1, 2]}
  - {families: [cdna5], tile: [32, 160, 64]}
  - {families: [cdna5], tile: [64, 128, 128]}
  - {families: [cdna5], tile: [128, 256, 128], waves: [2, 4]}
  - {families: [cdna5], tile: [256, 160, 64], waves: [4, 2]}
  - {families: [cdna5], dtypes: *bytes, tile: [16, 32, 512], waves: [1, 2]}
  - {families: [cdna5], dtypes: *bytes, tile: [32, 32, 512]}
  - {families: [cdna5], dtypes: *bytes, tile: [64, 128, 128]}
  - {families: [cdna5], dtypes: *bytes, tile: [128, 224, 128], waves: [4, 2], pipeline: pingpong}
  - {families: [cdna5], dtypes: *bytes, tile: [256, 160, 128], waves: [4, 2], pipeline: pingpong}
  - {families: [cdna5], dtypes: [fp8], tile: [256, 128, 128], waves: [4, 2], scales: blocks, memory_ops: *split}
  # Experts with few rows each
  - {families: *rdna, ops: [grouped], tile: [64, 128, 64], pipeline: single, stages: 2}
  - {families: *rdna, ops: [grouped], dtypes: *bytes, tile: [32, 128, 128], waves: [1, 4], pipeline: single, stages: 2}
  - {families: [cdna5], ops: [grouped], tile: [64, 256, 64], waves: [1, 4]}
  - {families: [cdna5], ops: [grouped], dtypes: *bytes, tile: [32, 128, 128], waves: [1, 4]}
