source: fitted to public timings of MI355X-class GPUs by the authors of aiter and
  hipBLASLt
extends: h100
constants:
  shared:
    reduce_launch: 2160.0
    reduce_tile: 83.3
    per_partial: 84.1
    read: 0.939
    written: 2.53
    reduced: 1.66
    written_in_parts: 0.651
    uneven: 0.121
    memory_energy: 0.31
    overlap: 0.412
  tiled:
    launch: 6990.0
    alone_launch: 716.0
    load_latency: 764.0
    tile: 290.0
    wave_tile: 14.3
    matrix: 0.903
    lds: 0.872
    block_scaled: 0.357
    vector_read: 3.14
    matrix_energy: 1.22
    load_energy: 0.0535
    loop_overlap: 0.023
    tile_overlap: 0.257
  tiled_epilogue:
    aligned: 1.92
    partial: 2.64
    fused: 31.7
    store_aligned: 4.17
    store_partial: 0.704
    store_last: 0.345
  skinny:
    launch: 6760.0
    load_latency: 722.0
    tile: 812.0
    grouped_tile: 2500.0
    fused: 299.0
    shared_tile: 170.0
    a_line: 3.99
    b_line: 1.02
    matrix: 7.66
    memory: 0.936
    overlap: 0.493
