source: fitted to public timings of MI300X-class GPUs by the authors of aiter and
  hipBLASLt
extends: h100
constants:
  shared:
    reduce_launch: 6120.0
    reduce_tile: 99.7
    per_partial: 60.6
    read: 1.13
    written: 1.29
    reduced: 3.04
    written_in_parts: 0.0997
    uneven: 0.102
    memory_energy: 0.715
    overlap: 0.276
  tiled:
    launch: 6380.0
    alone_launch: 94.4
    load_latency: 1030.0
    tile: 162.0
    wave_tile: 13.5
    matrix: 1.1
    lds: 0.735
    block_scaled: 0.203
    vector_read: 1.65
    matrix_energy: 1.56
    load_energy: 1.16
    loop_overlap: 0.196
    tile_overlap: 0.101
  tiled_epilogue:
    aligned: 6.22
    partial: 2.24
    fused: 7.43
    store_aligned: 1.85
    store_partial: 1.05
    store_last: 0.311
