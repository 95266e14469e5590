"""Checks plain weights and has the device arrange them, and the way back."""

import math
import numbers
from dataclasses import replace
from typing import Any

from gemmsmith import _native
from gemmsmith.calls.arrays import (
    E4M3,
    E8M0,
    FP4_PAIRS,
    Array,
    Shape,
    dtype_in,
    dtype_name,
    library_of,
)
from gemmsmith.calls.device import ELEMENTS
from gemmsmith.calls.options import Options, output_name, place_of
from gemmsmith.calls.prepared import place
from gemmsmith.calls.scales import BLOCK, FLOATS, MX_BLOCK, broadcasts
from gemmsmith.calls.weights import rounding
from gemmsmith.calls.weights.weight import LINE_BYTES, Weight, matrix_of
from gemmsmith.libraries.cache import Fusion
from gemmsmith_codegen.config import names

_CACHE_LINE = 128
_VALUES = {
    "int4": ("uint8", "int8"),
    "int8": ("int8", "uint8"),
    "fp8": E4M3,
    "mxfp4": ("float4_e2m1fn", FP4_PAIRS, "uint8"),
}


def prepare(
    weight: Array,
    format: str | None = None,
    scales: Array = None,
    zeros: Array = None,
    *,
    group_size: int | None = None,
    **where: Any,
) -> Weight:
    """Arranges [N, K] or [E, N, K] weights once, for `linear`, `gemm` and `grouped_gemm`.

    `format` is int4, int8, fp8 or mxfp4, for products with f16 or bf16. A weight is then
    (value - zero) * scale, with `scales` and `zeros` of [N, groups]. Floating-point weights that
    come without scales are rounded to the format.

    Keywords: group_size, if the last group is short; arch, device.
    """
    for name in where.keys() - {"arch", "device"}:
        raise TypeError(f"prepare takes no {name}, only group_size, arch and device")
    place_of(weight, "weight")
    if weight.ndim not in (2, 3):
        raise ValueError(f"weight is {list(weight.shape)}, but must be [N, K] or [E, N, K]")
    weight, scales, zeros = (
        x.detach() if hasattr(x, "detach") else x for x in (weight, scales, zeros)
    )
    if format is None:
        if zeros is not None or group_size is not None:
            raise ValueError("zeros and group_size need a format, such as int4")
        return _plain(weight, scales)
    format = names.parse_weights(str(format))
    if dtype_name(weight) in FLOATS and scales is None and zeros is None:
        weight, scales, group_size = rounding.to_format(weight, format, group_size)
    if dtype_name(weight) not in _VALUES[format]:
        known = " or ".join(_VALUES[format])
        raise TypeError(f"weight is {dtype_name(weight)}, but {format} needs {known}")
    if scales is None and format in ("int4", "mxfp4"):
        raise ValueError(f"{format} weights need scales")
    scales = _by_groups(1.0 if scales is None else scales, "scales", weight)
    values, k = _as_read(weight, format, scales)
    group_size = _group_size(format, k, scales.shape[-1], group_size)
    *batch, n, _ = weight.shape
    lines = matrix_of(format, 1, n, k, group_size).bytes // LINE_BYTES
    xp = library_of(weight)
    data = xp.empty((*batch, lines, LINE_BYTES), dtype=xp.uint8, device=weight.device)
    result = Weight(data, n, k, format, group_size, dtype_name(values))
    arrays = values, _scales_as_read(scales, format), _zeros_as_read(zeros, values, scales, format)
    _run(result, arrays, False, where)
    return result


def dequantized(weight: Weight, dtype: Any, **where: Any) -> Array:
    if weight.format is None:
        raise TypeError("these weights are not quantised; their `data` has the values")
    name = output_name(dtype, "gfx942")
    if name not in ("float16", "bfloat16"):
        raise TypeError(f"weights are dequantised to float16 or bfloat16, not {name}")
    values = _empty(weight, weight.k, name)
    _run(weight, (values, None, None), True, where)
    if weight.columns is not None:
        values = values[..., library_of(values).argsort(weight.columns)]
    return values.mT if weight.is_transposed else values


