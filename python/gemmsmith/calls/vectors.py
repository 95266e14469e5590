"""Vectors, as in torch.matmul: `a` is one row, `b` one column, and the result lacks that axis."""

from collections.abc import Callable
from typing import Any

from gemmsmith.calls.arrays import Array
from gemmsmith.calls.options import Options
from gemmsmith_codegen.config.epilogues import normalised


def are_among(a: Array, b: Array) -> bool:
    ranks = getattr(a, "ndim", 0), getattr(b, "ndim", 0)
    return min(ranks) == 1


def multiply(
    gemm: Callable[..., Any], a: Array, b: Array, c: Array, options: dict[str, Any]
) -> Any:
    """`c`, `out` and an epilogue's matrices line up with the result, so they gain the axis too."""
    has_row, has_column = a.ndim == 1, b.ndim == 1

    def widened(x: Array) -> Array:
        if not hasattr(x, "ndim"):
            return x
        x = x[..., None] if has_column or x.ndim == 0 else x
        return x[..., None, :] if has_row else x

    out, epilogue = options.get("out"), Options(**options).epilogue
    changes = {} if out is None else {"out": widened(out)}
    if epilogue and options.get("inputs"):
        changes["inputs"] = {
            name: widened(x) if epilogue.inputs.get(normalised(name)) == "matrix" else x
            for name, x in options["inputs"].items()
        }
    a, b = a[None] if has_row else a, b[:, None] if has_column else b
    result = gemm(a, b, widened(c), **{**options, **changes})
    if out is not None:
        return out
    result = result[..., 0, :] if has_row else result
    return result[..., 0] if has_column else result
