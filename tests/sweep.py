"""The sweep, and the epilogues that the tests run it with."""

from gemmsmith import Epilogue
from gemmsmith.verification.sweep import check_kernel  # noqa: F401

# Exact on small integers, and with every kind of input.
PLAIN = Epilogue("plain", "acc * gain - residual", {"gain": "column", "residual": "matrix"})
GATED = Epilogue(
    "gated",
    "min(gate, s) * r + up * c - m",
    {"s": "scalar", "r": "row", "c": "column", "m": "matrix"},
)
