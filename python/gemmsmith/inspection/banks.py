"""Counts a main loop's LDS bank conflicts by running the kernel on the simulator."""

import math
import os
import tempfile
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

import gemmsmith
from gemmsmith import reference
from gemmsmith_codegen.config.names import SCALE_BLOCKS
from gemmsmith_codegen.plan.kernel import Kernel

_REPORT_VARIABLE = "GEMMSMITH_BANK_REPORT"  # see simulator/banks.hpp


def conflicts_in_k_tile(device: gemmsmith.Device, kernel: Kernel) -> int:
    """The cycles that a block loses per K tile. Subtracting two depths cancels the epilogue."""
    # A single scale block would be applied in the epilogue, not in the main loop.
    fewest = 1 + (SCALE_BLOCKS["blocks"] // kernel.tile[2] if kernel.scales == "blocks" else 0)
    return _conflicts(device, kernel, fewest + 1) - _conflicts(device, kernel, fewest)


def _conflicts(device: gemmsmith.Device, kernel: Kernel, k_tiles: int) -> int:
    arrays = _arrays(kernel, k_tiles * kernel.tile[2] * (2 if kernel.dtype.a == "fp4" else 1))
    options: dict[str, Any] = {
        "out_dtype": kernel.dtype.scaled(kernel.scales).default_output,
        "epilogue": kernel.formula,
        "inputs": dict.fromkeys(kernel.formula.inputs if kernel.formula else (), 1),
        **{"device": device, "kernel": kernel.name, "split_k": 1},
    }
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "banks.txt"
        os.environ[_REPORT_VARIABLE] = str(report)
        try:
            if kernel.op == "grouped":
                gemmsmith.grouped_gemm(**{name: [x] for name, x in arrays.items()}, **options)
            else:
                gemmsmith.gemm(**arrays, **options)
        finally:
            del os.environ[_REPORT_VARIABLE]
        return int(dict(line.split() for line in report.read_text().splitlines())[kernel.name])


def _arrays(kernel: Kernel, k: int) -> dict[str, Any]:
    def operand(rows: int, element: str, k_major: bool) -> np.ndarray:
        dtype = reference.numpy_dtype(element, kernel.architecture.fp8)
        batch = (2,) * (kernel.pipeline == "flat")  # it takes nothing else
        if k_major:
            return np.zeros((*batch, rows, k), dtype)
        return np.zeros((*batch, k, rows), dtype).mT

    arrays = {
        "a": operand(kernel.tile[0], kernel.dtype.a, kernel.k_major[0]),
        "b": operand(kernel.tile[1], kernel.dtype.b, kernel.k_major[1]).mT,
    }
    if kernel.scales:
        dtype = ml_dtypes.float8_e8m0fnu if kernel.scales == "mx" else np.float32
        blocks = math.ceil(k / SCALE_BLOCKS[kernel.scales])
        arrays["scale_a"] = np.ones((kernel.tile[0], blocks), dtype)
    return arrays
