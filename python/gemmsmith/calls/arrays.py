"""What a call needs from an array library, and NumPy's ways to provide it."""

import importlib
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from gemmsmith.calls.device import Device
from gemmsmith_codegen.config.types import TYPES

Array = Any  # a NumPy array or a PyTorch tensor
Shape = tuple[int, ...]

E4M3 = ("float8_e4m3fn", "float8_e4m3fnuz")
FP4_PAIRS, E8M0 = TYPES["fp4"].ocp_name, TYPES["e8m0"].ocp_name


class View(NamedTuple):
    """An array as kernels see it. Strides are in elements; a negative one is of no use to them."""

    array: Array
    name: str
    address: int
    dtype: str
    shape: Shape
    strides: Shape


def dtype_name(array: Array) -> str:
    name = str(array.dtype).removeprefix("torch.")
    return FP4_PAIRS if FP4_PAIRS in name else name  # in NumPy, that is the name of a field


def dtype_in(library: Any, name: str) -> Any:
    """NumPy gets bfloat16 and the fp8 types from ml_dtypes, which takes a second to import."""
    if hasattr(library, name):
        return getattr(library, name)
    return getattr(importlib.import_module("ml_dtypes"), name)


def library_of(array: Array) -> Any:
    """PyTorch or NumPy, for code that uses only what both have."""
    return sys.modules["torch"] if hasattr(array, "data_ptr") else np


class Arrays:
    """The arrays of one call: here NumPy's on a simulator, which works on them in place."""

    def __init__(self) -> None:
        self.copies = 0  # arrays that kernels use in place of the caller's
        self._kept: list[Array] = []

    @staticmethod
    def precision() -> str:
        """That of calls which name none."""
        return "exact"

    def view(self, array: Array, name: str, written: bool = False) -> View:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{name} must be a NumPy array, as a is, not {type(array).__name__}")
        if not array.dtype.isnative or isinstance(array, np.ma.MaskedArray):
            raise TypeError(f"{name} must be a plain array in this machine's byte order")
        if written and not array.flags.writeable:
            raise ValueError(f"{name} is read-only")
        self._kept.append(array)
        size = array.itemsize
        strides = (stride // size if array.flags.aligned else -1 for stride in array.strides)
        return View(array, name, array.ctypes.data, dtype_name(array), array.shape, tuple(strides))

    def view_of_copy(self, copy: Array, name: str, written: bool = False) -> View:
        self.copies += 1
        return self.view(copy, name, written)

    def dense(self, view: View, shape: Shape) -> View:
        """A row-major copy, broadcast to `shape`."""
        return self.view_of_copy(self._dense(view.array, shape), view.name)._replace(
            dtype=view.dtype
        )

    def empty(self, shape: Shape, dtype: str) -> Array:
        return np.empty(shape, dtype_in(np, dtype))

    def convert(self, array: Array, read_as: str, dtype: str) -> Array:
        """A copy with its axes in the same order in memory."""
        return array.view(dtype_in(np, read_as)).astype(dtype_in(np, dtype))

    def scalar(self, value: float, dtype: str = "float32") -> Array:
        return np.array(value, dtype_in(np, dtype))

    def locate(self, array: Array) -> Any:
        """A NumPy array that takes up the same bytes."""
        return np.asarray(array)

    def workspace(self, size: int) -> Array:
        """Fills the workspace with garbage, since no kernel may rely on its contents."""
        return np.full(size, 0xFF, np.uint8)

    def stream(self) -> int:
        return 0

    def finish(self) -> None:
        pass

    def _dense(self, array: Array, shape: Shape) -> Array:
        return np.broadcast_to(array, shape).copy()


class MirroredArrays(Arrays):
    """NumPy arrays on a GPU: each one's buffer is copied there, and outputs are copied back."""

    def __init__(self, device: Device) -> None:
        super().__init__()
        self._native = device.native
        self._shifts: dict[tuple[int, int], int] = {}
        self._allocations: list[int] = []
        self._written: list[tuple[Array, int]] = []

    def __del__(self) -> None:
        for allocation in self._allocations:
            self._native.free(allocation)

    def view(self, array: Array, name: str, written: bool = False) -> View:
        view = super().view(array, name, written)
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        low, high = bounds = byte_bounds(owner)
        if bounds not in self._shifts:
            self.copies += 1
            # The same alignment as on the host leads to the same kernel.
            self._allocations.append(self._native.allocate(low % 256 + high - low))
            self._shifts[bounds] = self._allocations[-1] - (low - low % 256)
            self._native.copy(low + self._shifts[bounds], low, high - low)
        shift = self._shifts[bounds]
        if written and array.size:
            self._written.append((array, shift))
        return view._replace(address=view.address + shift)

    def finish(self) -> None:
        self._native.synchronize()
        for array, shift in self._written:
            # Copy only this array's elements: another output may be interleaved with them.
            low, high = byte_bounds(array)
            span = np.empty(high - low, np.uint8)
            self._native.copy(span.ctypes.data, low + shift, span.size)
            start = array.ctypes.data - low
            array[...] = np.ndarray(array.shape, array.dtype, span, start, array.strides)
