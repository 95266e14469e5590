# Radeon 780M.
extends: gfx1102
