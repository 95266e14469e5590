# Radeon 840M and 820M.
extends: gfx1150
model: {compute_units: 2}
