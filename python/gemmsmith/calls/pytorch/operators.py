"""torch.ops.gemmsmith.gemm: the form of a call that autograd, tracers and modes can see."""

import importlib
import numbers
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gemmsmith.calls import device, overlaps, problem
from gemmsmith.calls.arrays import dtype_name
from gemmsmith.calls.options import Options, array_name, place_of
from gemmsmith.calls.problem import INPUTS, KEYWORDS, OUTPUTS
from gemmsmith.calls.pytorch import eager
from gemmsmith.calls.weights.weight import Weight
from gemmsmith_codegen.config import epilogues

NAME = "gemmsmith::gemm"
NO_PREACTIVATION = "preactivation is only for calls that autograd and tracers do not see"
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
    "batch_invariant": "bool?",
    "weights": "str?",  # Weight.description, if b is its data
}
PARAMETERS |= {x: "Tensor?" for x in KEYWORDS if x not in (*PARAMETERS, *OUTPUTS)}
PARAMETERS["precision"] = "str?"
_OPTIONAL = tuple(PARAMETERS)[tuple(PARAMETERS).index("scale_out") :]
_KEYWORDS = tuple(PARAMETERS)[4:]


def constant(function: Callable[..., Any]) -> Callable[..., Any]:
    """What torch.compiler.assume_constant_result does, without its import of seconds."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


constant(device.choose)
constant(array_name)


@constant
def _register_sharding() -> None:
    """Only on first use, since DTensor takes a second to import."""
    importlib.import_module("gemmsmith.calls.pytorch.sharding")


def call(a: Any, b: Any, c: Any, offsets: Any, options: Options) -> Any:
    """The operator takes no lists and no `out`, so each problem is a call, and then a copy."""
    is_list = isinstance(a, list | tuple)
    first = a[0] if is_list else a
    if type(first).__name__ == "DTensor":
        _register_sharding()
    if options.preactivation is not None:
        raise TypeError(NO_PREACTIVATION)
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
        "batch_invariant": True if options.batch_invariant else None,
        "out_dtype": getattr(torch, options.out_dtype),
        "arch": which if isinstance(which, str) and (options.arch or options.device) else None,
        "library": options.device.library if isinstance(options.device, device.Device) else None,
        "epilogue": None if options.epilogue is None else options.epilogue.definition,
        **{f"{name}_tensor": value for name, value in factors.items()},
    }
    problems = options.problems(a, b, c)
    results: list[Tensor] = []
    tensors: list[Tensor | None] = []
    for each in problems:
        weight = each["b"] if isinstance(each["b"], Weight) else None
        each["b"] = weight.data if weight else each["b"]
        own = {name: _tensor(each.get(name), name, first) for name in KEYWORDS}
        tensors += own.values()
        own.update(shared, weights=weight.description if weight else None)
        arguments = [own.get(name, getattr(options, name, None)) for name in PARAMETERS]
        results.append(torch.ops.gemmsmith.gemm.default(*arguments))
        if "out" in each:
            problem.require_output(each["out"], "out", tuple(results[-1].shape), options.out_dtype)
    if options.out is not None:
        is_traced = torch.compiler.is_dynamo_compiling()
        (torch.ops.gemmsmith.check_overlaps if is_traced else _check_overlaps)(tensors, offsets)
    for i, each in enumerate(problems):
        if "out" in each:
            if problem.grouping_of(a, b, offsets) == problem.MASKED:  # other rows keep their values
                used = torch.arange(first.shape[1], device=first.device) < offsets[:, None]
                results[i] = torch.where(used[..., None], results[i], each["out"])
            # Through a new view: autograd takes an old one for a leaf once its sibling is written.
            each["out"][:].copy_(results[i])
            results[i] = each["out"]
    return results if is_list else results[0]


def _tensor(value: Any, name: str, like: Tensor | None = None) -> Any:
    if like is not None and isinstance(value, numbers.Real) and name not in ("a", "b", "c", "out"):
        dtype = "int32" if name == "zero_a" else problem.number_dtype(dtype_name(like))
        return like.new_full((), value, dtype=getattr(torch, dtype))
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


def by_name(arguments: tuple[Any, ...]) -> dict[str, Any]:
    """The dispatcher drops trailing arguments that are None."""
    return dict.fromkeys(PARAMETERS) | dict(zip(PARAMETERS, arguments, strict=False))


def as_call(a: Tensor, b: Any, c: Any, offsets: Any, *rest: Any) -> tuple[Any, ...]:
    """The call that the operator's arguments stand for: a, b, c, offsets and the keywords."""
    options = {name: x for name, x in zip(_KEYWORDS, rest, strict=False) if x is not None}
    for name in ("alpha", "beta"):
        if (factor := options.pop(f"{name}_tensor", None)) is not None:
            options[name] = factor if options[name] == 1 else options[name] * factor.double()
    if library := options.pop("library", None):
        options["device"] = device_of(a, options.get("arch"), library)
    if "epilogue" in options:
        options["epilogue"] = epilogues.defined_by(options["epilogue"])
        names = zip(options["epilogue"].inputs, INPUTS, strict=False)
        options["inputs"] = {name: options.pop(keyword, None) for name, keyword in names}
    b = factor_b(b, options.pop("weights", None))
    return a, b, c, offsets, options


