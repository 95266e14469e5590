"""Checks one problem's arrays against their rows of operands.def, and hands them to the C API."""

import math
import numbers
import operator
from typing import NamedTuple

from gemmsmith import _native
from gemmsmith.calls import scales
from gemmsmith.calls.arrays import E8M0, Array, Arrays, Shape, View, dtype_name
from gemmsmith.calls.weights.weight import Weight
from gemmsmith_codegen.config.epilogues import Epilogue

BATCH, LIST, RAGGED_M, RAGGED_K, MASKED = range(5)  # gemmsmith_grouping


class Operand(NamedTuple):
    """A row of configs/operands.def, which explains the fields."""

    row: int
    use: str
    shape: str


def _keyword(field: str) -> str:
    renamed = {"d": "out", "scale_d": "scale_out"}
    return renamed.get(field, field.replace("s[", "_").rstrip("]"))  # inputs[0] is input_0


OPERANDS = {_keyword(x): Operand(i, *rest) for i, (x, *rest) in enumerate(_native.OPERANDS)}
# Block scales have no keyword of their own: the shape of scale_a or scale_b tells them apart.
KEYWORDS = tuple(name for name, each in OPERANDS.items() if each.use != "kBlockScale")
INPUTS = tuple(name for name in KEYWORDS if name.startswith("input_"))
OUTPUTS = tuple(name for name in KEYWORDS if OPERANDS[name].use == "kOutput")
Operands = dict[str, Array]  # those that are given, by keyword


