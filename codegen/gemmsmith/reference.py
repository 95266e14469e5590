"""The float64 result of a call, and how far a correct kernel may be from it."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_F32_ROUNDOFF = 2.0**-24
# Hopper's tensor cores keep about 14 bits while they add the fp8 products of one K tile.
_FP8_TILE_ROUNDOFF = 2.0**-11
_ACTIVATIONS: dict[str | None, Any] = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * np.vectorize(math.erfc, otypes=[float])(-x / math.sqrt(2)) / 2,
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


def product(a: Floats, b: Floats, offsets: Any) -> Floats:
    if offsets is None:
        return a @ b
    if b.ndim == 2:
        ends = np.clip(offsets, 0, a.shape[1])
        groups = [a[:, i:j] @ b[i:j] for i, j in zip([0, *ends], ends, strict=False)]
        return np.array(groups).reshape(len(ends), a.shape[0], b.shape[1])
    result = np.zeros((a.shape[0], b.shape[2]))
    groups_of_rows = _groups_of_rows(offsets, a.shape[0])
    for group in np.unique(groups_of_rows[groups_of_rows < len(offsets)]):
        rows = groups_of_rows == group
        result[rows] = a[rows] @ b[group]
    return result


def expected(
    a: Any,
    b: Any,
    offsets: Any = None,
    *,
    c: Any = None,
    alpha: float = 1,
    beta: float = 0,
    bias: Any = None,
    activation: str | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
) -> tuple[Floats, Floats]:
    """The unrounded result, and a bound on the error of any order of f32 operations."""
    left, right = (np.asarray(x, np.float64) if alpha else np.zeros(x.shape) for x in (a, b))
    factor = alpha * _floats(scale_a, 1) * _floats(scale_b, 1)
    shift = _floats(bias, 0)
    if shift.ndim == 2 and len(shift) != 1:  # a row for each group
        if offsets is not None and b.ndim == 3:
            shift = np.pad(shift, ((0, 1), (0, 0)))[_groups_of_rows(offsets, a.shape[0])]
        else:
            shift = shift[:, None]
    addend = beta * _floats(c if beta else None, 0)
    exact = factor * product(left, right, offsets) + addend + shift
    # Each addition may round once, or truncate, which is twice the unit roundoff.
    roundoff = 0 if a.dtype == np.int8 else 2 * a.shape[-1] * _F32_ROUNDOFF
    roundoff += _FP8_TILE_ROUNDOFF if "float8" in a.dtype.name else 0
    magnitude = abs(factor) * product(abs(left), abs(right), offsets)
    error = roundoff * magnitude + 8 * _F32_ROUNDOFF * (magnitude + abs(addend) + abs(shift))
    if activation in ("gelu", "silu"):  # their slopes stay under 1.13
        error = 1.13 * error + 16 * _F32_ROUNDOFF * abs(exact)
    return _ACTIVATIONS[activation](exact), error


def rounded(exact: Floats, dtype: Any) -> NDArray[Any]:
    if dtype == np.int32:
        return np.clip(np.rint(exact), -(2**31), 2**31 - 1).astype(dtype)
    with np.errstate(over="ignore"):
        return exact.astype(dtype)


def wrong_elements(result: Any, exact: Floats, error: Floats) -> NDArray[np.bool_]:
    """Rounding is monotonic, so a right element lies between the rounded ends of its interval."""
    low, high = (rounded(exact + sign * error, result.dtype).astype(float) for sign in (-1, 1))
    values = result.astype(np.float64)
    return np.asarray(~((low <= values) & (values <= high)))


def numpy_dtype(name: str, fp8: str | None) -> np.dtype[Any]:
    """Of one of the generator's element types, with an architecture's fp8 encoding."""
    fnuz = fp8 == "fnuz"
    types: dict[str, type[np.generic]] = {
        "f16": np.float16,
        "bf16": ml_dtypes.bfloat16,
        "f32": np.float32,
        "i32": np.int32,
        "i8": np.int8,
        "fp8": ml_dtypes.float8_e4m3fnuz if fnuz else ml_dtypes.float8_e4m3fn,
        "bf8": ml_dtypes.float8_e5m2fnuz if fnuz else ml_dtypes.float8_e5m2,
    }
    return np.dtype(types[name])


def _floats(array: Any, default: float) -> Floats:
    return np.asarray(default if array is None else array, np.float64)


def _groups_of_rows(offsets: Any, rows: int) -> NDArray[np.intp]:
    return np.searchsorted(np.maximum.accumulate(offsets), np.arange(rows), side="right")
