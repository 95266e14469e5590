"""torch.ops.gemmsmith.gemm: the form of a call that autograd and torch.compile can see."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gemmsmith.calls import device, eager, problem
from gemmsmith.calls.prepared import Options, fold_scales
from gemmsmith.generator import epilogues

NAME = "gemmsmith::gemm"
_INPUTS = tuple(f"input_{i}" for i in range(epilogues.MAX_INPUTS))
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
    "scale_out": "Tensor?",
    "epilogue": "str?",  # its definition
    **dict.fromkeys(_INPUTS, "Tensor?"),
}
_OPTIONAL = tuple(PARAMETERS)[tuple(PARAMETERS).index("scale_out") :]


def call(a: Any, b: Any, c: Any, offsets: Any, options: Options) -> Any:
    options = fold_scales(options)
    operands, out, given = options.operands(a, b, c), options.out, options.device
    if isinstance(a, list | tuple):  # the operator takes no lists, so each problem is a call
        problems = [each._asdict() for each in problem.split(operands)]
        return [
            call(x.pop("a"), x.pop("b"), x.pop("c"), None, replace(options, **x)) for x in problems
        ]

    def tensor(x: Any) -> Any:
        return a.new_full((), x, dtype=torch.float32) if isinstance(x, int | float) else x

    dtype = problem.output_dtype(options.out_dtype, _name(a), None if out is None else _name(out))
    changed = {
        **{"a": a, "b": b, "c": c, "offsets": offsets},
        "beta": float(options.beta),
        "out_dtype": getattr(torch, dtype),
        "arch": options.arch if given is None else given.architecture,
        "library": None if given is None else given.library,
        "scale_out": tensor(options.scale_out),
        "epilogue": None if options.epilogue is None else options.epilogue.definition,
        **dict(zip(_INPUTS, map(tensor, operands.inputs.values()), strict=False)),
    }
    arguments = [changed.get(name, getattr(options, name, None)) for name in PARAMETERS]
    result = torch.ops.gemmsmith.gemm.default(*arguments)
    if out is None:
        return result
    problem.require_output_shape(tuple(out.shape), tuple(result.shape))
    return out.copy_(result)


def _name(tensor: Tensor) -> str:
    return str(tensor.dtype).removeprefix("torch.")


def _options(a: Tensor, rest: tuple[Any, ...]) -> dict[str, Any]:
    """The keywords of the call that the operator's later arguments stand for."""
    options = dict(zip(tuple(PARAMETERS)[4:], rest, strict=False))
    inputs = [options.pop(name, None) for name in _INPUTS]
    if library := options.pop("library"):
        options["device"] = device.shared(a.device.index if a.is_cuda else options["arch"], library)
    if options.get("epilogue"):
        options["epilogue"] = epilogues.defined_by(options["epilogue"])
        options["inputs"] = dict(zip(options["epilogue"].inputs, inputs, strict=False))
    return options


def _run(a: Tensor, b: Tensor, c: Tensor | None, offsets: Tensor | None, *rest: Any) -> Tensor:
    options = _options(a, rest)
    result = eager.replay(a, b, c, offsets, options)
    return eager.run(a, b, c, offsets, options) if result is None else result


def _fake(a: Tensor, b: Tensor, c: Tensor | None, offsets: Tensor | None, *rest: Any) -> Tensor:
    options = Options(**_options(a, rest))
    groups = -1 if offsets is None else offsets.shape[0]
    _, shape = problem.shapes(a.shape, b.shape, problem.grouping_of(b, offsets), groups)
    return a.new_empty(problem.output_shape(shape, options.formula), dtype=options.out_dtype)


_SCHEMA = (f"{kind} {name}{'=None' * (name in _OPTIONAL)}" for name, kind in PARAMETERS.items())
torch.library.define(NAME, f"({', '.join(_SCHEMA)}) -> Tensor")
torch.library.impl(NAME, ("cpu", "cuda"), _run)
torch.library.register_fake(NAME, _fake)
