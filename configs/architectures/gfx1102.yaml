# Radeon RX 7600.
extends: gfx1100
registers: {per_simd: 1024, per_wave: 256, granule: 16}
