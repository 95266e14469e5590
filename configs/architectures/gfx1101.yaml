# Radeon RX 7800 XT and 7700 XT.
extends: gfx1100
model: {compute_units: 30, gigahertz: 2.43, gigabytes_per_second: 624}
