# Radeon 860M.
extends: gfx1150
model: {compute_units: 4, gigahertz: 3.0}
