# Radeon RX 9060 XT and 9060.
extends: gfx1201
model: {compute_units: 16, gigahertz: 3.13, gigabytes_per_second: 320}
