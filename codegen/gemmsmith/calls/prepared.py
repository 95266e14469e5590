"""A call whose arguments have been checked, ready to run."""

import copy
import functools
import numbers
import operator
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gemmsmith import _native
from gemmsmith.cache import Fusion
from gemmsmith.calls import fp4, problem, terms
from gemmsmith.calls.arrays import Array, Arrays, HostArrays, MirroredArrays
from gemmsmith.calls.device import Choice, Device, shared
from gemmsmith.calls.problem import Operands
from gemmsmith.generator import hardware
from gemmsmith.generator.epilogues import SWIGLU, Epilogue

ACTIVATIONS = (None, "relu", "gelu", "silu", "swiglu")  # in the order of gemmsmith_activation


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
    scale_out: Any = None
    epilogue: Epilogue | None = None
    inputs: dict[str, Any] | None = None
    split_k: int | None = None
    arch: str | None = None
    atomic: bool = False
    max_compute_units: int | None = None
    kernel: str | None = None
    device: Device | None = None

    def operands(self, a: Any, b: Any, c: Any) -> Operands:
        if not isinstance(self.epilogue, Epilogue | None):
            raise TypeError(
                f"epilogue must be a gemmsmith.Epilogue, not {type(self.epilogue).__name__}"
            )
        given, wanted = self.inputs or {}, list(self.epilogue.inputs if self.epilogue else ())
        if sorted(given) != sorted(wanted):
            raise ValueError(f"inputs has {list(given)}, but the epilogue takes {wanted}")
        scales = (self.scale_a, self.scale_b, self.scale_out)
        return Operands(
            a, b, c, self.out, self.bias, *scales, {name: given[name] for name in wanted}
        )

    @property
    def formula(self) -> Epilogue | None:
        return self.epilogue or (SWIGLU if self.activation == SWIGLU.name else None)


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
        options = fold_scales(options)
        given = options.operands(a, b, c)
        problems = problem.split(given) if self._is_list else [given]
        self.device, self._arrays = _place(problems[0].a if problems else np.empty(0), options)
        for i, each in enumerate(problems):
            left, right, offsets = fp4.paired(each.a, each.b, offsets)
            problems[i] = each._replace(a=left, b=right)

        grouping = problem.grouping_of(b, offsets)
        groups, ends = (-1, 0) if offsets is None else self._offsets(offsets)
        self._described = [
            problem.describe(
                self._arrays, operands, options.out_dtype, grouping, groups, options.formula
            )
            for operands in problems
        ]
        scales = [[each.scales[side] for each in self._described] for side in (0, 1)]
        kinds = (each.kind for side in scales for each in side if each.kind)
        self.device = self.device.fused(Fusion(options.formula, next(kinds, None)))
        self._call_on = functools.partial(
            _call,
            [each.problem for each in self._described],
            grouping,
            len(problems) if self._is_list else self._described[0].groups,
            ends,
            (_block(scales[0], 1), _block(scales[1], terms.BLOCK)),
            options,
        )
        self.call = self._call_on(options.kernel, options.split_k)

    @functools.cached_property
    def workspace_size(self) -> int:
        return self.device.native.workspace_size(self.call)

    @functools.cached_property
    def _workspace(self) -> int:
        return self._arrays.workspace(self.workspace_size) if self.workspace_size else 0

    @property
    def uses_arrays_in_place(self) -> bool:
        """There is one problem, and kernels can follow the strides of all its arrays."""
        return not (self._is_list or self._arrays.copies) and self._described[0].stand_in is None

    def choices(self) -> list[Choice]:
        return self.device.explain(self.call)

    def on(self, kernel: str, split_k: int) -> "Prepared":
        """The same call on the same memory, by another kernel."""
        other = copy.copy(self)
        other.call = self._call_on(kernel, split_k)
        for cached in ("workspace_size", "_workspace"):
            vars(other).pop(cached, None)
        return other

    def launch(self) -> None:
        self.device.run(self.call, self._workspace, self.workspace_size, self._arrays.stream())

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


def _call(
    problems: list[Any],
    grouping: int,
    count: int,
    ends: int,
    blocks: tuple[int, int],
    options: Options,
    kernel: str | None,
    split_k: int | None,
) -> _native.Call:
    return _native.Call(
        problems,
        grouping,
        count,
        ends,
        options.alpha,
        float(options.beta),
        ACTIVATIONS.index(options.activation),
        _positive(split_k, "split_k"),
        bool(options.atomic),
        _positive(options.max_compute_units, "max_compute_units"),
        kernel,
        options.epilogue.definition if options.epilogue else None,
        *blocks,
    )


def _block(scales: list[terms.Scale], default: int) -> int:
    first, *others = {each.block for each in scales if each.block} or {default}
    if others:
        raise ValueError("all problems of a list must have scale blocks of the same size")
    return first


def _positive(value: int | None, name: str) -> int:
    if value is not None and not 1 <= operator.index(value) < 2**31:
        raise ValueError(f"{name} is {value}, but must be a positive int32 or None")
    return int(value or 0)


def fold_scales(options: Options) -> Options:
    """A scale that is a plain number joins alpha."""
    alpha, scales = float(options.alpha), [options.scale_a, options.scale_b]
    for i, scale in enumerate(scales):
        if isinstance(scale, numbers.Real):
            alpha, scales[i] = alpha * float(scale), None
    return replace(options, alpha=alpha, scale_a=scales[0], scale_b=scales[1])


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
        device = shared(a.device.index)
    elif device is None:
        is_ocp = re.search("float[48]", str(a.dtype)) and "fnuz" not in str(a.dtype)
        device = shared(options.arch or ("gfx950" if is_ocp else "gfx942"))
    if options.arch and hardware.architecture(options.arch).name != device.architecture:
        raise ValueError(f"arch is {options.arch}, but this call runs on {device}")
    if not is_tensor:
        return device, HostArrays() if device.simulated else MirroredArrays(device)
    if device.ordinal != a.device.index:
        raise ValueError(f"a is on {a.device}, but the device is {device}")
    from gemmsmith.calls.tensors import Tensors

    return device, Tensors(a.device)
