"""The float64 result of a call, and how far a correct kernel may be from it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from gemmsmith.verification.accumulation import Accumulator, Floats
from gemmsmith.verification.bounds import F32_ROUNDOFF, Bounded, evaluate, multiply
from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.config.epilogues import SWIGLU, Epilogue
from gemmsmith_codegen.config.names import SCALE_BLOCKS
from gemmsmith_codegen.config.types import TYPES

if TYPE_CHECKING:
    from gemmsmith.calls.device import Device

_BLOCK, _MX_BLOCK = SCALE_BLOCKS["blocks"], SCALE_BLOCKS["mx"]
_F64_SHARE = 2 * 2.0**-29  # of f32's bound: twice f64's, since this reference is no wider


def product(
    a: Floats,
    b: Floats,
    offsets: Any,
    by_rows: bool,
    matmul: Callable[[Floats, Floats], Floats] = np.matmul,
) -> Floats:
    """With offsets, either operand may have a leading axis for the groups."""
    if offsets is None:
        return matmul(a, b)
    a, b = (np.broadcast_to(x, (len(offsets), *x.shape[-2:])) for x in (a, b))
    if not by_rows:
        ends = np.clip(offsets, 0, a.shape[2])
        ranges = zip(a, b, [0, *ends], ends, strict=False)
        groups = [matmul(x[:, i:j], y[i:j]) for x, y, i, j in ranges]
        return np.array(groups).reshape(len(ends), a.shape[1], b.shape[2])
    result = np.zeros((a.shape[1], b.shape[2]))
    groups_of_rows = _groups_of_rows(offsets, a.shape[1])
    for group in np.unique(groups_of_rows[groups_of_rows < len(offsets)]):
        rows = groups_of_rows == group
        result[rows] = matmul(a[group, rows], b[group])
    return result


def expected(
    a: Any,
    b: Any,
    offsets: Any = None,
    *,
    c: Any = None,
    alpha: float = 1,
    beta: float | None = None,
    bias: Any = None,
    activation: str | None = None,
    scale_a: Any = None,
    scale_b: Any = None,
    scale_out: Any = None,
    epilogue: Epilogue | None = None,
    inputs: dict[str, Any] | None = None,
    precision: str | None = None,
    device: "Device | None" = None,
    bounded: bool = True,
) -> tuple[Floats, Floats]:
    """The unrounded result, and a bound on what the kernel's arithmetic loses of it.

    A GPU's matrix instructions lose more than IEEE's sums do, so name the call's `device`.
    Unless it is `bounded`, the bound leaves out the sums, which are most of the work.
    """
    by_rows = offsets is not None and b.ndim == 3

    def term(array: Any, kind: str, absent: float) -> Floats:
        """The array in float64, shaped to broadcast to the result."""
        values = np.asarray(absent if array is None else array, np.float64)
        values = values[:, None] if (kind, values.ndim) in (("column", 2), ("row", 1)) else values
        if values.ndim < 3 or (not by_rows and (offsets is not None or max(a.ndim, b.ndim) >= 3)):
            return values
        if len(values) <= 1:
            return np.asarray(values[0] if len(values) else absent)
        rows = np.arange(a.shape[0])  # those past the last offset count as the last group's
        groups = np.minimum(_groups_of_rows(offsets, len(rows)), len(values) - 1)
        return np.asarray(values[groups, rows % values.shape[1]])

    architecture = hardware.architecture(device.architecture) if device else None
    left, right = (_as_read(x, architecture) if alpha else np.zeros(x.shape) for x in (a, b))
    left = alpha * _scaled(left, scale_a[:, None] if np.ndim(scale_a) == 1 else scale_a)
    right = _scaled(right, scale_b)
    sums = product(left, right, offsets, by_rows)
    shift = term(bias, "column", 0)
    beta = float(c is not None) if beta is None else beta
    addend = beta * np.asarray(c if beta else 0, np.float64)
    error = 8 * F32_ROUNDOFF * (abs(sums) + abs(addend) + abs(shift))
    is_exact = a.dtype == np.int8 and scale_a is None and scale_b is None
    if bounded and not is_exact:
        gpu = None if device and device.simulated else architecture
        accumulator = Accumulator.of(a.dtype, gpu, precision)
        error += product(left, right, offsets, by_rows, accumulator.error)
    if a.dtype == np.float64:
        error *= _F64_SHARE

    result = Bounded(sums + addend + shift, error)
    if activation:
        epilogue = (
            SWIGLU if activation == SWIGLU.name else Epilogue("activation", f"{activation}(acc)")
        )
    if epilogue:
        parts = map(Bounded, *(np.split(x, epilogue.gated_parts, -1) for x in result))
        values = dict(
            zip(("gate", "up") if epilogue.gated_parts > 1 else ("acc",), parts, strict=True)
        )
        for name, array in (inputs or {}).items():
            values[name.lower()] = Bounded(term(array, epilogue.inputs[name.lower()], 0), 0)
        result = evaluate(epilogue, values)
    if scale_out is not None:
        result = multiply(result, Bounded(term(scale_out, "scalar", 1), 0))
    shape = (*sums.shape[:-1], sums.shape[-1] // (epilogue.gated_parts if epilogue else 1))
    return np.broadcast_to(result.value, shape), np.broadcast_to(result.error, shape)


def rounded(exact: Floats, dtype: Any) -> NDArray[Any]:
    if dtype == np.int32:
        return np.clip(np.rint(exact), -(2**31), 2**31 - 1).astype(dtype)
    if np.dtype(dtype).itemsize == 1:
        largest = float(ml_dtypes.finfo(dtype).max)
        exact = np.clip(exact, -largest, largest)
    with np.errstate(over="ignore"):
        return exact.astype(dtype)


def wrong_elements(result: Any, exact: Floats, error: Floats) -> NDArray[np.bool_]:
    """Rounding is monotonic, so a right element lies between the rounded ends of its interval."""
    low, high = (rounded(exact + sign * error, result.dtype).astype(float) for sign in (-1, 1))
    values = result.astype(np.float64)
    return np.asarray(~((low <= values) & (values <= high)))


def numpy_dtype(name: str, fp8: str | None) -> np.dtype[Any]:
    """The NumPy type for one of the generator's types, in an architecture's fp8 encoding."""
    return np.dtype(TYPES[name].array_name(fp8).removesuffix("_x2"))  # NumPy does not pair values


def _as_read(operand: Any, architecture: hardware.Architecture | None) -> Floats:
    """gfx90a's matrix instructions take subnormal 16-bit inputs as 0."""
    values = np.asarray(operand, np.float64)
    if architecture and architecture.family == "cdna2" and operand.itemsize == 2:
        return np.where(abs(values) < float(ml_dtypes.finfo(operand.dtype).tiny), 0, values)
    return values


def _scaled(operand: Floats, scale: Any) -> Floats:
    """An axis of the scale that is neither 1 nor the operand's counts blocks."""
    if scale is None:
        return operand
    values = np.atleast_2d(np.asarray(scale, np.float64))
    block = _MX_BLOCK if np.asarray(scale).dtype == ml_dtypes.float8_e8m0fnu else _BLOCK
    for axis in (-2, -1):
        if values.shape[axis] not in (1, operand.shape[axis]):
            values = values.take(np.arange(operand.shape[axis]) // block, axis)
    return operand * values


def _groups_of_rows(offsets: Any, rows: int) -> NDArray[np.intp]:
    return np.searchsorted(np.maximum.accumulate(offsets), np.arange(rows), side="right")
