"""The interface that a call needs from an array library, and its NumPy implementations."""

from typing import Any, NamedTuple, Protocol

import ml_dtypes  # noqa: F401  # gives NumPy the names of bfloat16 and the fp8 types
import numpy as np
from numpy.lib.array_utils import byte_bounds

from gemmsmith.calls.device import Device

Array = Any  # a NumPy array or a PyTorch tensor

# In the order of gemmsmith_dtype. NumPy and PyTorch use the same names.
DTYPES = (
    *("float16", "bfloat16", "float32", "int32", "int8"),
    *("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"),
    *("float4_e2m1fn_x2", "float8_e8m0fnu"),
)
FP4_PAIRS, E8M0 = DTYPES[-2:]
DTYPE_CODES = {name: code for code, name in enumerate(DTYPES)}


class View(NamedTuple):
    """Strides are in elements. A negative stride marks one that kernels cannot use."""

    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def dtype_name(array: Array) -> str:
    name = str(array.dtype).removeprefix("torch.")
    return FP4_PAIRS if FP4_PAIRS in name else name  # in NumPy, that is the name of a field


def code_of(view: View, name: str) -> int:
    if view.dtype not in DTYPE_CODES:
        raise TypeError(f"{name} is {view.dtype}, but must be one of {', '.join(DTYPES)}")
    return DTYPE_CODES[view.dtype]


class Arrays(Protocol):
    """The arrays of one call."""

    copies: int  # arrays that kernels use in place of the caller's

    def view(self, array: Array, name: str, written: bool = False) -> View: ...
    def empty(self, shape: tuple[int, ...], dtype: str) -> Array: ...
    def dense(self, array: Array, shape: tuple[int, ...]) -> Array:
        """A row-major copy, broadcast to `shape`."""

    def convert(self, array: Array, dtype: str) -> Array:
        """A copy with its axes in the same order in memory."""

    def reinterpret(self, array: Array, dtype: str) -> Array: ...
    def scalar(self, value: float) -> Array: ...
    def locate(self, array: Array) -> Any:
        """A NumPy array that takes up the same bytes."""

    def workspace(self, size: int) -> int: ...
    def stream(self) -> int: ...
    def finish(self) -> None: ...


class HostArrays:
    """NumPy arrays on a simulator, which works on them in place."""

    def __init__(self) -> None:
        self.copies = 0
        self._kept: list[Array] = []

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
        return View(array.ctypes.data, dtype_name(array), array.shape, tuple(strides))

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return np.empty(shape, dtype)

    def dense(self, array: Array, shape: tuple[int, ...]) -> Array:
        self.copies += 1
        return np.broadcast_to(array, shape).copy()

    def convert(self, array: Array, dtype: str) -> Array:
        self.copies += 1
        return array.astype(dtype)

    def reinterpret(self, array: Array, dtype: str) -> Array:
        return array.view(dtype)

    def scalar(self, value: float) -> Array:
        self.copies += 1
        return np.array(value, np.float32)

    def locate(self, array: Array) -> Any:
        return np.asarray(array)

    def workspace(self, size: int) -> int:
        """Fills the workspace with garbage, since no kernel may rely on its contents."""
        return self.view(np.full(size, 0xFF, np.uint8), "workspace").address

    def stream(self) -> int:
        return 0

    def finish(self) -> None:
        pass


class MirroredArrays(HostArrays):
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
