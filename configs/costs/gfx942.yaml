source: fitted to public timings of MI300X-class GPUs by the authors of aiter and
  hipBLASLt
extends: h100
constants:
  shared:
    combine_latency: 5500.0
    per_share: 287.0
    share_line: 2.94
    combined: 1.81
    reduce_launch: 6140.0
    reduce_tile: 475.0
    per_partial: 65.9
    read: 1.07
    written: 1.6
    reduced: 3.44
    written_in_parts: 0.391
    uneven: 0.043
    memory_energy: 0.173
    overlap: 0.618
  tiled:
    launch: 5520.0
    alone_launch: 191.0
    load_latency: 856.0
    tile: 152.0
    wave_tile: 17.2
    matrix: 1.13
    lds: 0.869
    block_scaled: 0.144
    vector_read: 2.32
    matrix_energy: 1.25
    load_energy: 0.656
    loop_overlap: 0.123
    tile_overlap: 0.0185
  tiled_epilogue:
    aligned: 3.91
    partial: 2.22
    fused: 7.16
    store_aligned: 2.59
    store_partial: 0.705
    store_last: 0.284
  skinny:
    launch: 3720.0
    load_latency: 464.0
    tile: 2110.0
    grouped_tile: 1310.0
    fused: 301.0
    shared_tile: 107.0
    a_line: 2.38
    b_line: 1.43
    matrix: 3.78
    memory: 1.05
    overlap: 0.716
