# Enough kernels to take clang-tidy through each pipeline, scheduler, loader and epilogue.
kernels:
  - {families: [cdna3], dtypes: [bf16], tile: [64, 64, 64], pipeline: prefetch}
  - {families: [cdna3], dtypes: [bf16], ops: [grouped], layouts: [crr], tile: [64, 64, 32], pipeline: single, epilogue: direct}
  - {families: [cdna5], dtypes: [fp8], tile: [64, 64, 128], pipeline: double, memory_ops: [atomic]}
  - {families: [hopper], dtypes: [f16], tile: [128, 128, 64], cluster: [2, 1]}
  - {families: [cdna5], dtypes: [f16], layouts: [crr], tile: [64, 64, 64], pipeline: ring}
  - {families: [hopper], dtypes: [f32], layouts: [rrr], tile: [32, 64, 8], instruction: outer}
  - {families: [cdna3], dtypes: [fp8], ops: [grouped], tile: [64, 64, 128], pipeline: single, scales: blocks, epilogue: swiglu}
  - {families: [cdna5], dtypes: [fp4], tile: [64, 64, 128], pipeline: ring}
  - {families: [cdna3], dtypes: [f16], tile: [16, 16, 512], pipeline: skinny, k_waves: 4}
  - {families: [hopper], dtypes: [fp8], tile: [64, 64, 128], waves: [1, 4], pipeline: wgmma}
  - {families: [cdna3], dtypes: [bf16], weights: [int4], tile: [16, 16, 512], pipeline: skinny, k_waves: 4}
  - {families: [hopper], dtypes: [f16], weights: [mxfp4], tile: [32, 64, 128], waves: [1, 4]}
  - {families: [cdna3, hopper], dtypes: [f64], layouts: [crr], tile: [32, 32, 16], pipeline: single}
  - {families: [cdna3, hopper], dtypes: [f16], layouts: [rrr], tile: [32, 32, 16], pipeline: flat}
  - {dtypes: [bf16x3], tile: [64, 32, 64]}
  - {families: [cdna3], dtypes: [f16], ops: [grouped], tile: [32, 32, 32], pipeline: single}
