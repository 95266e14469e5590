# Quantised weights under 16-bit activations. A library has them only with --weights.
kernels:
  # Up to 16 rows. Tiles are wider than for 16-bit weights, or A would be most of what they load.
  - {families: &cdna [cdna1, cdna2, cdna3, cdna4], weights: &all [int4, int8, fp8, mxfp4], ops: &both [gemm, grouped], tile: [16, 32, 1024], pipeline: skinny, k_waves: 4}
  - {families: *cdna, weights: *all, tile: [16, 16, 2048], pipeline: skinny, k_waves: 8, memory_ops: &split [store, partial]}
  - {families: &wmma [rdna3, rdna4, cdna5], weights: *all, ops: *both, tile: [16, 32, 512], pipeline: skinny, k_waves: 4}
  - {families: *wmma, weights: *all, tile: [16, 16, 1024], pipeline: skinny, k_waves: 8, memory_ops: *split}
  - {families: &hopper [hopper], weights: &nibbles [int4, mxfp4], tile: [16, 16, 2048], pipeline: skinny, k_waves: 8}
  - {families: *hopper, weights: *nibbles, tile: [16, 32, 1024], pipeline: skinny, k_waves: 8, blocks_per_cu: 2}
  - {families: *hopper, weights: *nibbles, ops: *both, tile: [16, 32, 512], pipeline: skinny, k_waves: 4, blocks_per_cu: 4}
  - {families: *hopper, weights: &bytes [int8, fp8], tile: [16, 16, 1024], pipeline: skinny, k_waves: 8}
  - {families: *hopper, weights: *bytes, ops: *both, tile: [16, 32, 512], pipeline: skinny, k_waves: 4}
  # AMD dequantises a K tile once for all of a block's waves, on its way to LDS.
  - {families: &others [cdna1, cdna2, cdna3, cdna4, cdna5, rdna3], weights: *all, ops: *both, tile: [32, 64, 128], pipeline: single, stages: 2}
  - {families: [rdna4], weights: *all, ops: *both, tile: [32, 64, 128], pipeline: single, stages: 3}
  - {families: [cdna1, cdna2, cdna3, cdna4, cdna5, rdna3, rdna4], weights: *all, ops: *both, tile: [64, 128, 64], pipeline: single, stages: 2}
  - {families: *others, weights: *all, ops: *both, tile: [128, 128, 64]}
  - {families: [rdna4], weights: *all, ops: *both, tile: [128, 128, 64], waves: [4, 2], pipeline: single}
  - {families: *cdna, weights: *all, tile: [256, 128, 64], waves: [2, 2]}
  - {families: [cdna5], weights: *all, tile: [256, 128, 64], waves: [4, 2]}
  - {families: [rdna3, rdna4], weights: *all, tile: [256, 128, 32], waves: [4, 2], pipeline: single}
  # MXFP4 under fp8, where the matrix instruction applies MX scales
  - {families: &mx [cdna4, cdna5], dtypes: [fp8], scales: mx, weights: [mxfp4], ops: *both, tile: [32, 64, 256], pipeline: single, stages: 2}
  - {families: *mx, dtypes: [fp8], scales: mx, weights: [mxfp4], ops: *both, tile: [128, 128, 128], pipeline: single}
  # Hopper passes the weights to wgmma in registers.
  - {families: *hopper, weights: *nibbles, ops: *both, tile: [16, 64, 128], waves: [1, 4], blocks_per_cu: 4}
  - {families: *hopper, weights: *nibbles, tile: [32, 64, 128], waves: [1, 4], blocks_per_cu: 3}
  - {families: *hopper, weights: *nibbles, ops: *both, tile: [32, 128, 128], waves: [1, 4], blocks_per_cu: 2}
  - {families: *hopper, weights: *all, ops: *both, tile: [64, 64, 128], waves: [1, 4], blocks_per_cu: 2}
  - {families: *hopper, weights: *nibbles, tile: [64, 192, 128], waves: [1, 12]}
  - {families: *hopper, weights: *all, ops: *both, tile: [128, 128, 128], waves: [1, 8]}
  - {families: *hopper, weights: *bytes, ops: *both, tile: [16, 64, 64], waves: [1, 4], blocks_per_cu: 4}
  - {families: *hopper, weights: *bytes, ops: *both, tile: [32, 128, 64], waves: [1, 4], blocks_per_cu: 2}
  - {families: *hopper, weights: *all, tile: [256, 128, 64], waves: [1, 8]}
  - {families: *hopper, weights: *all, ops: *both, tile: [128, 256, 64], waves: [1, 8]}
  # With groups of 32 or 64
  - {families: *hopper, weights: &scaled [int4, int8, fp8], ops: *both, tile: [32, 128, 64], waves: [1, 4], blocks_per_cu: 2, group: 32}
  - {families: *hopper, weights: *scaled, tile: [16, 64, 64], waves: [1, 4], blocks_per_cu: 4, group: 32}
  - {families: *hopper, weights: *scaled, tile: [128, 128, 64], waves: [1, 8], group: 32}
  - {families: *hopper, weights: *scaled, ops: *both, tile: [128, 256, 64], waves: [1, 8], group: 32}
