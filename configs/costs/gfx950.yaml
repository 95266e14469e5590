source: fitted to public timings of MI355X-class GPUs by the authors of aiter and
  hipBLASLt
extends: h100
constants:
  shared:
    combine_latency: 1180.0
    per_share: 70.6
    share_line: 1.8
    combined: 1.8
    reduce_launch: 4430.0
    reduce_tile: 31.9
    per_partial: 74.1
    read: 0.959
    written: 2.61
    reduced: 1.8
    written_in_parts: 0.687
    uneven: 0.158
    memory_energy: 0.228
    overlap: 0.424
  tiled:
    launch: 6940.0
    alone_launch: 624.0
    load_latency: 758.0
    tile: 292.0
    wave_tile: 13.4
    matrix: 0.907
    lds: 0.958
    block_scaled: 0.356
    vector_read: 3.1
    matrix_energy: 1.08
    load_energy: 0.0415
    loop_overlap: 0.0277
    tile_overlap: 0.282
  tiled_epilogue:
    aligned: 1.87
    partial: 2.08
    fused: 37.9
    store_aligned: 4.15
    store_partial: 0.429
    store_last: 0.277
  skinny:
    launch: 6810.0
    load_latency: 739.0
    tile: 864.0
    grouped_tile: 1300.0
    fused: 317.0
    shared_tile: 128.0
    a_line: 3.6
    b_line: 1.93
    matrix: 4.15
    memory: 0.939
    overlap: 0.522
