"""Random quantised weights for checks, beside the values that they stand for."""

import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.random import Generator

from gemmsmith.calls.device import Device
from gemmsmith.calls.weights.arranging import prepare
from gemmsmith.calls.weights.weight import Weight


class Quantised(NamedTuple):
    weight: Weight
    values: Any  # as B, worked out here and not by a kernel

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape)


def random(
    draw: Generator,
    device: Device,
    dtype: Any,
    shape: tuple[int, ...],
    format: str,
    group_size: int,
    reals: bool,
) -> Quantised:
    """Unless they are `reals`, every sum of their products with small integers is exact."""
    *batch, k, n = shape
    values, scales, zeros = plain(draw, (*batch, n, k), format, group_size, reals)
    weight = prepare(values, format, scales, zeros, group_size=group_size, device=device)
    return Quantised(weight, as_multiplied(values, scales, zeros, group_size, dtype).mT)


def plain(
    draw: Generator, shape: tuple[int, ...], format: str, group_size: int, reals: bool
) -> tuple[Any, Any, Any]:
    """The values, scales and zeros that `prepare` takes."""
    groups = (*shape[:-1], math.ceil(shape[-1] / group_size))
    scales = 2.0 ** (draw.uniform(-9, -3, groups) if reals else draw.integers(-1, 2, groups))
    if format == "mxfp4":
        values = draw.integers(0, 16, shape, np.uint8).view(ml_dtypes.float4_e2m1fn)
        return values, scales.astype(ml_dtypes.float8_e8m0fnu), None
    scales = (scales * draw.choice([-1, 1], groups)).astype(np.float32)
    if format == "fp8":
        codes = draw.integers(0, 127, shape, np.uint8) | draw.integers(0, 2, shape, np.uint8) << 7
        integers = draw.integers(-15, 16, shape).astype(ml_dtypes.float8_e4m3fn)
        return codes.view(integers.dtype) if reals else integers, scales, None
    # The sums of deep int8 products would not be exact, so those keep near the middle.
    low, high = (0, 16) if format == "int4" else (0, 256) if reals else (116, 140)
    return draw.integers(low, high, shape, np.uint8), scales, draw.integers(low, high, groups)


def as_multiplied(values: Any, scales: Any, zeros: Any, group_size: int, dtype: Any) -> Any:
    """Each scale and weight is rounded to `dtype`, but a whole row's scale applies to its sums."""
    k = values.shape[-1]
    group = np.arange(k) // group_size
    exact = values.astype(np.float64) - (0 if zeros is None else zeros[..., group])
    if scales.dtype == ml_dtypes.float8_e8m0fnu:
        exact *= scales.astype(np.float64)[..., group]
        return exact.astype(dtype) if np.dtype(dtype).itemsize == 2 else exact
    if group_size >= k:
        return exact * scales.astype(np.float64)[..., group]
    unit = 256 if values.dtype.name.startswith("float8") else 1  # it keeps small scales normal
    rounded = (scales * unit).astype(dtype).astype(np.float64) / unit
    return (exact * rounded[..., group]).astype(dtype)
