# The kernels that take any size, layout, stride and alignment. Every library falls back on them.
kernels:
  - {ops: &ops [gemm, grouped], dtypes: [f16, bf16], layouts: [any], tile: [64, 64, 32], pipeline: single, memory_ops: &both [store, partial]}
  - {ops: *ops, dtypes: &bytes [i8, fp8, bf8, fp8_bf8, bf8_fp8], layouts: [any], tile: [64, 64, 64], pipeline: single, memory_ops: *both}
  - {ops: *ops, dtypes: [f32], layouts: [any], tile: [32, 64, 16], pipeline: single, memory_ops: *both}
  - {ops: *ops, dtypes: [f64], layouts: [any], tile: [32, 32, 16], pipeline: single, memory_ops: *both}
  # SwiGLU without a workspace
  - {ops: *ops, dtypes: [f16, bf16], layouts: [any], tile: [64, 64, 32], pipeline: single, epilogue: swiglu}
  # With scales along K. Eight waves leave registers for them.
  - {ops: *ops, dtypes: *bytes, layouts: [any], tile: [64, 64, 64], waves: [4, 2], pipeline: single, memory_ops: *both, scales: blocks}
  - {ops: *ops, dtypes: [fp8, bf8, fp8_bf8, bf8_fp8], layouts: [any], tile: [64, 64, 128], waves: [4, 2], pipeline: single, memory_ops: *both, scales: mx}
  - {ops: *ops, dtypes: [fp4], layouts: [any], tile: [64, 64, 64], waves: [4, 2], pipeline: single, memory_ops: *both}
  # Quantised weights, in a library that asks for them
  - {ops: *ops, weights: [int4, int8, fp8, mxfp4], layouts: [any], tile: [64, 64, 64], pipeline: single, memory_ops: *both}
  - {ops: *ops, dtypes: [fp8], weights: [mxfp4], layouts: [any], tile: [64, 64, 128], waves: [4, 2], pipeline: single, memory_ops: *both, scales: mx}
