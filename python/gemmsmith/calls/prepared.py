"""A call whose arguments have been checked, ready to run."""

import copy
import functools
import operator
from typing import Any

import numpy as np

from gemmsmith import _native
from gemmsmith.calls import fp4, overlaps, problem, scales
from gemmsmith.calls.arrays import Array, Arrays, HostArrays, MirroredArrays, dtype_name
from gemmsmith.calls.device import Choice, Device, architecture_of, choose, shared
from gemmsmith.calls.options import ACTIVATIONS, Options, place_of
from gemmsmith.libraries.cache import Fusion

__all__ = ["Options", "Prepared"]


class Prepared:
    """`a` and `b` are arrays, or lists of them; `offsets` makes a problem ragged."""

    def __init__(
        self, a: Any, b: Any, c: Any, offsets: Array, options: Options, arrays: Arrays | None = None
    ) -> None:
        self._is_list = isinstance(a, list | tuple)
        first = (a[0] if a else np.empty(0, np.float32)) if self._is_list else a
        self.device, own = _place(first, options)
        self._arrays = arrays or own
        options = options.with_defaults(first, c, self.device.which).folded()
        given = options.problems(a, b, c)
        problems, ends = [], offsets
        for each in given:
            left, right, ends = fp4.paired(each.a, each.b, offsets)
            self._arrays.copies += left is not each.a
            problems.append(each._replace(a=left, b=right))

        grouping = problem.grouping_of(b, offsets)
        groups, address = (-1, 0) if offsets is None else self._offsets(ends)
        pairs = [problem.read_scales(self._arrays, each, grouping, groups) for each in problems]
        present = [scale for pair in pairs for scale in pair if scale]
        scaling = scales.scaling(present, dtype_name(first), architecture_of(self.device.which))
        self._described = [
            problem.describe(
                self._arrays,
                operands,
                [scales.describe(self._arrays, scale, scaling) for scale in pair],
                options.out_dtype,
                grouping,
                groups,
                options.formula,
            )
            for operands, pair in zip(problems, pairs, strict=True)
        ]
        if self._arrays.copies:
            overlaps.check(given, offsets, self._arrays.locate)
        self.device = self.device.fused(Fusion(options.formula, scaling))
        self._call_on = functools.partial(
            _call,
            [each.problem for each in self._described],
            grouping,
            len(problems) if self._is_list else self._described[0].groups,
            address,
            (scales.block(present, "scale_a", 1), scales.block(present, "scale_b", scales.BLOCK)),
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
        """Whether there is one problem, and none of its arrays had to be copied."""
        return not (self._is_list or self._arrays.copies)

    def choices(self) -> list[Choice]:
        return self.device.explain(self.call)

    def on(self, kernel: str, split_k: int) -> "Prepared":
        """The same call on the same memory, by another kernel."""
        other = copy.copy(self)
        other.call = self._call_on(kernel, split_k)
        other._forget_workspace()
        return other

    def launch(self) -> None:
        try:
            self._launch()
        except _native.NotBuiltError:
            self.device.build_for(self.call)
            self._forget_workspace()
            self._launch()

    def run(self) -> Any:
        self.launch()
        self._arrays.finish()
        for each in self._described:
            if each.stand_in is not None:
                each.out[...] = each.stand_in
        outputs = [each.out for each in self._described]
        return outputs if self._is_list else outputs[0]

    def _launch(self) -> None:
        stream = self._arrays.stream()
        self.device.native.run(self.call, self._workspace, self.workspace_size, stream)

    def _forget_workspace(self) -> None:
        for cached in ("workspace_size", "_workspace"):
            vars(self).pop(cached, None)

    def _offsets(self, offsets: Array) -> tuple[int, int]:
        view = self._arrays.view(offsets, "offsets")
        if view.dtype not in ("int32", "int64"):
            raise TypeError(f"offsets are {view.dtype}, but must be int32 or int64")
        if len(view.shape) != 1:
            raise ValueError(f"offsets are {list(view.shape)}, but must have one axis")
        if view.dtype == "int64":  # kernels clamp an offset to the operand, so it must not wrap
            return self._offsets(self._arrays.convert(offsets.clip(0, 2**31 - 1), "int32"))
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
        float(options.beta or 0),
        ACTIVATIONS.index(options.activation),
        _positive(split_k, "split_k"),
        bool(options.atomic),
        _positive(options.max_compute_units, "max_compute_units"),
        kernel,
        options.epilogue.definition if options.epilogue else None,
        *blocks,
    )


def _positive(value: int | None, name: str) -> int:
    if value is not None and not 1 <= operator.index(value) < 2**31:
        raise ValueError(f"{name} is {value}, but must be a positive int32 or None")
    return int(value or 0)


def _place(a: Array, options: Options) -> tuple[Device, Arrays]:
    """The device that runs the call, and the library of its arrays."""
    place = place_of(a)
    which = choose(place, dtype_name(a), options.which, options.arch)
    device = options.device if isinstance(options.device, Device) else shared(which)
    if place is None:
        return device, HostArrays() if device.simulated else MirroredArrays(device)
    from gemmsmith.calls.pytorch.tensors import Tensors

    return device, Tensors(a.device)
