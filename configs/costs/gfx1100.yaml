source: derived from the MI300X's, and adjusted to rough gfx1100 timings by the authors
  of rocBLAS
extends: gfx942
constants:
  shared:
    overlap: 0.00799
    memory_energy: 0.0884
  tiled:
    launch: 21800.0
    load_latency: 902.0
    matrix_energy: 1.05
    load_energy: 0.448
  skinny:
    launch: 20900.0
    load_latency: 1250.0
    tile: 2060.0
    grouped_tile: 1310.0
    fused: 301.0
    shared_tile: 107.0
    a_line: 1.97
    b_line: 1.27
    matrix: 2.06
    memory: 0.901
    overlap: 0.123
