# NVIDIA Hopper. Each call narrows a wgmma tile to the width that best fills the GPU: its N, or with
# waves along N its M.
kernels:
  # Large and medium
  - {families: &hopper [hopper], layouts: &all [rcr, rrr, crr, ccr], tile: [128, 256, 64]}
  - {families: *hopper, layouts: *all, tile: [128, 256, 64], cluster: [2, 1]}
  - {families: *hopper, layouts: *all, tile: [128, 256, 64], cluster: [1, 2]}
  - {families: *hopper, layouts: *all, tile: [192, 192, 64]}
  - {families: *hopper, layouts: &weights [rcr, rrr], tile: [256, 128, 64], waves: [1, 8]}
  - {families: *hopper, layouts: *weights, tile: [256, 128, 64], waves: [1, 8], cluster: [2, 1]}
  - {families: *hopper, layouts: *weights, tile: [192, 192, 64], waves: [1, 12], cluster: [2, 1]}
  # Short K, or a long epilogue
  - {families: *hopper, layouts: *all, tile: [128, 128, 64], teams: 2, cluster: [1, 2]}
  - {families: *hopper, layouts: *all, tile: [128, 192, 64], teams: 2, cluster: [1, 2]}
  - {families: *hopper, layouts: *all, tile: [128, 160, 64], teams: 2, cluster: [2, 1]}
  - {families: *hopper, layouts: *all, tile: [64, 256, 64], teams: 2, cluster: [2, 1]}
  # Few rows, or few tiles
  - {families: *hopper, layouts: *all, tile: [64, 256, 64]}
  - {families: *hopper, layouts: *weights, tile: [160, 64, 64], waves: [1, 4]}
  - {families: *hopper, layouts: *all, tile: [64, 128, 64], blocks_per_cu: 2}
  - {families: *hopper, layouts: *all, tile: [64, 64, 64], blocks_per_cu: 2, memory_ops: &split [store, partial]}
  - {families: *hopper, layouts: *all, tile: [64, 128, 64], memory_ops: [partial]}
  - {families: *hopper, layouts: *all, tile: [128, 192, 64], memory_ops: [partial]}
  - {families: *hopper, layouts: *all, tile: [128, 128, 64], cluster: [1, 2], memory_ops: [partial]}
  # Batches of tiny matrices: many small blocks on each SM
  - {families: *hopper, layouts: *all, tile: [64, 64, 64], blocks_per_cu: 4}
  - {families: *hopper, layouts: *all, tile: [32, 32, 32], waves: [1, 1], pipeline: single, epilogue: direct}
  - {families: *hopper, layouts: *all, tile: [16, 16, 16], waves: [1, 1], pipeline: single}
  # Unaligned, and read too seldom to pay for packing
  - {families: *hopper, layouts: [any], tile: [64, 64, 32], waves: [4, 1], pipeline: single, blocks_per_cu: 4}
  - {families: *hopper, layouts: [any], tile: [32, 32, 16], waves: [1, 1], pipeline: single, blocks_per_cu: 16}
  - {families: *hopper, layouts: [any], tile: [16, 64, 64], waves: [1, 4], pipeline: single, blocks_per_cu: 4, memory_ops: *split}
  - {families: *hopper, dtypes: [f32], layouts: [any], tile: [16, 16, 16], waves: [1, 1], pipeline: single, epilogue: direct}
  # Grouped. Clusters cannot use the dynamic tile counter, which costs more than they gain.
  - {families: *hopper, ops: [grouped], layouts: &ragged [rcr, rrr, crr], tile: [128, 256, 64]}
  - {families: *hopper, ops: [grouped], layouts: *ragged, tile: [192, 192, 64]}
  - {families: *hopper, ops: [grouped], layouts: *weights, tile: [256, 128, 64], waves: [1, 8]}
  - {families: *hopper, ops: [grouped], layouts: *weights, tile: [160, 256, 64], waves: [1, 8]}
  - {families: *hopper, ops: [grouped], layouts: *ragged, tile: [64, 128, 64], blocks_per_cu: 2}
  - {families: *hopper, ops: [grouped], layouts: *ragged, tile: [64, 64, 64], blocks_per_cu: 2, memory_ops: *split}
  # 8-bit. fp8 needs registers for a second set of accumulators.
  - {families: *hopper, dtypes: [i8], tile: [128, 256, 128], cluster: [2, 1]}
  - {families: *hopper, dtypes: [fp8], tile: [256, 128, 128], cluster: [1, 2]}
  - {families: *hopper, dtypes: [fp8], tile: [192, 112, 128], cluster: [1, 2]}
  - {families: *hopper, dtypes: [fp8], tile: [128, 192, 128], cluster: [2, 1]}
  - {families: *hopper, ops: &both [gemm, grouped], dtypes: [i8, fp8], tile: [128, 192, 128]}
  - {families: *hopper, ops: *both, dtypes: [fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 128]}
  - {families: *hopper, ops: *both, dtypes: [fp8], tile: [256, 128, 128]}
  - {families: *hopper, dtypes: [fp8], tile: [192, 128, 128], waves: [1, 8]}
  - {families: *hopper, dtypes: [fp8], tile: [96, 64, 128], waves: [1, 4]}
  - {families: *hopper, dtypes: [i8], tile: [128, 160, 128], teams: 2, cluster: [2, 1]}
  - {families: *hopper, dtypes: [i8, fp8], tile: [64, 128, 128]}
  - {families: *hopper, dtypes: [i8, fp8], tile: [64, 128, 128], cluster: [2, 1]}
  - {families: *hopper, ops: *both, dtypes: [i8, fp8], tile: [64, 64, 128], blocks_per_cu: 2, memory_ops: *split}
  - {families: *hopper, dtypes: [fp8], tile: [64, 32, 128], blocks_per_cu: 2, scales: blocks}
  # f32
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [128, 256, 8], waves: [2, 4], pipeline: double, epilogue: direct}
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [128, 128, 8], waves: [2, 2], pipeline: double, epilogue: direct, memory_ops: *split}
  - {families: *hopper, ops: [grouped], dtypes: [f32], layouts: *ragged, tile: [128, 128, 8], waves: [2, 2], pipeline: double}
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [64, 128, 16], waves: [2, 2], pipeline: double, epilogue: direct, memory_ops: *split}
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [64, 64, 16], waves: [2, 2], pipeline: double, epilogue: direct, memory_ops: *split}
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [16, 128, 16], waves: [1, 2], pipeline: single, epilogue: direct, memory_ops: [partial]}
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [32, 32, 32], waves: [2, 1], pipeline: single, epilogue: direct, memory_ops: *split}
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [16, 16, 16], waves: [1, 1], pipeline: single, epilogue: direct}
  - {families: *hopper, dtypes: [f32], layouts: *all, tile: [8, 8, 8], waves: [1, 1], pipeline: single, epilogue: direct}
