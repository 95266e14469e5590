# CDNA, up to gfx950. An entry that names no instruction gets the 16x16 one, which draws less power;
# one that names no pipeline gets `prefetch`, or on gfx950 `ring`.
kernels:
  # Large problems
  - {families: &staged [cdna1, cdna2, cdna3], layouts: &all [rcr, rrr, crr, ccr], tile: [256, 256, 64], waves: [2, 2]}
  - {families: *staged, ops: [grouped], layouts: &ragged [rcr, rrr, crr], tile: [256, 256, 64], waves: [2, 2]}
  - {families: *staged, tile: [256, 256, 64], waves: [2, 2], instruction: mfma_32x32x8}
  - {families: [cdna4], layouts: *all, tile: [256, 256, 64], waves: [2, 4], pipeline: pingpong}
  - {families: [cdna4], ops: [grouped], layouts: *ragged, tile: [256, 256, 64], waves: [2, 4], pipeline: pingpong}
  - {families: [cdna4], tile: [256, 256, 64], waves: [2, 2]}
  - {families: &cdna [cdna1, cdna2, cdna3, cdna4], layouts: *all, tile: [128, 128, 64]}
  - {families: *cdna, ops: [grouped], layouts: *ragged, tile: [128, 128, 64]}
  - {families: *cdna, tile: [128, 128, 32], waves: [2, 2], instruction: mfma_32x32x8, pipeline: prefetch, epilogue: direct}
  # Few tiles, small M, and batches of tiny matrices
  - {families: *cdna, layouts: *ragged, tile: [64, 64, 64], memory_ops: &split [store, partial]}
  - {families: *cdna, layouts: [rcr, rrr], tile: [16, 64, 128], pipeline: single, memory_ops: *split}
  - {families: *cdna, ops: [grouped], layouts: [rcr, rrr], tile: [32, 128, 64], pipeline: single}
  - {families: *cdna, layouts: [rcr, rrr], tile: [32, 32, 32], waves: [1, 1], pipeline: single}
  # Small M with an unaligned B, which is read too seldom to pay for packing
  - {families: *cdna, layouts: [any], tile: [16, 64, 64], waves: [1, 4], pipeline: single, memory_ops: *split}
  # 8-bit. A K of 128 is one step of gfx950's 16x16 instruction for fp8, and a ring needs two.
  - {families: *staged, dtypes: &bytes [i8, fp8], tile: [256, 256, 128], waves: [2, 2]}
  - {families: *staged, dtypes: [fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 128]}
  - {families: *staged, dtypes: [fp8], layouts: [rrr], tile: [128, 128, 128]}
  - {families: *staged, ops: [grouped], dtypes: [fp8], tile: [128, 128, 128]}
  - {families: [cdna4], dtypes: [i8], tile: [256, 256, 128], waves: [2, 4], pipeline: pingpong}
  - {families: [cdna4], ops: &both [gemm, grouped], dtypes: [fp8], tile: [256, 256, 128], waves: [2, 4], pipeline: pingpong, instruction: mfma_32x32x64}
  - {families: [cdna4], dtypes: [fp8, bf8, fp8_bf8, bf8_fp8], tile: [128, 128, 128], instruction: mfma_32x32x64}
  - {families: [cdna4], dtypes: [fp8], layouts: [rrr], tile: [128, 128, 128], instruction: mfma_32x32x64}
  - {families: *cdna, ops: *both, dtypes: [i8], tile: [128, 128, 128]}
  - {families: *cdna, dtypes: [i8], layouts: [rrr], tile: [128, 128, 128]}
  - {families: *cdna, dtypes: *bytes, tile: [16, 64, 256], pipeline: single, memory_ops: *split}
  # f32
  - {families: *cdna, dtypes: [f32], layouts: *all, tile: [128, 128, 32], pipeline: prefetch}
  # Serving, with M up to about 1,024. These tiles gained the most by benchmarks/fit_amd.py: deep
  # ones wait less for memory, and odd sizes fill the compute units.
  - {families: *staged, tile: [32, 16, 256], waves: [2, 1], pipeline: single, stages: 3}
  - {families: *staged, tile: [48, 32, 256], waves: [1, 2], pipeline: single, stages: 2}
  - {families: *staged, tile: [32, 32, 256], pipeline: single, stages: 2}
  - {families: *staged, tile: [32, 64, 256], pipeline: single, stages: 2}
  - {families: *staged, tile: [64, 64, 256], pipeline: single, stages: 2}
  - {families: *staged, tile: [64, 128, 128], pipeline: prefetch, stages: 2}
  - {families: *staged, tile: [96, 128, 128], pipeline: prefetch}
  - {families: *staged, tile: [128, 128, 128], pipeline: prefetch}
  - {families: *staged, tile: [128, 256, 64], pipeline: prefetch}
  - {families: *staged, tile: [192, 256, 64], pipeline: prefetch}
  - {families: *staged, dtypes: *bytes, tile: [16, 32, 512], waves: [1, 2], pipeline: single, stages: 2}
  - {families: *staged, dtypes: *bytes, tile: [32, 32, 512], pipeline: single, stages: 2}
  - {families: *staged, dtypes: *bytes, tile: [32, 64, 512], pipeline: single, stages: 2}
  - {families: *staged, dtypes: *bytes, tile: [64, 64, 256], pipeline: prefetch, stages: 2}
  - {families: *staged, dtypes: *bytes, tile: [64, 128, 256], pipeline: prefetch, stages: 2}
  - {families: *staged, dtypes: *bytes, tile: [64, 192, 256], waves: [1, 4], pipeline: single, stages: 2}
  - {families: *staged, dtypes: *bytes, tile: [128, 128, 256], pipeline: prefetch}
  - {families: *staged, dtypes: *bytes, tile: [128, 160, 128], pipeline: prefetch}
  - {families: *staged, dtypes: *bytes, tile: [128, 224, 128], pipeline: prefetch}
  - {families: *staged, dtypes: *bytes, tile: [256, 160, 128], pipeline: prefetch}
  - {families: *staged, dtypes: *bytes, tile: [256, 192, 128], pipeline: prefetch}
  - {families: [cdna3], dtypes: [fp8], tile: [192, 128, 128], waves: [2, 4], pipeline: prefetch, scales: blocks}
  - {families: [cdna4], tile: [16, 32, 256], waves: [1, 2]}
  - {families: [cdna4], tile: [32, 64, 256]}
  - {families: [cdna4], tile: [64, 32, 256]}
  - {families: [cdna4], tile: [64, 64, 128], stages: 4}
  - {families: [cdna4], tile: [64, 96, 128], waves: [2, 2], stages: 4}
  - {families: [cdna4], tile: [64, 128, 128]}
  - {families: [cdna4], tile: [96, 128, 64], stages: 4}
  - {families: [cdna4], tile: [128, 128, 64], stages: 4}
  - {families: [cdna4], tile: [160, 96, 128], waves: [2, 2]}
  - {families: [cdna4], tile: [160, 160, 128], waves: [2, 2]}
  - {families: [cdna4], tile: [128, 256, 64], waves: [2, 4]}
  - {families: [cdna4], tile: [256, 160, 64], waves: [2, 2], stages: 2}
  - {families: [cdna4], tile: [192, 256, 64], waves: [2, 4]}
  - {families: [cdna4], tile: [224, 256, 64]}
  - {families: [cdna4], dtypes: *bytes, tile: [16, 32, 512], waves: [1, 2]}
  - {families: [cdna4], dtypes: *bytes, tile: [32, 32, 512], stages: 4}
  - {families: [cdna4], dtypes: *bytes, tile: [32, 64, 512]}
  - {families: [cdna4], dtypes: *bytes, tile: [64, 64, 256], stages: 4}
  - {families: [cdna4], dtypes: *bytes, tile: [64, 64, 512]}
  - {families: [cdna4], dtypes: *bytes, tile: [64, 128, 256]}
  - {families: [cdna4], dtypes: *bytes, tile: [128, 128, 256]}
  - {families: [cdna4], dtypes: *bytes, tile: [128, 160, 256], waves: [2, 2], pipeline: ring}
  - {families: [cdna4], dtypes: *bytes, tile: [128, 192, 256], waves: [2, 4], pipeline: pingpong}
  - {families: [cdna4], dtypes: *bytes, tile: [128, 256, 128], waves: [2, 4], pipeline: pingpong}
  - {families: [cdna4], dtypes: *bytes, tile: [256, 192, 128], waves: [4, 2], pipeline: pingpong}
  # With scales, only staging registers keep several K tiles in flight on gfx950.
  - {families: &fp8 [cdna3, cdna4], dtypes: [fp8], tile: [16, 64, 256], pipeline: single, stages: 3, scales: blocks}
  - {families: *fp8, dtypes: [fp8], tile: [32, 64, 256], pipeline: single, stages: 3, scales: blocks}
  - {families: [cdna4], dtypes: [fp8], tile: [64, 64, 256], pipeline: prefetch, stages: 2, scales: blocks}
  - {families: [cdna4], dtypes: [fp8], tile: [96, 64, 256], scales: blocks}
  - {families: [cdna4], ops: *both, dtypes: [fp8], tile: [192, 256, 128], waves: [2, 4], pipeline: lockstep, scales: blocks}
  # Experts with few rows each
  - {families: *cdna, ops: [grouped], tile: [16, 128, 64], pipeline: single, stages: 3}
  - {families: *cdna, ops: [grouped], tile: [64, 128, 64], pipeline: prefetch, stages: 2}
  - {families: *cdna, ops: [grouped], dtypes: *bytes, tile: [16, 128, 128], pipeline: single, stages: 3}
  - {families: *cdna, ops: [grouped], dtypes: *bytes, tile: [32, 128, 128], waves: [1, 4], pipeline: single, stages: 3}
  - {families: *cdna, ops: [grouped], dtypes: *bytes, tile: [64, 128, 128], pipeline: single, stages: 2}
