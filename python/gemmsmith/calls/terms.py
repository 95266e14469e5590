"""Bias, scale_out and epilogue inputs: arrays that broadcast to the output."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING

from gemmsmith.calls.arrays import E8M0, Array, Arrays, code_of

if TYPE_CHECKING:
    from gemmsmith._native import Strided

ABSENT = (0, 0, 0, 0, 0)
FLOATS = ("float16", "bfloat16", "float32", "float64")
Extents = tuple[int, int, int]  # batches or groups, rows, columns


def require_broadcast(shape: tuple[int, ...], full: tuple[int, ...], name: str) -> None:
    pairs = zip(reversed(shape), reversed(full), strict=False)
    if len(shape) > len(full) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"{name} is {list(shape)}, which does not broadcast to {list(full)}")


def term(
    arrays: Arrays, array: Array, name: str, kind: str, extents: Extents, neutral: float = 0
) -> Strided:
    """`kind` is one of an epilogue's kinds of input. `neutral` is its value with no groups."""
    if array is None:
        return ABSENT
    if isinstance(array, numbers.Real):
        array = arrays.scalar(float(array))
    rank = len(arrays.view(array, name).shape)
    if (kind, rank) in (("column", 2), ("row", 1)):  # [G, N] and [M]
        array = array[:, None]
    count, rows, columns = extents
    rows, columns = (
        (rows if kind in ("row", "matrix") else 1),
        (columns if kind in ("column", "matrix") else 1),
    )
    require_broadcast(tuple(array.shape), (count, rows, columns), name)
    if array.ndim == 3 and array.shape[0] == 0:  # ragged rows are written even then
        array = arrays.scalar(neutral)
    return strided(arrays, array, name)


def as_f32(arrays: Arrays, scale: Array, name: str) -> Array:
    """Kernels read scales in f32. The C API refuses those of a type that is not converted here."""
    if scale is None or isinstance(scale, numbers.Real):
        return scale
    dtype = arrays.view(scale, name).dtype
    is_other = dtype != "float32" and dtype in (*FLOATS, E8M0)
    return arrays.convert(scale, "float32") if is_other else scale


def strided(arrays: Arrays, array: Array, name: str) -> Strided:
    view = arrays.view(array, name)
    steps = [stride * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True)]
    batch_stride, row_stride, column_stride = [0, 0, 0, *steps][-3:]
    if min(view.strides, default=0) < 0 or min(row_stride, column_stride) > 1:
        return strided(arrays, arrays.dense(array, view.shape), name)
    return view.address, code_of(view, name), row_stride, column_stride, batch_stride
