source: derived from the MI300X's, and adjusted to rough gfx1100 timings by the authors
  of rocBLAS
extends: gfx942
constants:
  shared:
    overlap: 0.00621
    memory_energy: 0.189
  tiled:
    launch: 21000.0
    load_latency: 906.0
    matrix_energy: 0.865
    load_energy: 0.531
  skinny:
    launch: 20000.0
    load_latency: 1320.0
    tile: 2220.0
    grouped_tile: 1420.0
    fused: 338.0
    shared_tile: 128.0
    a_line: 2.13
    b_line: 1.61
    matrix: 2.13
    memory: 0.9
    overlap: 0.131
