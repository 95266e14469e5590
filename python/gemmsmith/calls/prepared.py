"""A call whose arguments have been checked, ready to run."""

import copy
import functools
import math
import operator
from typing import Any

import numpy as np

from gemmsmith import _native
from gemmsmith.calls import fp4, indices, overlaps, problem, scales
from gemmsmith.calls.arrays import Array, Arrays, MirroredArrays, dtype_name
from gemmsmith.calls.device import Choice, Device, architecture_of, choose, shared
from gemmsmith.calls.options import ACTIVATIONS, Options, place_of
from gemmsmith.calls.weights.weight import Weight
from gemmsmith.libraries.cache import Fusion
from gemmsmith_codegen.config.names import PRECISIONS

__all__ = ["Options", "Prepared"]


class Prepared:
    """`a` and `b` are arrays, or lists of them; `offsets` makes a problem ragged."""

    def __init__(
        self, a: Any, b: Any, c: Any, offsets: Array, options: Options, arrays: Arrays | None = None
    ) -> None:
        self._is_list = isinstance(a, list | tuple)
        first = (a[0] if a else np.empty(0, np.float32)) if self._is_list else a
        self.device, own = place(first, options)
        self._arrays = arrays or own
        options = options.with_defaults(first, c, self.device.which).folded()
        options.precision = options.precision or self._arrays.precision()
        given = options.problems(a, b, c)
        grouping = problem.grouping_of(a, b, offsets)
        groups, address = -1, 0
        picked, rows = None, (0, 0)  # their number; their address, and the rows of A
        if options.rows is not None:
            indices.check(a, b, offsets, options.rows)
            picked, place_of_rows = self._indices(options.rows, "rows")
            rows = (place_of_rows, a.shape[0]) if picked else rows
        self.problems = []
        for each in given:
            left, right, ends = fp4.paired(each["a"], each["b"], offsets)
            self._arrays.copies += left is not each["a"]
            if offsets is not None:
                groups, address = self._indices(ends, "offsets")
            operands = each | {"a": left, "b": right}
            self.problems.append(
                problem.Problem(
                    self._arrays,
                    operands,
                    grouping,
                    groups,
                    options.out_dtype,
                    options.formula,
                    picked,
                )
            )
        present = [scale for each in self.problems for scale in each.scales]
        scaling = scales.scaling(present, dtype_name(first), architecture_of(self.device.which))
        for one in self.problems:
            one.set_scales(scaling)
        if self._arrays.copies:
            given = [x | {"b": x["b"].data} if isinstance(x["b"], Weight) else x for x in given]
            overlaps.check(
                [x | {"rows": options.rows} for x in given], offsets, self._arrays.locate
            )
        self._call_on = functools.partial(
            _call,
            [each.native for each in self.problems],
            grouping,
            len(given) if self._is_list else math.prod(self.problems[0].batch),
            address,
            rows,
            (scales.block(present, "scale_a", 1), scales.block(present, "scale_b", scales.BLOCK)),
            options,
        )
        self.call = self._call_on(options.kernel, options.split_k)
        weights = self.problems[0].weights if self.problems else None
        self.device = self.device.serving(
            lambda x: x.workspace_size(self.call), Fusion(options.formula, scaling, weights)
        )
        self._kernel = options.kernel
        self._workspace: tuple[int, int] | None = None  # its address and size

    @property
    def workspace_size(self) -> int:
        return self.device.native.workspace_size(self.call)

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
        other._kernel, other._workspace = kernel, None
        return other

    def launch(self) -> None:
        try:
            self._launch()
        except _native.NotBuiltError:
            # The simulator is for tests, where a short first call matters more than one pause.
            if not (self.device.simulated or self._kernel):
                self.device.build_family(self.call, self.problems[0].native.layout)
            self.device.built_choices(self.call)
            self._workspace = None
            self._launch()

    def run(self) -> Any:
        self.launch()
        self._arrays.finish()
        for each in self.problems:
            for name, stand_in in each.stand_ins.items():
                each.outputs[name][...] = stand_in
        outputs = [each.outputs["out"] for each in self.problems]
        return outputs if self._is_list else outputs[0]

    def _launch(self) -> None:
        if self._workspace is None:
            size = self.workspace_size
            memory = self._arrays.view(self._arrays.workspace(size), "workspace") if size else None
            self._workspace = memory.address if memory else 0, size
        self.device.native.run(self.call, *self._workspace, self._arrays.stream())

    def _indices(self, array: Array, name: str) -> tuple[int, int]:
        """The number of offsets or rows, and their address in int32."""
        view = self._arrays.view(array, name)
        if view.dtype not in ("int32", "int64"):
            raise TypeError(f"{name} are {view.dtype}, but must be int32 or int64")
        if len(view.shape) != 1:
            raise ValueError(f"{name} are {list(view.shape)}, but must have one axis")
        if view.dtype == "int64":  # kernels clamp an index to the operand, so it must not wrap
            narrow = self._arrays.convert(array.clip(0, 2**31 - 1), "int64", "int32")
            view = self._arrays.view_of_copy(narrow, name)
        if view.strides != (1,):
            view = self._arrays.dense(view, view.shape)
        return view.shape[0], view.address


def _call(
    problems: list[_native.Problem],
    grouping: int,
    count: int,
    ends: int,
    rows: tuple[int, int],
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
        *rows,
        options.alpha,
        float(options.beta or 0),
        ACTIVATIONS.index(options.activation),
        positive(split_k, "split_k"),
        bool(options.atomic),
        positive(options.max_compute_units, "max_compute_units"),
        kernel,
        options.epilogue.definition if options.epilogue else None,
        *blocks,
        bool(options.batch_invariant),
        list(PRECISIONS).index(str(options.precision)),
    )


def positive(value: int | None, name: str) -> int:
    if value is not None and not 1 <= operator.index(value) < 2**31:
        raise ValueError(f"{name} is {value}, but must be a positive int32 or None")
    return int(value or 0)


def place(a: Array, options: Options) -> tuple[Device, Arrays]:
    """The device that runs the call, and the library of its arrays."""
    where = place_of(a)
    which = choose(where, dtype_name(a), options.which, options.arch)
    device = options.device if isinstance(options.device, Device) else shared(which)
    if where is None:
        return device, Arrays() if device.simulated else MirroredArrays(device)
    from gemmsmith.calls.pytorch.tensors import Tensors

    return device, Tensors(a.device)
