"""A call whose arguments have been checked, ready to run."""

import functools
import numbers
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmsmith import _native
from gemmsmith.calls import problem
from gemmsmith.calls.arrays import Array, Arrays, HostArrays, MirroredArrays
from gemmsmith.calls.device import Choice, Device
from gemmsmith.calls.problem import Operands
from gemmsmith.generator import hardware

ACTIVATIONS = (None, "relu", "gelu", "silu")  # in the order of gemmsmith_activation


@dataclass(kw_only=True, slots=True)
class Options:
    """The keywords of `gemm` and `grouped_gemm`; the manual describes them."""

    out: Any = None
    out_dtype: Any = None
    alpha: float = 1
    beta: float = 0
    bias: Any = None
    activation: str | None = None
    scale_a: Any = None
    scale_b: Any = None
    split_k: int | None = None
    arch: str | None = None
    atomic: bool = False
    max_compute_units: int | None = None
    kernel: str | None = None
    device: Device | None = None


class Prepared:
    """`a` and `b` are arrays, or lists of them; `offsets` makes a problem ragged."""

    def __init__(self, a: Any, b: Any, c: Any, offsets: Array, options: Options) -> None:
        self._is_list = isinstance(a, list | tuple)
        if options.beta != 0 and c is None:
            raise ValueError(f"beta is {options.beta}, but there is no c")
        if options.activation not in ACTIVATIONS:
            raise ValueError(
                f"activation is {options.activation!r}, but must be one of {ACTIVATIONS}"
            )
        alpha, scale_a = _fold(float(options.alpha), options.scale_a)
        alpha, scale_b = _fold(alpha, options.scale_b)
        given = Operands(a, b, c, options.out, options.bias, scale_a, scale_b)
        problems = _split(given) if self._is_list else [given]
        self.device, self._arrays = _place(problems[0].a if problems else np.empty(0), options)

        grouping, groups, ends = problem.LIST if self._is_list else problem.BATCH, -1, 0
        if offsets is not None:
            groups, ends = self._offsets(offsets)
            grouping = problem.RAGGED_M if getattr(b, "ndim", 0) == 3 else problem.RAGGED_K
        self._described = [
            problem.describe(self._arrays, operands, options.out_dtype, grouping, groups)
            for operands in problems
        ]
        self.call = _native.Call(
            [each.problem for each in self._described],
            grouping,
            len(problems) if self._is_list else self._described[0].count,
            ends,
            alpha,
            float(options.beta),
            ACTIVATIONS.index(options.activation),
            _positive(options.split_k, "split_k"),
            bool(options.atomic),
            _positive(options.max_compute_units, "max_compute_units"),
            options.kernel,
        )
        self._workspace: tuple[int, int] | None = None

    def choices(self) -> list[Choice]:
        return self.device.explain(self.call)

    def launch(self) -> None:
        if self._workspace is None:
            size = self.device.native.workspace_size(self.call)
            self._workspace = (self._arrays.workspace(size) if size else 0, size)
        self.device.run(self.call, *self._workspace, self._arrays.stream())

    def run(self) -> Any:
        self.launch()
        self._arrays.finish()
        for each in self._described:
            if each.stand_in is not None:
                each.out[...] = each.stand_in
        outputs = [each.out for each in self._described]
        return outputs if self._is_list else outputs[0]

    def _offsets(self, offsets: Array) -> tuple[int, int]:
        view = self._arrays.view(offsets, "offsets")
        if view.dtype != "int32":
            raise TypeError(f"offsets are {view.dtype}, but must be int32")
        if len(view.shape) != 1:
            raise ValueError(f"offsets are {list(view.shape)}, but must have one axis")
        if view.strides != (1,):
            view = self._arrays.view(self._arrays.dense(offsets, view.shape), "offsets")
        return view.shape[0], view.address


def _positive(value: int | None, name: str) -> int:
    if value is not None and not 1 <= operator.index(value) < 2**31:
        raise ValueError(f"{name} is {value}, but must be a positive int32 or None")
    return int(value or 0)


def _fold(alpha: float, scale: Any) -> tuple[float, Any]:
    """A scale that is a plain number joins alpha."""
    return (alpha * float(scale), None) if isinstance(scale, numbers.Real) else (alpha, scale)


def _split(lists: Operands) -> list[Operands]:
    count = len(lists.a)
    for name, each in zip(Operands._fields, lists, strict=True):
        if (each is not None or name == "b") and not isinstance(each, Sequence):
            raise TypeError(f"{name} must be a list like a, not {type(each).__name__}")
        if each is not None and len(each) != count:
            raise ValueError(f"{name} has {len(each)} entries, but a has {count}")
    return [Operands(*(None if each is None else each[i] for each in lists)) for i in range(count)]


_default_device = functools.cache(Device)


def _place(a: Array, options: Options) -> tuple[Device, Arrays]:
    """The device that runs the call, and the library of its arrays."""
    is_tensor = hasattr(a, "data_ptr")
    if not is_tensor and not isinstance(a, np.ndarray):
        raise TypeError(f"a must be a NumPy array or a PyTorch tensor, not {type(a).__name__}")
    on_gpu = is_tensor and a.is_cuda
    if is_tensor and not on_gpu and not a.is_cpu:
        raise ValueError(f"a is on {a.device}, but must be on a GPU or the CPU")
    device = options.device
    if device is None and on_gpu:
        device = _default_device(a.device.index)
    elif device is None:
        is_ocp = "float8" in str(a.dtype) and "fnuz" not in str(a.dtype)
        device = _default_device(options.arch or ("gfx950" if is_ocp else "gfx942"))
    if options.arch and hardware.architecture(options.arch).name != device.architecture:
        raise ValueError(f"arch is {options.arch}, but this call runs on {device}")
    if not is_tensor:
        return device, HostArrays() if device.simulated else MirroredArrays(device)
    if device.ordinal != a.device.index:
        raise ValueError(f"a is on {a.device}, but the device is {device}")
    from gemmsmith.calls.tensors import Tensors

    return device, Tensors(a.device)
