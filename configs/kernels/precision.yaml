# f32 in a compute type. These compete with f32's own kernels, for calls whose precision allows it.
kernels:
  # tf32. Hopper packs the layouts that wgmma cannot read.
  - {families: &hopper [hopper], dtypes: &tf32 [tf32], tile: [128, 256, 32], cluster: [2, 1]}
  - {families: *hopper, ops: &both [gemm, grouped], dtypes: *tf32, tile: [128, 256, 32]}
  - {families: *hopper, dtypes: *tf32, tile: [128, 160, 32], teams: 2, cluster: [2, 1]}
  - {families: *hopper, ops: *both, dtypes: *tf32, tile: [64, 128, 32], blocks_per_cu: 2}
  - {families: [cdna3], dtypes: *tf32, layouts: &all [rcr, rrr, ccr, crr], tile: [256, 256, 32], waves: [2, 2]}
  - {families: [cdna3], dtypes: *tf32, layouts: *all, tile: [128, 128, 32]}
  - {families: [cdna3], ops: [grouped], dtypes: *tf32, tile: [128, 128, 32]}
  # Emulation, where six products of bf16 are faster than one of f32
  - {families: *hopper, dtypes: &pieces [bf16x3], tile: [128, 192, 64], cluster: [2, 1]}
  - {families: *hopper, dtypes: *pieces, tile: [128, 192, 64]}
  - {families: *hopper, dtypes: *pieces, tile: [192, 112, 64]}
  - {families: &amd [cdna4, cdna5], dtypes: *pieces, tile: [128, 256, 64], waves: [2, 4]}
  - {families: *amd, dtypes: *pieces, tile: [128, 128, 64], waves: [2, 4]}
