# The matrix instructions. Where a config names none, the first that fits is taken.

# A layout says what each bit of a lane number, lowest first, adds to a coordinate: m4 is four rows,
# n2 two columns, k1 the next 16 bytes of K, and "-" nothing. `a` and `b` say where a lane reads LDS;
# `d_lane` and `d_index` (bits of the register number) say which accumulators it holds.
layouts:
  mfma_16x16:
    a: [m1, m2, m4, m8, k1, k2]
    b: [n1, n2, n4, n8, k1, k2]
    d_lane: [n1, n2, n4, n8, m4, m8]
    d_index: [m1, m2]
  mfma_32x32:
    a: [m1, m2, m4, m8, m16, k1]
    b: [n1, n2, n4, n8, n16, k1]
    d_lane: [n1, n2, n4, n8, n16, m4]
    d_index: [m1, m2, m8, m16]
  mfma_f64:
    a: [m1, m2, m4, m8, k1, k2]
    b: [n1, n2, n4, n8, k1, k2]
    d_lane: [n1, n2, n4, n8, m1, m2]
    d_index: [m4, m8]
  wmma_gfx11:
    a: [m1, m2, m4, m8, "-"]
    b: [n1, n2, n4, n8, "-"]
    d_lane: [n1, n2, n4, n8, m1]
    d_index: [m2, m4, m8]
  wmma_gfx12:
    a: [m1, m2, m4, m8, k1]
    b: [n1, n2, n4, n8, k1]
    d_lane: [n1, n2, n4, n8, m8]
    d_index: [m1, m2, m4]
  mma:  # two m16n8 instructions side by side, fed by ldmatrix
    a: [m1, m2, m4, m8, k1]
    b: [n1, n2, n4, k1, n8]
    d_lane: [n2, n4, m1, m2, m4]
    d_index: [n1, m8, n8]
  mma_loaded:  # the same, without ldmatrix. A lane loads its row and the one 8 further on.
    a: [k1, k2, m1, m2, m4]
    b: [k1, k2, n1, n2, n4]
    d_lane: [n2, n4, m1, m2, m4]
    d_index: [n1, m8, n8]
  wgmma:  # eight columns of one warp's 16 rows; the operands stay in shared memory
    a: []
    b: []
    d_lane: [n2, n4, m1, m2, m4]
    d_index: [n1, m8]
  outer:  # a lane multiplies four rows by four columns, which it reads from tiles stored k by k
    a: [m4, "-", "-", "-", m8]
    b: ["-", n4, n8, n16, "-"]
    d_lane: [m4, n4, n8, n16, m8]
    d_index: [n1, n2, m1, m2]
  fma:  # one accumulator per lane
    a: ["-", "-", "-", m1, m2]
    b: [n1, n2, n4, "-", "-"]
    d_lane: [n1, n2, n4, m1, m2]
    d_index: []
  fma_wave64:
    a: ["-", "-", "-", m1, m2, m4]
    b: [n1, n2, n4, "-", "-", "-"]
    d_lane: [n1, n2, n4, m1, m2, m4]
    d_index: []

# LDS reads that transpose. `lanes` says where in a block each of 16 lanes points, in elements; lane
# i then receives `lane_bytes` of row i.
transposing_reads:
  - {feature: ds_read_tr, element_bytes: 2, lane_bytes: 8, lanes: [m4, m8, k1, k2]}
  - {feature: ds_read_tr, element_bytes: 1, lane_bytes: 8, lanes: [m8, k1, k2, k4]}
  - {feature: lane_copies, element_bytes: 8, lane_bytes: 8, lanes: [m1, m2, m4, m8]}  # an ordinary read
  - {feature: box_copies, element_bytes: 2, lane_bytes: 16, lanes: [k1, k2, k4, m8]}
  - {feature: box_copies, element_bytes: 1, lane_bytes: 8, lanes: [k1, k2, m8, k4]}

