# yaml-language-server: $schema=../../docs/config.schema.json
kernels:
  - {dtypes: [bf16], output: f32, tile: [64, 32, 32], waves: [2, 1], pipeline: single}
