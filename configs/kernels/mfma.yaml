# CDNA, up to gfx950.
kernels:
  - {families: [cdna2, cdna3], layouts: [rcr], tile: [256, 256, 64], waves: [2, 2], instruction: mfma_32x32x8}
  - {families: &cdna [cdna1, cdna2, cdna3, cdna4], layouts: [rcr], tile: [128, 128, 32], waves: [2, 2], instruction: mfma_32x32x8, epilogue: direct}
  - {families: *cdna, ops: [gemm, grouped], layouts: [rcr, rrr, crr, ccr], tile: [128, 128, 64]}
  - {families: *cdna, layouts: [rcr], tile: [16, 64, 128], pipeline: single, memory_ops: [store, partial]}
