# NVIDIA Hopper with the register-staged pipelines that AMD uses. Lists of matrices need them,
# because the wgmma pipeline's TMA takes one tensor for all groups.
kernels:
  - {families: &hopper [hopper], ops: [gemm, grouped], tile: [128, 256, 64], waves: [2, 4], pipeline: streamed}
  - {families: *hopper, ops: [grouped], layouts: [rcr, rrr, crr], tile: [128, 128, 64], waves: [2, 4], pipeline: prefetch}
