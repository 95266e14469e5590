# CDNA, up to gfx950. An entry that names no instruction gets the 16x16 one, which draws less power.
kernels:
  # Large problems
  - {families: &cdna [cdna1, cdna2, cdna3, cdna4], layouts: [rcr, crr], tile: [256, 256, 64], waves: [2, 2]}
  - {families: *cdna, layouts: [rrr, ccr], tile: [256, 128, 64], waves: [2, 2]}
  - {families: *cdna, ops: [grouped], tile: [256, 256, 64], waves: [2, 2]}
  - {families: *cdna, tile: [256, 256, 64], waves: [2, 2], instruction: mfma_32x32x8}
  - {families: *cdna, layouts: &all [rcr, rrr, crr, ccr], tile: [128, 128, 64]}
  - {families: *cdna, ops: [grouped], layouts: [rcr, rrr, crr], tile: [128, 128, 64]}
  - {families: *cdna, tile: [128, 128, 32], waves: [2, 2], instruction: mfma_32x32x8, epilogue: direct}
  # Few tiles, small M, and batches of tiny matrices
  - {families: *cdna, layouts: [rcr, rrr, crr], tile: [64, 64, 64], memory_ops: &split [store, partial]}
  - {families: *cdna, layouts: [rcr, rrr], tile: [16, 64, 128], pipeline: single, memory_ops: *split}
  - {families: *cdna, ops: [grouped], layouts: [rcr, rrr], tile: [32, 128, 64], pipeline: single}
  - {families: *cdna, layouts: [rcr, rrr], tile: [32, 32, 32], waves: [1, 1], pipeline: single}
  # 8-bit
  - {families: *cdna, dtypes: &bytes [i8, fp8], tile: [256, 256, 128], waves: [2, 2]}
  - {families: *cdna, dtypes: [i8, fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 128]}
  - {families: *cdna, dtypes: *bytes, layouts: [rrr], tile: [128, 128, 128]}
  - {families: *cdna, ops: [grouped], dtypes: *bytes, tile: [128, 128, 128]}
  - {families: *cdna, dtypes: *bytes, tile: [16, 64, 256], pipeline: single, memory_ops: *split}
  # f32
  - {families: *cdna, dtypes: [f32], layouts: *all, tile: [128, 128, 32]}
