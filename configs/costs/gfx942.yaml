source: fitted to public timings of MI300X-class GPUs by the authors of aiter and
  hipBLASLt
extends: h100
constants:
  shared:
    reduce_launch: 6510.0
    reduce_tile: 388.0
    per_partial: 72.8
    read: 1.1
    written: 1.6
    reduced: 2.1
    written_in_parts: 0.367
    uneven: 0.0541
    memory_energy: 0.112
    overlap: 0.63
  tiled:
    launch: 5440.0
    alone_launch: 214.0
    load_latency: 849.0
    tile: 439.0
    wave_tile: 18.5
    matrix: 1.21
    lds: 0.934
    block_scaled: 0.141
    vector_read: 2.28
    matrix_energy: 1.15
    load_energy: 0.59
    loop_overlap: 0.109
    tile_overlap: 0.0191
  tiled_epilogue:
    aligned: 3.54
    partial: 2.24
    fused: 5.11
    store_aligned: 3.41
    store_partial: 0.699
    store_last: 0.293
  skinny:
    launch: 3920.0
    load_latency: 525.0
    tile: 2210.0
    grouped_tile: 1420.0
    fused: 338.0
    shared_tile: 134.0
    a_line: 2.4
    b_line: 1.76
    matrix: 3.7
    memory: 1.03
    overlap: 0.658
