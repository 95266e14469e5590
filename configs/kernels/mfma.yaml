# CDNA, up to gfx950. An entry that names no instruction gets the 16x16 one, which draws less power;
# one that names no pipeline gets `prefetch`, or on gfx950 `ring`.
kernels:
  # Large problems
  - {families: &staged [cdna1, cdna2, cdna3], layouts: &all [rcr, rrr, crr, ccr], tile: [256, 256, 64], waves: [2, 2]}
  - {families: *staged, ops: [grouped], layouts: &ragged [rcr, rrr, crr], tile: [256, 256, 64], waves: [2, 2]}
  - {families: *staged, tile: [256, 256, 64], waves: [2, 2], instruction: mfma_32x32x8}
  - {families: [cdna4], layouts: *all, tile: [256, 256, 64], waves: [2, 4], pipeline: pingpong}
  - {families: [cdna4], ops: [grouped], layouts: *ragged, tile: [256, 256, 64], waves: [2, 4], pipeline: pingpong}
  - {families: [cdna4], tile: [256, 256, 64], waves: [2, 2]}
  - {families: &cdna [cdna1, cdna2, cdna3, cdna4], layouts: *all, tile: [128, 128, 64]}
  - {families: *cdna, ops: [grouped], layouts: *ragged, tile: [128, 128, 64]}
  - {families: *cdna, tile: [128, 128, 32], waves: [2, 2], instruction: mfma_32x32x8, pipeline: prefetch, epilogue: direct}
  # Few tiles, small M, and batches of tiny matrices
  - {families: *cdna, layouts: *ragged, tile: [64, 64, 64], memory_ops: &split [store, partial]}
  - {families: *cdna, layouts: [rcr, rrr], tile: [16, 64, 128], pipeline: single, memory_ops: *split}
  - {families: *cdna, ops: [grouped], layouts: [rcr, rrr], tile: [32, 128, 64], pipeline: single}
  - {families: *cdna, layouts: [rcr, rrr], tile: [32, 32, 32], waves: [1, 1], pipeline: single}
  # Small M with an unaligned B, which is read too seldom to pay for packing
  - {families: *cdna, layouts: [any], tile: [16, 64, 64], waves: [1, 4], pipeline: single, memory_ops: *split}
  # 8-bit. A K of 128 is one step of gfx950's 16x16 instruction for fp8, and a ring needs two.
  - {families: *staged, dtypes: &bytes [i8, fp8], tile: [256, 256, 128], waves: [2, 2]}
  - {families: *staged, dtypes: [fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 128]}
  - {families: *staged, dtypes: [fp8], layouts: [rrr], tile: [128, 128, 128]}
  - {families: *staged, ops: [grouped], dtypes: [fp8], tile: [128, 128, 128]}
  - {families: [cdna4], dtypes: [i8], tile: [256, 256, 128], waves: [2, 4], pipeline: pingpong}
  - {families: [cdna4], ops: &both [gemm, grouped], dtypes: [fp8], tile: [256, 256, 128], waves: [2, 4], pipeline: pingpong, instruction: mfma_32x32x64}
  - {families: [cdna4], dtypes: [fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 128], instruction: mfma_32x32x64}
  - {families: [cdna4], dtypes: [fp8], layouts: [rrr], tile: [128, 128, 128], instruction: mfma_32x32x64}
  - {families: *cdna, ops: *both, dtypes: [i8], tile: [128, 128, 128]}
  - {families: *cdna, dtypes: [i8], layouts: [rrr], tile: [128, 128, 128]}
  - {families: *cdna, dtypes: *bytes, tile: [16, 64, 256], pipeline: single, memory_ops: *split}
  # f32
  - {families: *cdna, dtypes: [f32], layouts: *all, tile: [128, 128, 32], pipeline: prefetch}
