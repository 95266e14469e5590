"""Checks the shapes of one problem's arrays, and describes them as the C API's structures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gemmsmith.calls.arrays import DTYPE_CODES, DTYPES, Array, Arrays, View

if TYPE_CHECKING:
    from gemmsmith._native import Matrix, Problem, Vector

BATCH, LIST, RAGGED_M, RAGGED_K = range(4)  # gemmsmith_grouping
_ROW_MAJOR, _COLUMN_MAJOR = range(2)
_SHORT_NAMES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "i32": "int32"}


class Operands(NamedTuple):
    a: Array
    b: Array
    c: Array
    out: Array
    bias: Array
    scale_a: Array
    scale_b: Array


class Described(NamedTuple):
    problem: Problem
    groups: int  # or batches
    out: Array
    stand_in: Array  # written instead of an `out` with strides that kernels cannot follow


def grouping_of(b: Array, offsets: Array) -> int:
    if offsets is None:
        return LIST if isinstance(b, list | tuple) else BATCH
    return RAGGED_M if getattr(b, "ndim", 0) == 3 else RAGGED_K


def split(lists: Operands) -> list[Operands]:
    """The problems of a call whose operands are lists."""
    count = len(lists.a)
    for name, each in zip(Operands._fields, lists, strict=True):
        if (each is not None or name == "b") and not isinstance(each, Sequence):
            raise TypeError(f"{name} must be a list like a, not {type(each).__name__}")
        if each is not None and len(each) != count:
            raise ValueError(f"{name} has {len(each)} entries, but a has {count}")
    return [Operands(*(None if each is None else each[i] for each in lists)) for i in range(count)]


def describe(
    arrays: Arrays, operands: Operands, out_dtype: Any, grouping: int, groups: int
) -> Described:
    """`groups` is the number of offsets of a ragged problem."""
    a, b = arrays.view(operands.a, "a"), arrays.view(operands.b, "b")
    count, shape = shapes(a.shape, b.shape, grouping, groups)
    (m, n), k = shape[-2:], a.shape[-1]

    def readable(array: Array, view: View, name: str, layout: int) -> Matrix:
        matrix = _matrix(view, name, layout)
        matrix = matrix or _matrix(arrays.view(arrays.dense(array, view.shape), name), name, layout)
        assert matrix
        return matrix

    inputs = readable(operands.a, a, "a", _ROW_MAJOR), readable(operands.b, b, "b", _COLUMN_MAJOR)
    out, stand_in, d = _output(arrays, operands.out, out_dtype, a.dtype, shape)
    c: Matrix = (0, 0, 0, 0, 0)
    if operands.c is not None:
        addend = operands.c
        view = arrays.view(addend, "c")
        if view.shape != shape:
            _require_broadcast(view.shape, shape, "c")
            view = arrays.view(addend := arrays.dense(addend, shape), "c")
        c = readable(addend, view, "c", _ROW_MAJOR)
    vectors = (
        _vector(arrays, operands.bias, "bias", (count, 1, n)),
        _vector(arrays, operands.scale_a, "scale_a", (count, m, 1)),
        _vector(arrays, operands.scale_b, "scale_b", (count, 1, n)),
    )
    return Described((m, n, k, *inputs, c, d, *vectors), count, out, stand_in)


def shapes(
    a: tuple[int, ...], b: tuple[int, ...], grouping: int, groups: int
) -> tuple[int, tuple[int, ...]]:
    """The number of batches or groups, and the output's shape."""
    ranks, form = {
        BATCH: ((2, 3), "[M, K] and [K, N], each with or without a leading batch axis"),
        LIST: ((2,), "[M, K] and [K, N]"),
        RAGGED_M: ((2, 3), "[T, K] and [G, K, N]"),
        RAGGED_K: ((2,), "[M, T] and [T, N]"),
    }[grouping]
    if len(a) not in ranks or len(b) not in ranks or a[-1] != b[-2] or (groups >= 0 and len(a) > 2):
        raise ValueError(f"a is {list(a)} and b is {list(b)}, but they must be {form}")
    sizes = (a[-2], b[-1])
    if grouping == RAGGED_K:
        return groups, (groups, *sizes)
    if grouping == RAGGED_M:
        if b[0] != groups:
            raise ValueError(f"b has {b[0]} groups, but there are {groups} offsets")
        return groups, sizes
    batches = [*a[:-2], *b[:-2]]
    count = next((size for size in batches if size != 1), 1)
    if any(size not in (1, count) for size in batches):
        raise ValueError(f"a has a batch of {a[0]}, but b has one of {b[0]}")
    return count, (count, *sizes) if batches else sizes


