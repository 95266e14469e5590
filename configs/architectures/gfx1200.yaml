# Radeon RX 9060.
extends: gfx1201
