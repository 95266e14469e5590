source: derived from the MI300X's, and adjusted to rough gfx1100 timings by the authors
  of rocBLAS
extends: gfx942
constants:
  shared:
    memory_energy: 0.0342
  tiled:
    launch: 20600.0
    load_latency: 835.0
    matrix_energy: 0.034
    load_energy: 0.0751
