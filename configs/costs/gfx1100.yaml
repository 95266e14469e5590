source: derived from the MI300X's, and adjusted to rough gfx1100 timings by the authors
  of rocBLAS
extends: gfx942
constants:
  shared:
    overlap: 0.0139
    memory_energy: 0.403
  tiled:
    launch: 21800.0
    load_latency: 866.0
    matrix_energy: 0.603
    load_energy: 0.499
  skinny:
    launch: 21100.0
    load_latency: 1220.0
    tile: 1920.0
    grouped_tile: 1090.0
    fused: 257.0
    shared_tile: 120.0
    a_line: 2.22
    b_line: 0.769
    matrix: 2.29
    memory: 0.9
    overlap: 0.176
