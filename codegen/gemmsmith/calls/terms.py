"""Tells the forms of bias, scales and epilogue inputs apart by their shapes."""

from __future__ import annotations

import math
import numbers
from typing import TYPE_CHECKING, NamedTuple

from gemmsmith.calls.arrays import FP4_PAIRS, MX_SCALES, Array, Arrays, View, code_of
from gemmsmith.generator.names import SCALE_BLOCKS

if TYPE_CHECKING:
    from gemmsmith._native import Strided

ABSENT = (0, 0, 0, 0, 0)
BLOCK, MX_BLOCK = SCALE_BLOCKS["blocks"], SCALE_BLOCKS["mx"]
Extents = tuple[int, int, int]  # batches or groups, rows, columns


class Scale(NamedTuple):
    after_sum: Strided = ABSENT
    blocks: Strided = ABSENT
    block: int | None = None  # rows of A or columns of B that share a value, if the shape tells
    kind: str | None = None  # of scales that the main loop must apply


def require_broadcast(shape: tuple[int, ...], full: tuple[int, ...], name: str) -> None:
    pairs = zip(reversed(shape), reversed(full), strict=False)
    if len(shape) > len(full) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"{name} is {list(shape)}, which does not broadcast to {list(full)}")


def term(arrays: Arrays, array: Array, name: str, kind: str, extents: Extents) -> Strided:
    """`kind` is one of an epilogue's kinds of input."""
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
    return _strided(arrays, array, name, (count, rows, columns))


def scale(arrays: Arrays, array: Array, name: str, count: int, size: int, a: View) -> Scale:
    """`size` is M for scale_a, and N for scale_b."""
    is_fp4 = a.dtype == FP4_PAIRS
    if array is None:
        return Scale(kind="mx" if is_fp4 else None)
    is_a, k = name == "scale_a", a.shape[-1] * (2 if is_fp4 else 1)
    _, dtype, shape, _ = arrays.view(array, name)
    if is_a and len(shape) == 1:
        return scale(arrays, array[:, None], name, count, size, a)
    step = 1 if is_a else -1
    if dtype == MX_SCALES:
        full = (count, *(size, math.ceil(k / MX_BLOCK))[::step])
        return Scale(blocks=_strided(arrays, array, name, full), kind="mx")
    across, along = (1, 1, *shape)[-2:][::step]
    blocks, k_blocks = math.ceil(size / BLOCK), math.ceil(k / BLOCK)
    if across not in (1, size, blocks) or along not in (1, k_blocks):
        whole, blocked = [size, 1][::step], [size if is_a else blocks, k_blocks][::step]
        raise ValueError(
            f"{name} is {list(shape)}, but must be one value, {whole}, or {blocked} for blocks"
        )
    strided = _strided(arrays, array, name, (count, *(across, along)[::step]))
    if along == 1 and across in (1, size):
        return Scale(after_sum=strided, kind="mx" if is_fp4 else None)
    block = None if across == 1 else 1 if across == size else BLOCK
    return Scale(blocks=strided, block=block, kind="blocks")


def _strided(arrays: Arrays, array: Array, name: str, full: tuple[int, ...]) -> Strided:
    view = arrays.view(array, name)
    require_broadcast(view.shape, full, name)
    steps = [stride * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True)]
    batch_stride, row_stride, column_stride = [0, 0, 0, *steps][-3:]
    if min(view.strides, default=0) < 0 or min(row_stride, column_stride) > 1:
        return _strided(arrays, arrays.dense(array, view.shape), name, full)
    return view.address, code_of(view, name), row_stride, column_stride, batch_stride
