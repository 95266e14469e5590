"""torch.ops.gemmsmith.gemm: the form of a call that autograd, tracers and modes can see."""

import numbers
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gemmsmith.calls import device, overlaps, problem
from gemmsmith.calls.arrays import dtype_name
from gemmsmith.calls.options import Options, array_name, place_of
from gemmsmith.calls.problem import INPUTS, KEYWORDS, OUTPUTS
from gemmsmith.calls.pytorch import eager
from gemmsmith_codegen.config import epilogues

NAME = "gemmsmith::gemm"
# Saved programs name this operator, so a new parameter goes at the end.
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
    "epilogue": "str?",  # Epilogue.definition
    **dict.fromkeys(INPUTS, "Tensor?"),
    "alpha_tensor": "Tensor?",  # one value, which multiplies alpha
    "beta_tensor": "Tensor?",
}
PARAMETERS |= {x: "Tensor?" for x in KEYWORDS if x not in (*PARAMETERS, *OUTPUTS)}
_OPTIONAL = tuple(PARAMETERS)[tuple(PARAMETERS).index("scale_out") :]

# What torch.compiler.assume_constant_result does, without the seconds that it takes to import.
for _function in (device.choose, array_name):
    vars(_function)["_dynamo_marked_constant"] = True


def call(a: Any, b: Any, c: Any, offsets: Any, options: Options) -> Any:
    """The operator takes no lists and no `out`, so each problem is a call, and then a copy."""
    is_list = isinstance(a, list | tuple)
    first = a[0] if is_list else a
    which = device.choose(place_of(first), dtype_name(first), options.which, options.arch)
    options = options.with_defaults(first, c, which)
    factors = {
        name: value.reshape(())
        for name, value in (("alpha", options.alpha), ("beta", options.beta))
        if isinstance(value, Tensor)
    }
    ones: dict[str, Any] = dict.fromkeys(factors, 1.0)
    options = replace(options, **ones).folded()
    shared = {
        "offsets": _tensor(offsets, "offsets"),
        "beta": float(options.beta),
        "out_dtype": getattr(torch, options.out_dtype),
        "arch": which if isinstance(which, str) else None,
        "library": options.device.library if isinstance(options.device, device.Device) else None,
        "epilogue": None if options.epilogue is None else options.epilogue.definition,
        **{f"{name}_tensor": value for name, value in factors.items()},
    }
    problems = options.problems(a, b, c)
    results: list[Tensor] = []
    tensors: list[Tensor | None] = []
    for each in problems:
        own = {name: _tensor(each.get(name), name, first) for name in KEYWORDS}
        tensors += own.values()
        own.update(shared)
        arguments = [own.get(name, getattr(options, name, None)) for name in PARAMETERS]
        results.append(torch.ops.gemmsmith.gemm.default(*arguments))
        if "out" in each:
            problem.require_output(each["out"], "out", tuple(results[-1].shape), options.out_dtype)
    if options.out is not None:
        is_traced = torch.compiler.is_dynamo_compiling()
        (torch.ops.gemmsmith.check_overlaps if is_traced else _check_overlaps)(tensors, offsets)
    for i, each in enumerate(problems):
        if "out" in each:
            # Through a new view: autograd takes an old one for a leaf once its sibling is written.
            each["out"][:].copy_(results[i])
            results[i] = each["out"]
    return results if is_list else results[0]


def _tensor(value: Any, name: str, like: Tensor | None = None) -> Any:
    if like is not None and isinstance(value, numbers.Real) and name not in ("a", "b", "c", "out"):
        return like.new_full((), float(value), dtype=torch.float32)
    if value is not None and not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor like a, not {type(value).__name__}")
    return value


def _check_overlaps(tensors: Sequence[Tensor | None], offsets: Tensor | None) -> None:
    """`tensors` has those of KEYWORDS for each problem. Fake ones overlap as real ones do."""
    starts = range(0, len(tensors), len(KEYWORDS))
    problems = [dict(zip(KEYWORDS, tensors[start:], strict=False)) for start in starts]
    storages: dict[int, int] = {}

    def locate(tensor: Tensor) -> Any:
        while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
            tensor = torch._C._functorch.get_unwrapped(tensor)
        if type(tensor) in eager.PLAIN_TYPES and not torch._is_functional_tensor(tensor):
            address = tensor.data_ptr()
        else:  # it has no memory, so each storage gets addresses of its own
            number = storages.setdefault(tensor.untyped_storage()._cdata, len(storages) + 1)
            address = (number << 48) + _example(tensor.storage_offset()) * tensor.itemsize
        shape, strides = ([_example(x) for x in xs] for xs in (tensor.shape, tensor.stride()))
        return overlaps.placeholder(address, shape, strides, tensor.itemsize)

    overlaps.check(problems, offsets, locate)


def _example(size: Any) -> int:
    """The present value of a size, without fixing a dynamic one."""
    return int((size.node.hint or 0) if isinstance(size, torch.SymInt) else size)


def _options(a: Tensor, rest: tuple[Any, ...]) -> dict[str, Any]:
    """The keywords of the call that the operator's later arguments stand for."""
    options = dict(zip(tuple(PARAMETERS)[4:], rest, strict=False))
    inputs = [options.pop(name, None) for name in INPUTS]
    for name in ("alpha", "beta"):
        if (factor := options.pop(f"{name}_tensor", None)) is not None:
            options[name] *= float(factor)
    if library := options.pop("library"):
        options["device"] = device.shared(a.device.index if a.is_cuda else options["arch"], library)
    if options.get("epilogue"):
        options["epilogue"] = epilogues.defined_by(options["epilogue"])
        options["inputs"] = dict(zip(options["epilogue"].inputs, inputs, strict=False))
    return options


def _run(a: Tensor, b: Tensor, c: Tensor | None, offsets: Tensor | None, *rest: Any) -> Tensor:
    return eager.run(a, b, c, offsets, _options(a, rest))


def _fake(*arguments: Any) -> Tensor:
    given = dict(zip(PARAMETERS, arguments, strict=False))
    a, b, offsets, definition = given["a"], given["b"], given["offsets"], given.get("epilogue")
    epilogue = epilogues.defined_by(definition) if definition else None
    formula = Options(activation=given["activation"], epilogue=epilogue).formula
    groups = -1 if offsets is None else offsets.shape[0]
    _, shape = problem.shapes(a.shape, b.shape, problem.grouping_of(b, offsets), groups)
    return a.new_empty(problem.output_shape(shape, formula), dtype=given["out_dtype"])


_SCHEMA = (f"{kind} {name}{'=None' * (name in _OPTIONAL)}" for name, kind in PARAMETERS.items())
LIBRARY = torch.library.Library("gemmsmith", "FRAGMENT")
torch.library.define(NAME, f"({', '.join(_SCHEMA)}) -> Tensor", lib=LIBRARY)
torch.library.impl(NAME, ("cpu", "cuda"), _run, lib=LIBRARY)
torch.library.register_fake(NAME, _fake, lib=LIBRARY)
# Dynamo cannot trace the check, but runs an operator on its fake tensors. It leaves no code.
LIBRARY.define("check_overlaps(Tensor?[] tensors, Tensor? offsets) -> ()")
LIBRARY.impl("check_overlaps", _check_overlaps, "CompositeImplicitAutograd")
