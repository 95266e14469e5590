"""Counts a main loop's LDS bank conflicts by running the kernel on the simulator."""

import os
import tempfile
from pathlib import Path

import numpy as np

import gemmsmith
from gemmsmith import reference
from gemmsmith.generator.kernel import Kernel

_REPORT_VARIABLE = "GEMMSMITH_BANK_REPORT"  # see runtime/simulator/banks.hpp


def conflicts_in_k_tile(device: gemmsmith.Device, kernel: Kernel) -> int:
    """The cycles that one block loses. The epilogue's cancel out between two depths."""
    return _conflicts(device, kernel, k_tiles=2) - _conflicts(device, kernel, k_tiles=1)


def _conflicts(device: gemmsmith.Device, kernel: Kernel, k_tiles: int) -> int:
    def operand(rows: int, element: str, k_major: bool) -> np.ndarray:
        dtype = reference.numpy_dtype(element, kernel.architecture.fp8)
        return np.zeros((rows, k_tiles * kernel.tile[2]), dtype, order="C" if k_major else "F")

    a = operand(kernel.tile[0], kernel.dtype.a, kernel.k_major[0])
    b = operand(kernel.tile[1], kernel.dtype.b, kernel.k_major[1]).T
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "banks.txt"
        os.environ[_REPORT_VARIABLE] = str(report)
        try:
            if kernel.op == "grouped":
                gemmsmith.grouped_gemm([a], [b], device=device, kernel=kernel.name, split_k=1)
            else:
                gemmsmith.gemm(a, b, device=device, kernel=kernel.name, split_k=1)
        finally:
            del os.environ[_REPORT_VARIABLE]
        return int(dict(line.split() for line in report.read_text().splitlines())[kernel.name])
