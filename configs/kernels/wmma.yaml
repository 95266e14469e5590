kernels:
  - {families: [cdna5], layouts: [rcr], tile: [256, 256, 64], waves: [2, 2], instruction: wmma_16x16x32}
  - {families: [rdna3, rdna4, cdna5], layouts: [rcr, crr], tile: [128, 128, 32], waves: [2, 2]}
