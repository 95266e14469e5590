"""A problem as the command line and shape files describe it, and NumPy arrays of that form."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmsmith import reference
from gemmsmith.calls.device import Device
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith.generator import hardware, names

_ALIGNMENT = 256
_DISTINCT_VALUES = 1_048_573  # a prime, so that rows do not repeat


@dataclass(frozen=True)
class Shape:
    m: int
    n: int
    k: int
    dtype: str = "f16"
    out_dtype: str | None = None
    layout: str = "rcr"
    lda: int | None = None
    ldb: int | None = None
    ldd: int | None = None
    batch: int | None = None
    ragged_m: int | None = None  # the groups that share M
    ragged_k: int | None = None


@dataclass
class Operands:
    """Not filled, so that a large problem takes no memory until it runs."""

    a: Any
    b: Any
    out: Any
    offsets: Any

    @classmethod
    def of(cls, shape: Shape, architecture: str) -> "Operands":
        dtype = names.parse_dtype(shape.dtype)
        output = names.spelled(
            "output type", shape.out_dtype or dtype.default_output, names.OUTPUTS
        )
        layout = names.spelled("layout", shape.layout, names.LAYOUTS[:-1])
        m, n, k = shape.m, shape.n, shape.k

        def matrix(index: int, element: str, count: int | None, rows: int, columns: int) -> Any:
            lines, length = (rows, columns) if layout[index] == "r" else (columns, rows)
            ld = getattr(shape, f"ld{'abd'[index]}") or length
            if ld < length:
                raise ValueError(
                    f"--ld{'abd'[index]} is {ld}, less than the {length} elements of a line"
                )
            numpy_dtype = reference.numpy_dtype(element, hardware.architecture(architecture).fp8)
            array = _aligned((lines, ld) if count is None else (count, lines, ld), numpy_dtype)
            return array[..., :length] if layout[index] == "r" else array[..., :length].mT

        batch, by_m, by_k = shape.batch, shape.ragged_m, shape.ragged_k
        offsets = None
        if by_m is not None or by_k is not None:
            shares = np.cumsum(
                np.exp(0.7 * np.random.default_rng(0).normal(size=by_m or by_k or 0))
            )
            offsets = np.rint(shares / shares[-1:] * (m if by_m else k)).astype(np.int32)
        return cls(
            matrix(0, dtype.a, batch, m, k),
            matrix(1, dtype.b, batch if by_m is None else by_m, k, n),
            matrix(2, output, batch if by_k is None else by_k, m, n),
            offsets,
        )

    @property
    def nbytes(self) -> int:
        return int(self.a.nbytes + self.b.nbytes + self.out.nbytes)

    def fill(self) -> None:
        """With random inputs: zeros draw less power, and so run faster than real data."""
        random = np.random.default_rng(0)
        for array in (self.a, self.b):
            values = random.standard_normal(min(array.size, _DISTINCT_VALUES), np.float32)
            values = np.clip(40 * values, -128, 127) if array.dtype == np.int8 else values
            array[...] = np.resize(values.astype(array.dtype), array.shape)

    def prepare(self, device: Device, **keywords: Any) -> Prepared:
        options = Options(out=self.out, device=device, **keywords)
        return Prepared(self.a, self.b, None, self.offsets, options)


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """As a GPU's allocator would place it: rows that straddle cache lines can halve the speed."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % _ALIGNMENT
    return memory[start : start + size].view(dtype).reshape(shape)


def seconds_per_launch(calls: list[Prepared], launches: int) -> float:
    """Launches the calls in turn."""
    start = time.perf_counter()
    for launch in range(launches):
        calls[launch % len(calls)].launch()
    calls[0].device.native.synchronize()
    return (time.perf_counter() - start) / max(launches, 1)
