"""Implements `Arrays` for PyTorch. It is imported only once a tensor has been passed."""

from typing import Any

import torch

from gemmsmith.calls import overlaps
from gemmsmith.calls.arrays import Array, View, dtype_name


class Tensors:
    """Temporaries come from PyTorch's allocator, which orders their reuse on the stream."""

    def __init__(self, device: torch.device) -> None:
        self.copies = 0
        self._device = device
        self._kept: list[Array] = []

    def view(self, array: Array, name: str, written: bool = False) -> View:
        if not isinstance(array, torch.Tensor):
            raise TypeError(f"{name} must be a tensor like a, not {type(array).__name__}")
        if array.device != self._device:
            raise ValueError(f"{name} is on {array.device}, but a is on {self._device}")
        if array.layout != torch.strided or array.is_nested:
            raise TypeError(f"{name} must be a dense tensor")
        if array.is_neg():
            raise ValueError(f"{name} is a lazily negated view; call resolve_neg() on it")
        self._kept.append(array)
        return View(array.data_ptr(), dtype_name(array), tuple(array.shape), array.stride())

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return torch.empty(shape, dtype=getattr(torch, dtype), device=self._device)

    def dense(self, array: Array, shape: tuple[int, ...]) -> Array:
        self.copies += 1
        return array.expand(shape).clone(memory_format=torch.contiguous_format)

    def convert(self, array: Array, dtype: str) -> Array:
        self.copies += 1
        return array.to(getattr(torch, dtype))

    def reinterpret(self, array: Array, dtype: str) -> Array:
        return array.view(getattr(torch, dtype))

    def scalar(self, value: float) -> Array:
        self.copies += 1
        return torch.full((), value, dtype=torch.float32, device=self._device)

    def locate(self, array: Array) -> Any:
        return overlaps.placeholder(array.data_ptr(), array.shape, array.stride(), array.itemsize)

    def workspace(self, size: int) -> int:
        return self.view(self.empty((size,), "uint8"), "workspace").address

    def stream(self) -> int:
        return (
            torch.cuda.current_stream(self._device).cuda_stream
            if self._device.type == "cuda"
            else 0
        )

    def finish(self) -> None:
        pass
