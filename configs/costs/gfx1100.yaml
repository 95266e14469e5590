source: derived from the MI300X's, and adjusted to rough gfx1100 timings by the authors
  of rocBLAS
extends: gfx942
constants:
  shared:
    overlap: 0.153
    memory_energy: 0.0686
  weights:
    tiled: 80.0
    skinny: 166.0
    skinny_latency: 330.0
  tiled:
    launch: 20900.0
    load_latency: 893.0
    matrix_energy: 0.0597
    tile_overlap: 0.0133
  skinny:
    launch: 20100.0
    load_latency: 1180.0
    tile: 2000.0
    grouped_tile: 1090.0
    fused: 257.0
    shared_tile: 120.0
    a_line: 2.26
    b_line: 0.774
    matrix: 2.5
    memory: 0.9
    overlap: 0.239
  flat:
    launch: 20900.0
