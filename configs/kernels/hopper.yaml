kernels:
  - {families: &hopper [hopper], ops: [gemm, grouped], layouts: [rcr, crr], tile: [128, 256, 64], cluster: [2, 1]}
  - {families: *hopper, tile: [128, 128, 32], pipeline: prefetch}
