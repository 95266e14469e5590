# Radeon 780M, with LPDDR5X-7500.
extends: gfx1102
kind: igpu
model: {compute_units: 6, gigahertz: 2.8, gigabytes_per_second: 120}
