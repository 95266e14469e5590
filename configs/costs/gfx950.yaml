source: fitted to public timings of MI355X-class GPUs by the authors of aiter and
  hipBLASLt
extends: h100
constants:
  shared:
    reduce_launch: 2290.0
    reduce_tile: 68.8
    per_partial: 78.7
    read: 1.01
    written: 2.44
    reduced: 1.12
    written_in_parts: 0.107
    uneven: 0.155
    memory_energy: 0.783
    overlap: 0.177
  tiled:
    launch: 7420.0
    alone_launch: 103.0
    load_latency: 851.0
    tile: 278.0
    wave_tile: 11.7
    matrix: 0.959
    lds: 1.01
    block_scaled: 0.556
    vector_read: 3.21
    matrix_energy: 1.13
    load_energy: 0.406
    loop_overlap: 0.0881
    tile_overlap: 0.219
  tiled_epilogue:
    aligned: 6.8
    partial: 2.3
    fused: 18.0
    store_aligned: 2.29
    store_partial: 0.907
    store_last: 0.31
