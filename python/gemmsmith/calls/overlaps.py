"""Refuses outputs that overlap other arguments, where the C API sees only copies of them."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gemmsmith.calls.arrays import Array
from gemmsmith.calls.problem import INPUTS, OUTPUTS, Operands


def placeholder(address: int, shape: Sequence[int], strides: Sequence[int], size: int) -> Any:
    """A NumPy array at a tensor's address, never to be read. `size` is the element size."""
    interface = {
        "version": 3,
        "data": (address, True),
        "typestr": f"|V{size}",
        "shape": tuple(shape),
        "strides": tuple(size * stride for stride in strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def check(problems: Sequence[Operands], offsets: Array, locate: Callable[[Array], Any]) -> None:
    """`locate` gives a NumPy array that takes up the same bytes as an argument."""
    if all("out" not in each for each in problems):
        return
    used = [
        (i, name, locate(x).squeeze())
        for i, each in enumerate(problems)
        for name, x in {**each, "offsets": offsets}.items()
        if getattr(x, "shape", None) is not None and 0 not in x.shape and not np.isscalar(x)
    ]
    low, high = np.array([byte_bounds(x) for *_, x in used], np.uint64).reshape(-1, 2).T
    for index, (i, name, out) in enumerate(used):
        if name not in OUTPUTS:
            continue
        if _overlaps_itself(out):
            raise ValueError("the elements of out overlap each other")
        for near in np.flatnonzero((low < high[index]) & (high > low[index])):
            j, other, x = used[near]
            if near == index or (other in ("c", *INPUTS) and i == j and _place(x) == _place(out)):
                continue
            if np.shares_memory(out, x):
                raise ValueError(
                    f"the output overlaps {other}"
                    if i == j
                    else f"the output of problem {i} overlaps an operand of problem {j}"
                )


def _place(array: Any) -> tuple[Any, ...]:
    return byte_bounds(array), array.shape, array.strides, array.itemsize


def _overlaps_itself(array: Any) -> bool:
    """Overlap is shift-invariant, so comparing each axis's first slice with the rest suffices."""
    while array.ndim > 0:
        if np.shares_memory(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False
