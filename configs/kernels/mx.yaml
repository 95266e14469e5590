# MXFP8 and MXFP4, built with `--scales mx`. A tile's K counts bytes, and so pairs of fp4. The other
# fp8 tiles get MX variants where they fit, but a ring needs two 128-value steps per K tile.
kernels:
  - {families: [cdna4], ops: &both [gemm, grouped], dtypes: [fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 256], scales: mx}
  - {families: [cdna5], ops: *both, dtypes: [fp8], tile: [256, 128, 256], waves: [4, 2], scales: mx}
  - {families: [cdna4], ops: *both, dtypes: [fp4], tile: [256, 128, 128], waves: [4, 2]}
  - {families: [cdna5], ops: *both, dtypes: [fp4], tile: [256, 256, 128], waves: [2, 4]}
  - {ops: *both, dtypes: [fp4], tile: [128, 128, 128]}
  - {dtypes: [fp4], tile: [16, 64, 256], pipeline: single, memory_ops: [store, partial]}
  # Serving; see mfma.yaml
  - {families: [cdna4], ops: *both, dtypes: [fp4], tile: [256, 256, 128], waves: [2, 4]}
  - {families: [cdna4], dtypes: [fp4], tile: [192, 256, 128], waves: [2, 4]}
  - {families: [cdna4], dtypes: [fp4], tile: [256, 192, 128], waves: [4, 2], pipeline: pingpong}
  - {families: [cdna4], dtypes: [fp4], tile: [128, 128, 256]}
  - {families: [cdna4], dtypes: [fp4], tile: [128, 192, 256], waves: [2, 4]}
  - {families: [cdna4], dtypes: [fp4], tile: [128, 256, 128], waves: [2, 4]}
  - {families: [cdna5], dtypes: [fp4], tile: [128, 256, 128], waves: [2, 4], memory_ops: [store, partial]}
  - {families: [cdna4], ops: *both, dtypes: [fp4], tile: [64, 128, 128], pipeline: prefetch, stages: 3}
  - {families: [cdna4], ops: *both, dtypes: [fp4], tile: [32, 128, 128], waves: [1, 4], pipeline: single, stages: 3}
  - {families: [cdna4], dtypes: [fp4], tile: [64, 64, 512], pipeline: single, stages: 2}
  - {families: [cdna4], dtypes: [fp4], tile: [32, 32, 256], pipeline: single, stages: 3}
  - {families: [cdna5], dtypes: [fp4], tile: [128, 224, 256], waves: [4, 2]}
  - {families: [cdna5], dtypes: [fp4], tile: [64, 64, 128]}
  - {families: [cdna5], dtypes: [fp4], tile: [16, 32, 256], waves: [1, 2]}
  - {families: [cdna5], ops: [grouped], dtypes: [fp4], tile: [32, 128, 128], waves: [1, 4]}
