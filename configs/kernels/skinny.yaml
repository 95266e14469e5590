# Up to 16 rows, as in decoding. Each wave has 256 bytes of each row in flight.
kernels:
  - {tile: [16, 16, 1024], pipeline: skinny, k_waves: 8, memory_ops: &split [store, partial]}
  - {ops: &both [gemm, grouped], tile: [16, 16, 512], pipeline: skinny, k_waves: 4}
  - {dtypes: &bytes [i8, fp8], tile: [16, 16, 2048], pipeline: skinny, k_waves: 8, memory_ops: *split}
  - {ops: *both, dtypes: *bytes, tile: [16, 16, 1024], pipeline: skinny, k_waves: 4}
  - {families: [hopper], tile: [16, 16, 1024], pipeline: skinny, k_waves: 16}