def factor_b(b: Tensor, weights: str | None) -> Any:
    return Weight.described(b, weights) if weights else b


def dequantized(b: Tensor, weights: str, dtype: torch.dtype, given: dict[str, Any]) -> Tensor:
    """B as [K, N], on the device of the call whose keywords are `given`."""
    where = arch_and_library(given.get("device"), given.get("arch"))
    return torch.ops.gemmsmith.dequantize(b, weights, dtype, *where).mT


def _dequantize(b: Tensor, weights: str, dtype: Any, arch: str | None, library: str | None) -> Any:
    return factor_b(b, weights).mT.dequantize(dtype, arch=arch, device=device_of(b, arch, library))


def arch_and_library(named: Any, arch: str | None) -> tuple[str | None, str | None]:
    """What stands for the keywords `device` and `arch` in an operator's arguments."""
    which = Options(device=named).which
    library = named.library if isinstance(named, device.Device) else None
    return which if isinstance(which, str) else arch, library


def device_of(x: Tensor, arch: str | None, library: str | None) -> device.Device | None:
    """The reverse. Without a library, the tensor and `arch` say it all."""
    return device.shared(x.device.index if x.is_cuda else arch, library) if library else None


def _fake(*arguments: Any) -> Tensor:
    given = by_name(arguments)
    a, definition = given["a"], given.get("epilogue")
    for name in (*KEYWORDS, "offsets"):
        if given.get(name) is not None and given[name].device != a.device:
            raise ValueError(f"{name} is on {given[name].device}, but a is on {a.device}")
    epilogue = epilogues.defined_by(definition) if definition else None
    formula = Options(activation=given["activation"], epilogue=epilogue).formula
    _, shape = problem.shapes_of(a, factor_b(given["b"], given["weights"]), given["offsets"])
    return a.new_empty(problem.output_shape(shape, formula), dtype=given["out_dtype"])


def _fake_keeping(*arguments: Any) -> tuple[Tensor, Tensor]:
    given = by_name(arguments)
    return _fake(*arguments), eager.new_preactivation(
        given["a"], factor_b(given["b"], given["weights"]), given["offsets"], given
    )


def as_layer(a: Tensor, b: Tensor, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """The arguments of LAYER, if it can stand for this call."""
    usual = {"alpha": 1.0, "beta": 0.0, "atomic": False, "out_dtype": a.dtype}
    rest = {name: x for name, x in options.items() if name not in ("bias", "batch_invariant")}
    if c is not None or offsets is not None or isinstance(rest["alpha"], Tensor) or rest != usual:
        return None
    if isinstance(b, Weight):
        return None
    return a, b, options.get("bias"), bool(options.get("batch_invariant"))


def _run_layer(a: Tensor, b: Tensor, bias: Tensor | None, batch_invariant: bool) -> Any:
    return eager.run(a, b, None, None, {"bias": bias, "batch_invariant": batch_invariant})


def _define(name: str, results: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    schema = (f"{kind} {x}{'=None' * (x in _OPTIONAL)}" for x, kind in PARAMETERS.items())
    LIBRARY.define(f"{name}({', '.join(schema)}) -> {results}")
    for key in ("CPU", "CUDA"):
        LIBRARY.impl(name, lambda *arguments: run(*as_call(*arguments)), key)
    torch.library.register_fake(f"gemmsmith::{name}", fake, lib=LIBRARY)
    return getattr(torch.ops.gemmsmith, name).default


LIBRARY = torch.library.Library("gemmsmith", "FRAGMENT")
GEMM = _define("gemm", "Tensor", eager.run, _fake)
# Autograd calls this one in its place, where the backward pass needs the activation's input.
KEEPING = _define("gemm_and_preactivation", "(Tensor, Tensor)", eager.run_keeping, _fake_keeping)
# Compiled code calls this one where it can, since each parameter adds to the dispatcher's time.
LIBRARY.define("layer(Tensor a, Tensor b, Tensor? bias, bool batch_invariant) -> Tensor")
torch.library.impl("gemmsmith::layer", ("cpu", "cuda"), _run_layer, lib=LIBRARY)
torch.library.register_fake(
    "gemmsmith::layer", lambda a, b, *_: a.new_empty(problem.shapes_of(a, b, None)[1]), lib=LIBRARY
)
LAYER = torch.ops.gemmsmith.layer.default
LIBRARY.define(
    "dequantize(Tensor b, str weights, ScalarType dtype, str? arch, str? library) -> Tensor"
)
torch.library.impl("gemmsmith::dequantize", ("cpu", "cuda"), _dequantize, lib=LIBRARY)
torch.library.register_fake(
    "gemmsmith::dequantize",
    lambda b, weights, dtype, *_: b.new_empty(factor_b(b, weights).mT.shape, dtype=dtype),
    lib=LIBRARY,
)
# Dynamo cannot trace the check, but runs an operator on its fake tensors. It leaves no code.
LIBRARY.define("check_overlaps(Tensor?[] tensors, Tensor? offsets) -> ()")
LIBRARY.impl("check_overlaps", _check_overlaps, "CompositeImplicitAutograd")