def plain_form(weight: Weight) -> tuple[Any, ...]:
    """The arguments of `unpickled`."""
    if weight.format is None:
        scales = None if weight.scales is None else weight.scales.mT
        return weight.data, None, scales, None, None, None, weight.is_transposed
    is_mx, size = weight.format == "mxfp4", weight.group_size
    size = size if size >= weight.k else math.gcd(size, BLOCK)
    groups = math.ceil(weight.k / max(size, 1))
    values = _empty(weight, weight.k, "uint8" if is_mx else weight.values)
    scales = _empty(weight, groups, "uint8" if is_mx else "float32")
    zeros = _empty(weight, groups, weight.values) if weight.format.startswith("int") else None
    _run(weight, (values, scales, zeros), True, {})
    return values, weight.format, scales, zeros, size, weight.columns, weight.is_transposed


def unpickled(*plain: Any) -> Weight:
    *arguments, group_size, columns, is_transposed = plain
    weight = prepare(*arguments, group_size=group_size)
    return replace(weight, columns=columns, is_transposed=is_transposed)


def _plain(weight: Array, scales: Array) -> Weight:
    """Each row starts on a cache line, which is all that the kernels for these types ask."""
    element = ELEMENTS.get(dtype_name(weight))
    if element is None or "kFactor" not in element.uses:
        raise TypeError(f"weight is {dtype_name(weight)}, which needs a format, such as int4")
    *batch, n, k = weight.shape
    xp, row = library_of(weight), k * weight.itemsize
    stride = math.ceil(row / _CACHE_LINE) * _CACHE_LINE
    size = math.prod(batch) * n * stride
    memory = xp.empty(size + _CACHE_LINE, dtype=xp.uint8, device=weight.device)
    start = -memory.ctypes.data % _CACHE_LINE if hasattr(memory, "ctypes") else 0
    data = memory[start : start + size].view(weight.dtype)
    data = data.reshape(*batch, n, stride // weight.itemsize)[..., :k]
    data[...] = weight
    if scales is not None:
        scales = xp.asarray(scales, device=weight.device, copy=True)
        scales = _with_all_axes(scales, "scales", weight).mT
    return Weight(data, n, k * (1 + (dtype_name(weight) == FP4_PAIRS)), scales=scales)


def _with_all_axes(given: Array, name: str, weight: Array) -> Array:
    """An array of fewer axes than the weights has a value for each row, or for each expert."""
    if given.ndim >= weight.ndim:
        return given
    *experts, n, _ = weight.shape
    shape = tuple(given.shape) or (1,)
    if shape == tuple(experts) != (1,):
        if shape == (n,):
            raise ValueError(
                f"{name} is {[n]}, which is ambiguous at these sizes: reshape it to {[n, 1, 1]} "
                f"for experts, or to {[1, n, 1]} for rows"
            )
        shape = (*shape, 1)
    return given.reshape(*(1,) * (weight.ndim - 1 - len(shape)), *shape, 1)


def _by_groups(given: Any, name: str, weight: Array) -> Array:
    """As [N, groups], from that, one value, one for each row, or one for each 128 rows."""
    xp, rows = library_of(weight), tuple(weight.shape[:-1])
    if isinstance(given, numbers.Real):
        given = xp.asarray(given, device=weight.device)
    if library_of(given) is not xp or not hasattr(given, "shape"):
        raise TypeError(f"{name} must be of the same kind as weight, not {type(given).__name__}")
    shape = tuple(given.shape)
    array = _with_all_axes(given, name, weight)
    if array.shape[-2] == math.ceil(rows[-1] / BLOCK) > 1:
        array = array[..., xp.arange(rows[-1], device=weight.device) // BLOCK, :]
    if not broadcasts(tuple(array.shape[:-1]), rows):
        wanted = ", ".join(map(str, rows))
        raise ValueError(f"{name} is {list(shape)}, but must be [{wanted}, groups]")
    return xp.broadcast_to(array, (*rows, array.shape[-1]))


def _as_read(weight: Array, format: str, scales: Array) -> tuple[Array, int]:
    """The values in a type of the C API, and K."""
    xp, dtype, k = library_of(weight), dtype_name(weight), weight.shape[-1]
    if format == "int4":
        _require_range(weight, "weight", format)
    if format != "mxfp4":
        return weight, k
    if dtype == FP4_PAIRS:
        return weight, 2 * k
    if dtype == "uint8" and 2 * k == scales.shape[-1] * MX_BLOCK and int(weight.max()) > 15:
        raise ValueError("weight has two values in each byte, which Weight.from_mxfp4 takes")
    _require_range(weight.view(xp.uint8), "weight", "int4")
    return weight.view(xp.uint8), k


def _group_size(format: str, k: int, groups: int, given: int | None) -> int:
    size = MX_BLOCK if format == "mxfp4" and given is None else given
    if size is None or size == -1:  # as checkpoints' configs name a whole row
        size = k // max(groups, 1) if size is None else k
        if k and (size * groups != k or (groups > 1 and size % 32)):
            raise ValueError(
                f"scales has {groups} groups for a K of {k}, but a group must be a multiple of 32 "
                "values, or a whole row; if the last group is short, give group_size"
            )
    if k and (size < 1 or math.ceil(k / size) != groups):
        raise ValueError(f"scales has {groups} groups, but K is {k} and the group size is {size}")
    return size


def _scales_as_read(scales: Array, format: str) -> Array:
    xp, dtype = library_of(scales), dtype_name(scales)
    known = (E8M0, "uint8") if format == "mxfp4" else FLOATS
    if dtype not in known:
        raise TypeError(f"scales is {dtype}, but {format} needs {' or '.join(known)}")
    return xp.asarray(scales, dtype=xp.float32) if dtype == "float64" else scales


def _zeros_as_read(zeros: Any, values: Array, scales: Array, format: str) -> Array:
    """In the values' type, whose range they share."""
    if zeros is None:
        return None
    if not format.startswith("int"):
        raise ValueError(f"{format} weights have no zeros")
    xp, zeros = library_of(values), _by_groups(zeros, "zeros", values)
    if zeros.shape[-1] not in (1, scales.shape[-1]):
        raise ValueError(f"zeros has {zeros.shape[-1]} groups, but scales has {scales.shape[-1]}")
    zeros = xp.asarray(zeros, dtype=xp.float32)
    if bool((zeros != xp.round(zeros)).any()):
        raise ValueError("zeros must be whole numbers")
    _require_range(zeros, "zeros", format, dtype_name(values))
    return xp.broadcast_to(xp.asarray(zeros, dtype=values.dtype), scales.shape)


def _require_range(array: Array, name: str, format: str, dtype: str | None = None) -> None:
    count = 16 if format == "int4" else 256
    low = -count // 2 if (dtype or dtype_name(array)) == "int8" else 0
    if 0 not in array.shape and not low <= int(array.min()) <= int(array.max()) < low + count:
        raise ValueError(
            f"{name} has values from {int(array.min())} to {int(array.max())}, "
            f"but must be from {low} to {low + count - 1}"
        )


def _empty(weight: Weight, columns: int, dtype: str) -> Array:
    xp, shape = library_of(weight.data), (*weight.data.shape[:-2], weight.n, columns)
    return xp.empty(shape, dtype=dtype_in(xp, dtype), device=weight.device)


def _run(weight: Weight, plain: tuple[Array, ...], restores: bool, where: dict[str, Any]) -> None:
    device, arrays = place(weight.data, Options(**where))

    def fields(array: Array, name: str) -> Shape:
        if array is None:
            return 0, 0, 0, 0, 0
        view = arrays.view(array, name, written=restores)
        if min(view.strides) < 0 or min(view.strides[-2:]) > 1:
            view = arrays.dense(view, view.shape)
        return view.address, _native.DTYPES[view.dtype], *(0, *view.strides)[-3:]

    memory = arrays.view(weight.data, "weight", written=not restores).address
    given = list(map(fields, plain, ("weight", "scales", "zeros")))
    arguments = weight.matrix, memory, given, restores, arrays.stream()
    try:
        device.native.arrange(*arguments)
    except _native.NotBuiltError:
        device = device.fused(Fusion(weights=weight.format))
        device.build(["arrange_weights"])
        device.native.arrange(*arguments)
    arrays.finish()
