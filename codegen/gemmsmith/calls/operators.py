"""torch.ops.gemmsmith.gemm: the form of a call that autograd and torch.compile can see."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gemmsmith.calls import device, eager, problem
from gemmsmith.calls.prepared import Options, fold_scales

NAME = "gemmsmith::gemm"
PARAMETERS = {
    "a": "Tensor",
    "b": "Tensor",
    "c": "Tensor?",
    "offsets": "Tensor?",
    "bias": "Tensor?",
    "scale_a": "Tensor?",
    "scale_b": "Tensor?",
    "alpha": "float",
    "beta": "float",
    "activation": "str?",
    "out_dtype": "ScalarType",
    "split_k": "int?",
    "atomic": "bool",
    "max_compute_units": "int?",
    "kernel": "str?",
    "arch": "str?",
    "library": "str?",  # with arch, it stands for a Device
}
_OPTIONS = tuple(PARAMETERS)[4:-1]


def call(a: Any, b: Any, c: Any, offsets: Any, options: Options) -> Any:
    options = fold_scales(options)
    out, given = options.out, options.device
    if isinstance(a, list | tuple):  # the operator takes no lists, so each problem is a call
        lists = problem.Operands(a, b, c, out, options.bias, options.scale_a, options.scale_b)
        return [
            call(x, y, z, None, replace(options, out=d, bias=bias, scale_a=rows, scale_b=columns))
            for x, y, z, d, bias, rows, columns in problem.split(lists)
        ]
    dtype = problem.output_dtype(options.out_dtype, _name(a), None if out is None else _name(out))
    options = replace(
        options,
        beta=float(options.beta),
        out_dtype=getattr(torch, dtype),
        arch=options.arch if given is None else given.architecture,
    )
    library = None if given is None else given.library
    keywords = [getattr(options, name) for name in _OPTIONS]
    result = torch.ops.gemmsmith.gemm.default(a, b, c, offsets, *keywords, library)
    if out is None:
        return result
    problem.require_output_shape(tuple(out.shape), tuple(result.shape))
    return out.copy_(result)


def _name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _run(a: Tensor, b: Tensor, c: Tensor | None, offsets: Tensor | None, *rest: Any) -> Tensor:
    options = dict(zip(_OPTIONS, rest, strict=False))
    if library := rest[-1]:
        options["device"] = device.shared(a.device.index if a.is_cuda else options["arch"], library)
    result = eager.replay(a, b, c, offsets, options)
    return eager.run(a, b, c, offsets, options) if result is None else result


def _fake(a: Tensor, b: Tensor, c: Tensor | None, offsets: Tensor | None, *rest: Any) -> Tensor:
    groups = -1 if offsets is None else offsets.shape[0]
    _, shape = problem.shapes(a.shape, b.shape, problem.grouping_of(b, offsets), groups)
    return a.new_empty(shape, dtype=rest[_OPTIONS.index("out_dtype")])


torch.library.define(
    NAME, f"({', '.join(f'{t} {name}' for name, t in PARAMETERS.items())}) -> Tensor"
)
torch.library.impl(NAME, ("cpu", "cuda"), _run)
torch.library.register_fake(NAME, _fake)
