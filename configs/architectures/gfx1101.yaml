# Radeon RX 7800 XT and 7700 XT.
extends: gfx1100
