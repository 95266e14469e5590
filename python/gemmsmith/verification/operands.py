"""Operands for checks: exact in every type, and surrounded by values that spoil a result."""

import math
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.random import Generator

from gemmsmith import reference
from gemmsmith.calls.device import Device
from gemmsmith_codegen.config import hardware, names
from gemmsmith_codegen.config.epilogues import Epilogue

_GUARD_BYTES, _PAGE_BYTES = 256, 4096
Shape = tuple[int, ...]


class Operands(NamedTuple):
    a: Any
    b: Any
    out: Any
    offsets: Any


def dtype_on(device: Device, name: str) -> np.dtype[Any]:
    return reference.numpy_dtype(name, hardware.architecture(device.architecture).fp8)


def guarded(shape: Shape, dtype: Any, order: str = "r", pad: int = 0, offset: int = 0) -> Any:
    """A matrix or batch with NaN (or a large integer) around it, between its lines and in it.

    It ends as near to the end of a page as it can, where gfx1250 copies in another way.
    """
    *batch, lines, length = shape if order == "r" else (*shape[:-2], shape[-1], shape[-2])
    size = np.dtype(dtype).itemsize
    count = math.prod(batch) * lines * (length + pad)
    span = math.ceil((count + offset) * size / _GUARD_BYTES) * _GUARD_BYTES
    raw = np.empty(span + _PAGE_BYTES + 2 * _GUARD_BYTES, np.uint8)
    start = -(raw.ctypes.data + _GUARD_BYTES + span) % _PAGE_BYTES + _GUARD_BYTES + offset * size
    raw.view(dtype)[...] = np.iinfo(dtype).max if np.dtype(dtype).kind == "i" else np.nan
    array = raw[start : start + count * size].view(dtype).reshape(*batch, lines, length + pad)
    return array[..., :length] if order == "r" else array[..., :length].mT


def integers(random: Generator, shape: Shape, dtype: Any, **placement: Any) -> Any:
    """Random integers small enough to be exact in every type and in the accumulators."""
    array = guarded(shape, dtype, **placement)
    array[...] = random.integers(-3, 4, shape)
    return array


def reals(random: Generator, shape: Shape, dtype: Any) -> Any:
    """Random values that, unlike small integers, use every bit of their type."""
    if np.dtype(dtype).kind == "i":
        return random.integers(-128, 128, shape).astype(dtype)
    return random.normal(size=shape).astype(dtype)


def operands(
    device: Device,
    m: int,
    n: int,
    k: int,
    dtype: str = "f16",
    layout: str = "rcr",
    output: str | None = None,
    *,
    batch: int | None = None,
    rows: list[int] | None = None,
    depths: list[int] | None = None,
    seed: int | Generator = 0,
    **placement: int,
) -> Operands:
    """`rows` or `depths` are the offsets of a problem that is ragged in M or in K."""
    random = np.random.default_rng(seed)
    types = names.DTYPES[dtype]
    if depths is not None and dtype == "fp4":  # a group holds whole pairs
        depths = [end + end % 2 for end in depths]
    ends = rows if depths is None else depths
    leading: list[Shape] = [() if batch is None else (batch,)] * 3
    if ends is not None:
        leading[1 if depths is None else 2] = (len(ends),)
    a, b = (
        integers(random, (*leading[i], *sizes), dtype_on(device, x), order=layout[i], **placement)
        for i, (sizes, x) in enumerate([((m, k), types.a), ((k, n), types.b)])
    )
    out_dtype = dtype_on(device, output or types.default_output)
    out = guarded((*leading[2], m, n), out_dtype, layout[2], **placement)
    return Operands(a, b, out, None if ends is None else np.array(ends, np.int32))


def epilogue_inputs(
    random: Generator, epilogue: Epilogue, shape: Shape, dtype: Any = np.float32
) -> dict[str, Any]:
    m, n = shape[-2:]
    shapes = {"scalar": (1, 1), "row": (m, 1), "column": (1, n), "matrix": shape}
    return {name: integers(random, shapes[kind], dtype) for name, kind in epilogue.inputs.items()}


def powers_of_two(
    random: Generator, shape: Shape, dtype: Any = np.float32, **placement: Any
) -> Any:
    """Scales that keep the accumulators exact."""
    scale = guarded(shape, dtype, **placement)
    scale[...] = 2.0 ** random.integers(-1, 2, shape)
    return scale


def block_scales(
    random: Generator, a: Any, b: Any, kind: str = "blocks", orders: str = "rc", **placement: int
) -> dict[str, Any]:
    (m, k), n = a.shape[-2:], b.shape[-1]
    block = names.SCALE_BLOCKS[kind]
    blocks, columns = math.ceil(k / block), n if kind == "mx" else math.ceil(n / block)
    dtype = ml_dtypes.float8_e8m0fnu if kind == "mx" else np.float32
    shapes = {"scale_a": (*a.shape[:-2], m, blocks), "scale_b": (*b.shape[:-2], blocks, columns)}
    return {
        name: powers_of_two(random, shape, dtype, order=order, **placement)
        for (name, shape), order in zip(shapes.items(), orders, strict=True)
    }
