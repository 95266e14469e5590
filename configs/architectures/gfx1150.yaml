# Radeon 890M, with LPDDR5X-8000.
extends: gfx1151
registers: {per_simd: 1024, granule: 16}
model: {compute_units: 8, gigahertz: 2.9, gigabytes_per_second: 128}
