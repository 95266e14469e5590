# Radeon RX 7600 XT and 7600.
extends: gfx1100
registers: {per_simd: 1024, granule: 16}
model: {compute_units: 16, gigahertz: 2.76, gigabytes_per_second: 288}