# `feature` is what an architecture must list to have the instruction. In `opcode`, {a} and {b} stand
# for the operands' types. `operand` is the type and count of the elements that a lane passes, with
# zeros up to `padded_to`. One with `lane_scales` is for MX: a lane passes that many E8M0 scales of
# its row, and the lanes that share the row have them in the order of k.
instructions:
  # gfx950
  - {kind: mfma, shape: [16, 16, 32], dtypes: [f16], feature: mfma_double_k, layout: mfma_16x16, opcode: mfma_f32_16x16x32_f16, operand: [f16, 8], arguments: &mfma "a, b, c, 0, 0, 0"}
  - {kind: mfma, shape: [32, 32, 16], dtypes: [f16], feature: mfma_double_k, layout: mfma_32x32, opcode: mfma_f32_32x32x16_f16, operand: [f16, 8], arguments: *mfma}
  - {kind: mfma, shape: [16, 16, 32], dtypes: [bf16, bf16x3], feature: mfma_double_k, layout: mfma_16x16, opcode: mfma_f32_16x16x32_bf16, operand: [bf16, 8], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 16], dtypes: [bf16], feature: mfma_double_k, layout: mfma_32x32, opcode: mfma_f32_32x32x16_bf16, operand: [bf16, 8], arguments: *mfma}
  - {kind: mfma, shape: [16, 16, 64], dtypes: [i8], feature: mfma_double_k, layout: mfma_16x16, opcode: mfma_i32_16x16x64_i8, operand: [int, 4], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 32], dtypes: [i8], feature: mfma_double_k, layout: mfma_32x32, opcode: mfma_i32_32x32x32_i8, operand: [int, 4], arguments: *mfma}
  - {kind: mfma, shape: [16, 16, 128], dtypes: &fp8 [fp8, bf8, fp8_bf8, bf8_fp8], feature: mfma_f8f6f4, layout: mfma_16x16, opcode: mfma_scale_f32_16x16x128_f8f6f4, operand: [int, 8], arguments: &scaled "a, b, c, {a_format}, {b_format}, 0, unit_scale(), 0, unit_scale()"}
  - {kind: mfma, shape: [32, 32, 64], dtypes: *fp8, feature: mfma_f8f6f4, layout: mfma_32x32, opcode: mfma_scale_f32_32x32x64_f8f6f4, operand: [int, 8], arguments: *scaled}
  - {kind: mfma, shape: [16, 16, 128], dtypes: *fp8, feature: mfma_f8f6f4, layout: mfma_16x16, opcode: mfma_scale_f32_16x16x128_f8f6f4, operand: [int, 8], lane_scales: 1, arguments: &mfma_mx "a, b, c, {a_format}, {b_format}, 0, scale_a, 0, scale_b"}
  - {kind: mfma, shape: [16, 16, 128], dtypes: [fp4], feature: mfma_f8f6f4, layout: mfma_16x16, opcode: mfma_scale_f32_16x16x128_f8f6f4, operand: [int, 4], padded_to: 8, lane_scales: 1, arguments: *mfma_mx}
  # gfx942 and later
  - {kind: mfma, shape: [16, 16, 32], dtypes: [i8], feature: mfma_8bit, layout: mfma_16x16, opcode: mfma_i32_16x16x32_i8, operand: [long, 1], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 16], dtypes: [i8], feature: mfma_8bit, layout: mfma_32x32, opcode: mfma_i32_32x32x16_i8, operand: [long, 1], arguments: *mfma}
  - {kind: mfma, shape: [16, 16, 32], dtypes: *fp8, feature: mfma_8bit, layout: mfma_16x16, opcode: "mfma_f32_16x16x32_{a}_{b}", operand: [long, 1], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 16], dtypes: *fp8, feature: mfma_8bit, layout: mfma_32x32, opcode: "mfma_f32_32x32x16_{a}_{b}", operand: [long, 1], arguments: *mfma}
  # gfx942 alone
  - {kind: mfma, shape: [16, 16, 8], dtypes: [tf32], feature: mfma_xf32, layout: mfma_16x16, opcode: mfma_f32_16x16x8_xf32, operand: [float, 2], arguments: *mfma}
  # gfx90a and later
  - {kind: mfma, shape: [16, 16, 16], dtypes: [bf16], feature: mfma_bf16, layout: mfma_16x16, opcode: mfma_f32_16x16x16bf16_1k, operand: [short, 4], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 8], dtypes: [bf16], feature: mfma_bf16, layout: mfma_32x32, opcode: mfma_f32_32x32x8bf16_1k, operand: [short, 4], arguments: *mfma}
  - {kind: mfma, shape: [16, 16, 4], dtypes: [f64], feature: mfma_f64, layout: mfma_f64, opcode: mfma_f64_16x16x4f64, operand: [double, 1], arguments: *mfma}
  # Every CDNA up to gfx950
  - {kind: mfma, shape: [16, 16, 16], dtypes: [f16], feature: mfma, layout: mfma_16x16, opcode: mfma_f32_16x16x16f16, operand: [f16, 4], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 8], dtypes: [f16], feature: mfma, layout: mfma_32x32, opcode: mfma_f32_32x32x8f16, operand: [f16, 4], arguments: *mfma}
  - {kind: mfma, shape: [16, 16, 4], dtypes: [f32], feature: mfma, layout: mfma_16x16, opcode: mfma_f32_16x16x4f32, operand: [float, 1], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 2], dtypes: [f32], feature: mfma, layout: mfma_32x32, opcode: mfma_f32_32x32x2f32, operand: [float, 1], arguments: *mfma}
  # gfx908 and gfx90a
  - {kind: mfma, shape: [16, 16, 8], dtypes: [bf16], feature: mfma_early, layout: mfma_16x16, opcode: mfma_f32_16x16x8bf16, operand: [short, 2], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 4], dtypes: [bf16], feature: mfma_early, layout: mfma_32x32, opcode: mfma_f32_32x32x4bf16, operand: [short, 2], arguments: *mfma}
  - {kind: mfma, shape: [16, 16, 16], dtypes: [i8], feature: mfma_early, layout: mfma_16x16, opcode: mfma_i32_16x16x16i8, operand: [int, 1], arguments: *mfma}
  - {kind: mfma, shape: [32, 32, 8], dtypes: [i8], feature: mfma_early, layout: mfma_32x32, opcode: mfma_i32_32x32x8i8, operand: [int, 1], arguments: *mfma}
  # RDNA3
  - {kind: wmma, shape: [16, 16, 16], dtypes: [f16], feature: wmma_gfx11, layout: wmma_gfx11, opcode: wmma_f32_16x16x16_f16_w32, operand: [f16, 16], arguments: &wmma "a, b, c"}
  - {kind: wmma, shape: [16, 16, 16], dtypes: [bf16], feature: wmma_gfx11, layout: wmma_gfx11, opcode: wmma_f32_16x16x16_bf16_w32, operand: [short, 16], arguments: *wmma}
  - {kind: wmma, shape: [16, 16, 16], dtypes: [i8], feature: wmma_gfx11, layout: wmma_gfx11, opcode: wmma_i32_16x16x16_iu8_w32, operand: [int, 4], arguments: &signed "true, a, true, b, c, false"}
  # RDNA4
  - {kind: wmma, shape: [16, 16, 16], dtypes: [f16], feature: wmma_gfx12, layout: wmma_gfx12, opcode: wmma_f32_16x16x16_f16_w32_gfx12, operand: [f16, 8], arguments: *wmma}
  - {kind: wmma, shape: [16, 16, 16], dtypes: [bf16], feature: wmma_gfx12, layout: wmma_gfx12, opcode: wmma_f32_16x16x16_bf16_w32_gfx12, operand: [short, 8], arguments: *wmma}
  - {kind: wmma, shape: [16, 16, 16], dtypes: [i8], feature: wmma_gfx12, layout: wmma_gfx12, opcode: wmma_i32_16x16x16_iu8_w32_gfx12, operand: [int, 2], arguments: *signed}
  - {kind: wmma, shape: [16, 16, 16], dtypes: *fp8, feature: wmma_gfx12, layout: wmma_gfx12, opcode: "wmma_f32_16x16x16_{a}_{b}_w32_gfx12", operand: [int, 2], arguments: *wmma}
  # gfx1250. Its first stepping reportedly lacks the unscaled fp8 form with K = 128, which is left out.
  - {kind: wmma, shape: [16, 16, 32], dtypes: [f16], feature: wmma_gfx1250, layout: wmma_gfx12, opcode: wmma_f32_16x16x32_f16, operand: [f16, 16], arguments: &negatable "false, a, false, b, 0, c, false, false"}
  - {kind: wmma, shape: [16, 16, 32], dtypes: [bf16, bf16x3], feature: wmma_gfx1250, layout: wmma_gfx12, opcode: wmma_f32_16x16x32_bf16, operand: [bf16, 16], arguments: *negatable}
  - {kind: wmma, shape: [16, 16, 4], dtypes: [f32], feature: wmma_gfx1250, layout: wmma_gfx12, opcode: wmma_f32_16x16x4_f32, operand: [float, 2], arguments: *negatable}
  - {kind: wmma, shape: [16, 16, 64], dtypes: [i8], feature: wmma_gfx1250, layout: wmma_gfx12, opcode: wmma_i32_16x16x64_iu8, operand: [int, 8], arguments: "true, a, true, b, c, false, false"}
  - {kind: wmma, shape: [16, 16, 64], dtypes: *fp8, feature: wmma_gfx1250, layout: wmma_gfx12, opcode: "wmma_f32_16x16x64_{a}_{b}", operand: [int, 8], arguments: "a, b, 0, c, false, false"}
  - {kind: wmma, shape: [16, 16, 128], dtypes: *fp8, feature: wmma_gfx1250, layout: wmma_gfx12, opcode: wmma_scale_f32_16x16x128_f8f6f4, operand: [int, 16], lane_scales: 4, arguments: &wmma_mx "{a_format}, a, {b_format}, b, 0, c, 0, 0, scale_a, 0, 0, scale_b, false, false"}
  - {kind: wmma, shape: [16, 16, 128], dtypes: [fp4], feature: wmma_gfx1250, layout: wmma_gfx12, opcode: wmma_scale_f32_16x16x128_f8f6f4, operand: [int, 8], padded_to: 16, lane_scales: 4, arguments: *wmma_mx}
  # Hopper
  - {kind: wgmma, shape: [16, 8, 16], dtypes: [f16, bf16, bf16x3], feature: wgmma, layout: wgmma, opcode: "f32.{a}.{b}", operand: [int, 4]}
  - {kind: wgmma, shape: [16, 8, 8], dtypes: [tf32], feature: wgmma, layout: wgmma, opcode: f32.tf32.tf32, operand: [int, 4]}
  - {kind: wgmma, shape: [16, 8, 32], dtypes: *fp8, feature: wgmma, layout: wgmma, opcode: "f32.{a}.{b}", operand: [int, 4]}
  - {kind: wgmma, shape: [16, 8, 32], dtypes: [i8], feature: wgmma, layout: wgmma, opcode: s32.s8.s8, operand: [int, 4]}
  - {kind: mma, shape: [16, 16, 16], dtypes: [f16, bf16], feature: mma_sync, layout: mma, opcode: "m16n8k16.row.col.f32.{a}.{b}.f32", operand: [int, 4]}
  - {kind: mma, shape: [16, 16, 32], dtypes: *fp8, feature: mma_sync, layout: mma, opcode: "m16n8k32.row.col.f32.{a}.{b}.f32", operand: [int, 4]}
  - {kind: mma, shape: [16, 16, 32], dtypes: [i8], feature: mma_sync, layout: mma, opcode: m16n8k32.row.col.s32.s8.s8.s32, operand: [int, 4]}
  - {kind: mma, shape: [16, 16, 8], dtypes: [f64], feature: mma_sync, layout: mma_loaded, opcode: m16n8k8.row.col.f64.f64.f64.f64, operand: [double, 4]}
  # Where f32 or f64 has no matrix instruction
  - {kind: outer, shape: [16, 32, 1], dtypes: [f32], feature: fma_outer, layout: outer, opcode: fma, operand: [float, 4]}
  - {kind: fma, shape: [4, 8, 1], dtypes: [f32], feature: fma, layout: fma, opcode: fma, operand: [float, 1]}
  - {kind: fma, shape: [4, 8, 1], dtypes: [f64], feature: fma_f64, layout: fma, opcode: fma, operand: [double, 1]}
  - {kind: fma, shape: [8, 8, 1], dtypes: [f64], feature: fma_f64_wave64, layout: fma_wave64, opcode: fma, operand: [double, 1]}
