source: fitted to public timings of MI355X-class GPUs by the authors of aiter and
  hipBLASLt
extends: h100
constants:
  shared:
    combine_latency: 1320.0
    per_share: 52.6
    share_line: 1.8
    combined: 1.84
    reduce_launch: 4420.0
    reduce_tile: 21.4
    per_partial: 74.0
    read: 0.966
    written: 2.79
    reduced: 1.8
    written_in_parts: 1.05
    uneven: 0.181
    memory_energy: 0.202
    overlap: 0.42
  weights:
    int8: 1.0
    fp8: 1.0
    mxfp4: 1.0
  tiled:
    launch: 6890.0
    alone_launch: 604.0
    load_latency: 756.0
    tile: 351.0
    wave_tile: 12.5
    matrix: 0.91
    lds: 0.954
    block_scaled: 0.352
    vector_read: 3.1
    matrix_energy: 1.07
    load_energy: 0.0567
    loop_overlap: 0.0249
    tile_overlap: 0.292
  tiled_epilogue:
    aligned: 1.47
    partial: 2.1
    fused: 34.1
    store_aligned: 3.57
    store_partial: 0.45
    store_last: 0.278
  skinny:
    launch: 6780.0
    load_latency: 733.0
    tile: 711.0
    grouped_tile: 899.0
    fused: 278.0
    shared_tile: 63.6
    a_line: 4.3
    b_line: 0.458
    matrix: 9.5
    memory: 0.908
    overlap: 0.47
  flat:
    launch: 6890.0
