"""Rounds floating-point weights to the nearest values of a format."""

import math
from typing import Any

from gemmsmith.calls.arrays import Array, dtype_in, library_of
from gemmsmith.calls.scales import MX_BLOCK

_INT4_GROUP = 128
_FP8_MAX = 448
_E2M1_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5)


def to_format(weight: Array, format: str, group_size: int | None) -> tuple[Array, Array, int]:
    """Returns the values, the scales and the group size. Rounding them again changes nothing."""
    xp, (*rows, k) = library_of(weight), weight.shape
    size = group_size or {"int4": _INT4_GROUP, "mxfp4": MX_BLOCK}.get(format, k)
    size = max(k, 1) if size < 0 or (size > k and format != "mxfp4") else max(size, 1)
    groups = math.ceil(k / size)
    x = xp.zeros((*rows, groups * size), dtype=xp.float32, device=weight.device)
    x[..., :k] = weight
    if not bool(xp.isfinite(x).all()):
        raise ValueError(f"weight has an infinity or a NaN, which {format} cannot hold")
    x = x.reshape(*rows, groups, size)
    low, high = xp.amin(x, -1), xp.amax(x, -1)
    extreme = xp.where(-low >= high, low, high)
    if format == "mxfp4":
        values, scales = _to_mx(xp, x, extreme)
    else:
        # An integer's range is longer on its negative side, so the extreme weight goes there.
        limit = {"int4": -8, "int8": -128, "fp8": _FP8_MAX}[format]
        scales = extreme / limit
        x /= xp.where(scales == 0, 1, scales)[..., None]
        if format == "fp8":
            dtype = dtype_in(xp, "float8_e4m3fn")
            values = xp.asarray(xp.clip(x, -limit, limit), dtype=dtype)
        else:
            values = xp.asarray(xp.clip(xp.round(x), limit, -limit - 1), dtype=xp.int8)
    return values.reshape(*rows, groups * size)[..., :k], scales, size


def _to_mx(xp: Any, x: Array, extreme: Array) -> tuple[Array, Array]:
    """As the OCP's specification has it: a block's largest magnitude is scaled to [4, 8)."""
    exponents = xp.clip((extreme.view(xp.int32) >> 23 & 255) - 2, 0, None)
    x = x / xp.exp2(xp.asarray(exponents - 127, dtype=xp.float32))[..., None]
    codes = xp.asarray(x < 0, dtype=xp.uint8) << 3
    for code, midpoint in enumerate(_E2M1_MIDPOINTS):  # a tie goes to the even code
        codes += abs(x) >= midpoint if code % 2 else abs(x) > midpoint
    return codes, xp.asarray(exponents, dtype=xp.uint8)
