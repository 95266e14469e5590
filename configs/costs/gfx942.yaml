source: fitted to public timings of MI300X-class GPUs by the authors of aiter and
  hipBLASLt
extends: h100
constants:
  shared:
    combine_latency: 3240.0
    per_share: 1010.0
    share_line: 2.22
    combined: 1.81
    reduce_launch: 5850.0
    reduce_tile: 328.0
    per_partial: 63.4
    read: 1.04
    written: 1.38
    reduced: 4.19
    written_in_parts: 0.486
    uneven: 0.135
    memory_energy: 0.575
    overlap: 0.433
  weights:
    tiled: 56.0
    skinny: 56.0
    skinny_latency: 250.0
    int8: 1.0
    fp8: 1.0
    mxfp4: 1.0
  tiled:
    launch: 5770.0
    alone_launch: 221.0
    load_latency: 903.0
    tile: 145.0
    wave_tile: 20.5
    matrix: 1.15
    lds: 0.813
    block_scaled: 0.162
    vector_read: 2.63
    matrix_energy: 1.33
    load_energy: 0.759
    loop_overlap: 0.107
    tile_overlap: 0.0899
  tiled_epilogue:
    aligned: 5.2
    partial: 2.23
    fused: 8.79
    store_aligned: 3.99
    store_partial: 0.713
    store_last: 0.309
  skinny:
    launch: 4030.0
    load_latency: 461.0
    tile: 2010.0
    grouped_tile: 1090.0
    fused: 257.0
    shared_tile: 121.0
    a_line: 2.79
    b_line: 0.829
    matrix: 5.71
    memory: 1.12
    overlap: 0.639
  flat:
    launch: 5770.0