def _code(view: View, name: str) -> int:
    if view.dtype not in DTYPE_CODES:
        raise TypeError(f"{name} is {view.dtype}, but must be one of {', '.join(DTYPES)}")
    return DTYPE_CODES[view.dtype]


def _matrix(view: View, name: str, preferred: int) -> Matrix | None:
    """None if neither axis is contiguous. A matrix of one row or column fits either layout."""
    rows, columns = view.shape[-2:]
    row_stride, column_stride = view.strides[-2:]
    batch_stride = view.strides[0] if len(view.shape) == 3 and view.shape[0] > 1 else 0
    if 0 in view.shape:
        return view.address, _code(view, name), _ROW_MAJOR, columns, 0
    for layout in (preferred, 1 - preferred):
        lines, ld, length, step = (
            (rows, row_stride, columns, column_stride),
            (columns, column_stride, rows, row_stride),
        )[layout]
        if (
            (step == 1 or (length == 1 and step >= 0))
            and (ld > 0 or lines == 1)
            and batch_stride >= 0
        ):
            return view.address, _code(view, name), layout, max(ld, 0), batch_stride
    return None


def output_dtype(dtype: Any, of_input: str, of_out: str | None) -> str:
    """The name of the result's type. `dtype` is the caller's `out_dtype`."""
    if dtype is None:
        return of_out or ("bfloat16" if "float8" in of_input else of_input.replace("int8", "int32"))
    name = str(dtype).removeprefix("torch.")
    name = _SHORT_NAMES.get(name.lower(), name)
    name = name if name in DTYPE_CODES else np.dtype(dtype).name
    if name not in _SHORT_NAMES.values():
        raise TypeError(
            f"out_dtype is {name}, but must be one of {', '.join(_SHORT_NAMES.values())}"
        )
    if of_out not in (None, name):
        raise TypeError(f"out is {of_out}, but out_dtype is {name}")
    return name


def require_output_shape(given: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if given != shape:
        raise ValueError(f"out is {list(given)}, but the result is {list(shape)}")


def _output(
    arrays: Arrays, out: Array, dtype: Any, input_dtype: str, shape: tuple[int, ...]
) -> tuple[Array, Array, Matrix]:
    if out is None:
        out = arrays.empty(shape, output_dtype(dtype, input_dtype, None))
    view = arrays.view(out, "out", written=True)
    require_output_shape(view.shape, shape)
    output_dtype(dtype, input_dtype, view.dtype)
    if all(shape) and any(s == 0 and size > 1 for s, size in zip(view.strides, shape, strict=True)):
        raise ValueError("out has a stride of 0, so its elements overlap")
    if matrix := _matrix(view, "out", _ROW_MAJOR):
        return out, None, matrix
    stand_in, _, matrix = _output(arrays, arrays.empty(shape, view.dtype), None, input_dtype, shape)
    return out, stand_in, matrix


def _require_broadcast(shape: tuple[int, ...], full: tuple[int, ...], name: str) -> None:
    pairs = zip(reversed(shape), reversed(full), strict=False)
    if len(shape) > len(full) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"{name} is {list(shape)}, which does not broadcast to {list(full)}")


def _vector(arrays: Arrays, array: Array, name: str, full: tuple[int, int, int]) -> Vector:
    if array is None:
        return 0, 0, 0, 0
    view = arrays.view(array, name)
    if name == "bias" and len(view.shape) == 2:  # [G, N]
        return _vector(arrays, array[:, None], name, full)
    if name == "scale_a" and len(view.shape) == 1:  # [M]
        return _vector(arrays, array[:, None], name, full)
    _require_broadcast(view.shape, full, name)
    if min(view.strides, default=0) < 0:
        view = arrays.view(arrays.dense(array, view.shape), name)
    steps = [stride * (size > 1) for size, stride in zip(view.shape, view.strides, strict=True)]
    batch_stride, row_stride, column_stride = [0, 0, 0, *steps][-3:]
    return view.address, _code(view, name), row_stride + column_stride, batch_stride
