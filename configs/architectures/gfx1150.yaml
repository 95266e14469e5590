# Radeon 890M.
extends: gfx1151
registers: {per_simd: 1024, per_wave: 256, granule: 16}
