# Radeon 8060S.
extends: gfx1100
kind: igpu
model: {compute_units: 20, gigahertz: 2.9, gigabytes_per_second: 256}