class Problem:
    """`groups` is the number of offsets of a ragged problem, and `rows` that of its row indices.

    `set_scales` completes it.
    """

    def __init__(
        self,
        arrays: Arrays,
        given: Operands,
        grouping: int,
        groups: int,
        out_dtype: str,
        epilogue: Epilogue | None,
        rows: int | None = None,
    ) -> None:
        self._arrays = arrays
        weight = given["b"] if isinstance(given["b"], Weight) else None
        self.weights = weight.format if weight else None
        a, b = arrays.view(given["a"], "a"), arrays.view(weight.data if weight else given["b"], "b")
        b = b._replace(shape=weight.shape) if weight else b
        source, a = a, a if rows is None else a._replace(shape=(rows, *a.shape[1:]))
        self._is_masked = grouping == MASKED  # kernels then leave some rows of `out` as they are
        self._number_dtype = number_dtype(a.dtype)
        self.batch, product = shapes(a.shape, b.shape, grouping, groups)
        self.native = _native.Problem(product[-2], product[-1], a.shape[-1])
        self.roles: dict[str, _native.Role] = {}  # by keyword
        self.scales: list[scales.Scale] = []
        self.outputs: Operands = {}
        self.stand_ins: Operands = {}  # for outputs with strides that kernels cannot follow
        extents = {"mn": product, "out": output_shape(product, epilogue)}
        inputs = dict(zip(INPUTS, epilogue.inputs.items() if epilogue else (), strict=False))
        if isinstance(given.get("zero_a"), numbers.Real):
            arrays.copies += 1
            given = given | {"zero_a": arrays.scalar(operator.index(given["zero_a"]), "int32")}
        if "out" not in given:
            given = given | {"out": arrays.empty(extents["out"], out_dtype)}
            if self._is_masked:
                given["out"][...] = 0
        for keyword, array in given.items():
            _, use, shape = OPERANDS[keyword]
            name, kind = inputs.get(keyword, (keyword, _KINDS.get(shape, "")))
            if keyword == "b" and weight:
                self.native.take_weights(weight.matrix)
                self._set(keyword, b._replace(shape=tuple(weight.data.shape)))
            elif use == "kFactor":
                self._set(keyword, source if keyword == "a" else b)
            elif use == "kOutput":
                view = arrays.view(array, name, written=True)
                require_output(array, name, extents[shape], out_dtype if name == "out" else None)
                self._set_output(view)
            elif keyword in ("scale_a", "scale_b"):
                factor = a if keyword == "scale_a" else b
                self.scales.append(scales.read(self._view(array, name), factor, self.batch))
            elif shape == "mn":  # a whole matrix, as the C API has it
                view = arrays.view(array, name)
                _require_broadcast(view, view.shape, product)
                is_whole = view.shape[-2:] == product[-2:]
                self._set(keyword, view if is_whole else arrays.dense(view, product))
            else:
                self._set_term(keyword, self._view(array, name), kind, extents.get(shape, product))

    def set_scales(self, scaling: str | None) -> None:
        """`scaling` is the kind of scales that the call's main loop applies."""
        for each in self.scales:
            name = each.view.name
            is_mx = scaling == "mx" and each.view.dtype == E8M0 and not each.has_blocks
            field = name.replace("scale", "blocks") if is_mx or each.has_blocks else name
            self._set(field, each.view if is_mx else self._as_f32(each.view), *each.axes)
            self.roles[name] = self.roles[field]

    def _view(self, array: Array, name: str) -> View:
        if isinstance(array, numbers.Real):
            return self._arrays.view_of_copy(
                self._arrays.scalar(float(array), self._number_dtype), name
            )
        return self._arrays.view(array, name)

    def _as_f32(self, scale: View) -> View:
        """Kernels read scales in f32. The C API refuses the types that are not converted here."""
        if scale.dtype == "float32" or scale.dtype not in (*scales.FLOATS, E8M0):
            return scale
        converted = self._arrays.convert(scale.array, scale.dtype, "float32")
        return self._arrays.view_of_copy(converted, scale.name)

    def _set_term(self, keyword: str, view: View, kind: str, extents: Shape) -> None:
        """A bias, scale_out or an input of an epilogue, which broadcasts to `extents`."""
        has_rows = (kind, len(view.shape)) != ("column", 2)  # which is [G, N]
        has_columns = (kind, len(view.shape)) != ("row", 1)  # which is [M]
        shape = scales.padded(view.shape, has_rows, has_columns)
        rows = extents[-2] if kind in ("row", "matrix") else 1
        columns = extents[-1] if kind in ("column", "matrix") else 1
        _require_broadcast(view, shape, (*(self.batch or (1,)), rows, columns))
        is_scale = OPERANDS[keyword].use == "kScale"
        if 0 in shape[:-2] and OPERANDS[keyword].use == "kCorrection":
            return
        if 0 in shape[:-2]:  # with no groups, ragged rows are still written
            view = self._view(int(is_scale), view.name)
        self._set(keyword, self._as_f32(view) if is_scale else view, has_rows, has_columns)

    def _set_output(self, view: View) -> None:
        self.outputs[view.name] = view.array
        axes = zip(view.shape, view.strides, strict=True)
        if all(view.shape) and any(size > 1 and stride == 0 for size, stride in axes):
            raise ValueError(f"{view.name} has a stride of 0, so its elements overlap")
        if not self._point_at(view.name, view):
            self.stand_ins[view.name] = stand_in = self._arrays.empty(view.shape, view.dtype)
            if self._is_masked:
                stand_in[...] = view.array
            self._point_at(view.name, self._arrays.view_of_copy(stand_in, view.name, written=True))

    def _set(
        self, keyword: str, view: View, has_rows: bool = True, has_columns: bool = True
    ) -> None:
        """Copies an array whose strides kernels cannot follow. Its batch axes may need that."""
        if self._point_at(keyword, view, has_rows, has_columns):
            return
        own = view.shape[max(len(view.shape) - has_rows - has_columns, 0) :]
        is_shared = math.prod(view.shape) == math.prod(own)
        dense = self._arrays.dense(view, view.shape if is_shared else (*self.batch, *own))
        self._point_at(keyword, dense, has_rows, has_columns)

    def _point_at(self, keyword: str, view: View, rows: bool = True, columns: bool = True) -> bool:
        if view.dtype not in _native.DTYPES:
            known = ", ".join(_native.DTYPES)
            raise TypeError(f"{view.name} is {view.dtype}, but must be one of {known}")
        role = self.roles[keyword] = OPERANDS[keyword].row, rows, columns
        dtype = _native.DTYPES[view.dtype]
        return self.native.set(role, view.address, dtype, view.shape, view.strides, self.batch)


