"""The `rows` of `grouped_gemm`: for each row of the product, the row of A that it takes."""

from gemmsmith.calls import problem
from gemmsmith.calls.arrays import Array, dtype_name


def check(a: Array, b: Array, offsets: Array, rows: Array) -> None:
    if problem.grouping_of(a, b, offsets) != problem.RAGGED_M:
        raise ValueError("rows are only for grouped_gemm, with offsets and a b of [G, K, N]")
    if getattr(rows, "ndim", 0) != 1 or dtype_name(rows) not in ("int32", "int64"):
        raise TypeError("rows must be an array of int32 or int64, with one axis")
    if a.shape[0] == 0 and rows.shape[0] > 0:
        raise ValueError("a has no rows to pick from")


def narrowed(array: Array) -> Array:
    """Rows or offsets in int32, since only calls that convert no tensor take the fast path."""
    is_wide = hasattr(array, "data_ptr") and dtype_name(array) == "int64"
    return array.clip(0, 2**31 - 1).int() if is_wide else array


def gathered(a: Array, b: Array, offsets: Array, rows: Array) -> Array:
    """A copy of those rows, for autograd and tracers."""
    check(a, b, offsets, rows)
    return a[rows.clip(0, a.shape[0] - 1)]
