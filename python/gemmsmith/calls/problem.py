"""Checks the shapes of one problem's arrays, and describes them as the C API's structures."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from gemmsmith.calls import scales, terms
from gemmsmith.calls.arrays import Array, Arrays, View, code_of, dtype_name

if TYPE_CHECKING:
    from gemmsmith._native import Matrix, Problem, Strided
    from gemmsmith_codegen.config.epilogues import Epilogue

BATCH, LIST, RAGGED_M, RAGGED_K = range(4)  # gemmsmith_grouping
_ROW_MAJOR, _COLUMN_MAJOR = range(2)


class Operands(NamedTuple):
    a: Array
    b: Array
    c: Array
    out: Array
    bias: Array
    scale_a: Array
    scale_b: Array
    scale_out: Array
    inputs: dict[str, Array]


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
    """Splits a call on lists into its problems. A plain number applies to every problem."""
    count = len(lists.a)

    def entries(name: str, each: Any) -> Sequence[Any]:
        if name != "b" and (each is None or isinstance(each, numbers.Real)):
            return [each] * count
        if not isinstance(each, Sequence):
            raise TypeError(f"{name} must be a list like a, not {type(each).__name__}")
        if len(each) != count:
            raise ValueError(f"{name} has {len(each)} entries, but a has {count}")
        return each

    plain = [entries(name, each) for name, each in zip(Operands._fields[:-1], lists, strict=False)]
    inputs = {name: entries(name, each) for name, each in lists.inputs.items()}
    return [
        Operands._make(
            [*(each[i] for each in plain), {name: each[i] for name, each in inputs.items()}]
        )
        for i in range(count)
    ]


def read_scales(
    arrays: Arrays, operands: Operands, grouping: int, groups: int
) -> list[scales.Scale | None]:
    """Reads the scales of A and B."""
    a, b = arrays.view(operands.a, "a"), arrays.view(operands.b, "b")
    count, _ = shapes(a.shape, b.shape, grouping, groups)
    return [
        scales.read(arrays, operands.scale_a, "scale_a", a, count),
        scales.read(arrays, operands.scale_b, "scale_b", b, count),
    ]


def describe(
    arrays: Arrays,
    operands: Operands,
    scaled: Sequence[tuple[Strided, Strided]],
    out_dtype: str,
    grouping: int,
    groups: int,
    epilogue: Epilogue | None,
) -> Described:
    """`groups` is the number of offsets of a ragged problem; `scaled` is from `scales.describe`."""
    a, b = arrays.view(operands.a, "a"), arrays.view(operands.b, "b")
    count, shape = shapes(a.shape, b.shape, grouping, groups)
    (m, n), k = shape[-2:], a.shape[-1]

    def readable(array: Array, view: View, name: str, layout: int) -> Matrix:
        matrix = _matrix(view, name, layout)
        matrix = matrix or _matrix(arrays.view(arrays.dense(array, view.shape), name), name, layout)
        assert matrix
        return matrix

    inputs = readable(operands.a, a, "a", _ROW_MAJOR), readable(operands.b, b, "b", _COLUMN_MAJOR)
    out_shape = output_shape(shape, epilogue)
    out, stand_in, d = _output(arrays, operands.out, out_dtype, out_shape)
    c: Matrix = (0, 0, 0, 0, 0)
    if operands.c is not None:
        addend = operands.c
        view = arrays.view(addend, "c")
        if view.shape != shape:
            terms.require_broadcast(view.shape, shape, "c")
            view = arrays.view(addend := arrays.dense(addend, shape), "c")
        c = readable(addend, view, "c", _ROW_MAJOR)
    after_sum, in_loop = zip(*scaled, strict=True)
    scale_out = terms.as_f32(arrays, operands.scale_out, "scale_out")
    written = (count, m, out_shape[-1])
    strided = [
        terms.term(arrays, operands.bias, "bias", "column", (count, m, n)),
        *after_sum,
        terms.term(arrays, scale_out, "scale_out", "scalar", written, neutral=1),
        *in_loop,
        *(
            terms.term(arrays, operands.inputs[name], name, kind, written)
            for name, kind in (epilogue.inputs if epilogue else {}).items()
        ),
    ]
    return Described((m, n, k, *inputs, c, d, strided), count, out, stand_in)


def output_shape(shape: tuple[int, ...], epilogue: Epilogue | None) -> tuple[int, ...]:
    """The output's shape, given the product's. A gated epilogue halves the columns."""
    gated_parts = epilogue.gated_parts if epilogue else 1
    if shape[-1] % gated_parts:
        raise ValueError(f"b has {shape[-1]} columns, but a gated epilogue needs an even number")
    return *shape[:-1], shape[-1] // gated_parts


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


def _matrix(view: View, name: str, preferred: int) -> Matrix | None:
    """None if neither axis is contiguous. A matrix of one row or column fits either layout."""
    rows, columns = view.shape[-2:]
    row_stride, column_stride = view.strides[-2:]
    batch_stride = view.strides[0] if len(view.shape) == 3 and view.shape[0] > 1 else 0
    if 0 in view.shape:
        return view.address, code_of(view, name), _ROW_MAJOR, columns, 0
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
            return view.address, code_of(view, name), layout, max(ld, 0), batch_stride
    return None


def require_output(out: Array, shape: tuple[int, ...], dtype: str) -> None:
    if tuple(out.shape) != shape:
        raise ValueError(f"out is {list(out.shape)}, but the result is {list(shape)}")
    if dtype_name(out) != dtype:
        raise TypeError(f"out is {dtype_name(out)}, but the result is {dtype}")


def _output(
    arrays: Arrays, out: Array, dtype: str, shape: tuple[int, ...]
) -> tuple[Array, Array, Matrix]:
    if out is None:
        out = arrays.empty(shape, dtype)
    view = arrays.view(out, "out", written=True)
    require_output(out, shape, dtype)
    if all(shape) and any(s == 0 and size > 1 for s, size in zip(view.strides, shape, strict=True)):
        raise ValueError("out has a stride of 0, so its elements overlap")
    if matrix := _matrix(view, "out", _ROW_MAJOR):
        return out, None, matrix
    arrays.copies += 1
    stand_in, _, matrix = _output(arrays, None, dtype, shape)
    return out, stand_in, matrix
