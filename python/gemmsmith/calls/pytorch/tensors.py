"""Implements `Arrays` for PyTorch. It is imported only once a tensor has been passed."""

from typing import Any

import torch

from gemmsmith.calls import overlaps
from gemmsmith.calls.arrays import Array, Arrays, Shape, View, dtype_name


class Tensors(Arrays):
    """Temporaries come from PyTorch's allocator, which orders their reuse on the stream."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self._device = device

    @staticmethod
    def precision() -> str:
        matmul = torch.backends.cuda.matmul
        if hasattr(matmul, "fp32_precision"):  # from PyTorch 2.9
            return "tf32" if matmul.fp32_precision == "tf32" else "exact"
        return "tf32" if matmul.allow_tf32 else "exact"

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
        address, shape = array.data_ptr(), tuple(array.shape)
        return View(array, name, address, dtype_name(array), shape, array.stride())

    def empty(self, shape: Shape, dtype: str) -> Array:
        return torch.empty(shape, dtype=getattr(torch, dtype), device=self._device)

    def convert(self, array: Array, read_as: str, dtype: str) -> Array:
        return array.view(getattr(torch, read_as)).to(getattr(torch, dtype))

    def scalar(self, value: float, dtype: str = "float32") -> Array:
        return torch.full((), value, dtype=getattr(torch, dtype), device=self._device)

    def locate(self, array: Array) -> Any:
        return overlaps.placeholder(array.data_ptr(), array.shape, array.stride(), array.itemsize)

    def workspace(self, size: int) -> Array:
        return self.empty((size,), "uint8")

    def stream(self) -> int:
        is_gpu = self._device.type == "cuda"
        return torch.cuda.current_stream(self._device).cuda_stream if is_gpu else 0

    def _dense(self, array: Array, shape: Shape) -> Array:
        return array.expand(shape).clone(memory_format=torch.contiguous_format)