_KINDS = {"m": "row", "n": "column", "one": "scalar", "out": "matrix"}  # as of an epilogue's inputs


def number_dtype(of_a: str) -> str:
    """The type in which kernels get an operand that was given as a plain number."""
    return "float64" if of_a == "float64" else "float32"


def grouping_of(a: Array, b: Array, offsets: Array) -> int:
    if offsets is None:
        return LIST if isinstance(b, list | tuple) else BATCH
    if getattr(a, "ndim", 0) == 3:
        return MASKED
    return RAGGED_M if getattr(b, "ndim", 0) == 3 else RAGGED_K


def shapes_of(a: Array, b: Array, offsets: Array) -> tuple[Shape, Shape]:
    groups = -1 if offsets is None else offsets.shape[0]
    return shapes(a.shape, b.shape, grouping_of(a, b, offsets), groups)


def shapes(a: Shape, b: Shape, grouping: int, groups: int) -> tuple[Shape, Shape]:
    """The shape of the batch or the groups, and that of the product."""
    ranks = (len(a), len(b))
    has_ranks, form = {
        BATCH: (min(ranks) >= 2, "[M, K] and [K, N], with or without leading batch axes"),
        LIST: (ranks == (2, 2), "[M, K] and [K, N]"),
        RAGGED_M: (ranks == (2, 3), "[T, K] and [G, K, N]"),
        MASKED: (ranks == (3, 3) and a[0] == b[0], "[G, M, K] and [G, K, N]"),
        RAGGED_K: (ranks == (2, 2), "[M, T] and [T, N]"),
    }[grouping]
    if not has_ranks or a[-1] != b[-2]:
        raise ValueError(f"a is {list(a)} and b is {list(b)}, but they must be {form}")
    sizes = (a[-2], b[-1])
    if grouping == RAGGED_K:
        return (groups,), (groups, *sizes)
    if grouping in (RAGGED_M, MASKED):
        if b[0] != groups:
            raise ValueError(f"b has {b[0]} groups, but there are {groups} offsets")
        return (groups,), sizes if grouping == RAGGED_M else (groups, *sizes)
    left, right = ((1,) * (max(ranks) - len(x)) + tuple(x[:-2]) for x in (a, b))
    batch = tuple(y if x == 1 else x for x, y in zip(left, right, strict=True))
    if not scales.broadcasts(right, batch):
        raise ValueError(f"a has a batch of {list(a[:-2])}, but b has one of {list(b[:-2])}")
    return batch, (*batch, *sizes)


def output_shape(shape: Shape, epilogue: Epilogue | None) -> Shape:
    """The output's shape, given the product's. A gated epilogue halves the columns."""
    gated_parts = epilogue.gated_parts if epilogue else 1
    if shape[-1] % gated_parts:
        raise ValueError(f"b has {shape[-1]} columns, but a gated epilogue needs an even number")
    return *shape[:-1], shape[-1] // gated_parts


def require_output(out: Array, name: str, shape: Shape, dtype: str | None) -> None:
    if tuple(out.shape) != shape:
        raise ValueError(f"{name} is {list(out.shape)}, but the result is {list(shape)}")
    if dtype not in (None, dtype_name(out)):
        raise TypeError(f"{name} is {dtype_name(out)}, but the result is {dtype}")


def _require_broadcast(view: View, shape: Shape, full: Shape) -> None:
    if not scales.broadcasts(shape, full):
        raise ValueError(
            f"{view.name} is {list(view.shape)}, which does not broadcast to {list(full)}"
        )
