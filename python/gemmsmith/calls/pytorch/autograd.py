"""Puts a call into autograd's graph: an eager one directly, and any other through the operators.

torch.library.register_autograd would drop forward-mode tangents in silence, and torch.func refuses
it. So this does what the autograd kernel of a built-in operator does.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from gemmsmith.calls import problem
from gemmsmith.calls.pytorch import eager, gradients, operators
from gemmsmith.calls.pytorch.eager import FLOATS
from gemmsmith.calls.weights.weight import Weight

_DIFFERENTIABLE = (*FLOATS, torch.float64)
_RUNS = (eager.run, eager.run_keeping)
_FACTORS = frozenset(("alpha", "beta", "scale_a", "scale_b"))
_NO_DERIVATIVES = (
    "derivatives need f16, bf16, f32 or f64 operands and results, and no custom epilogue, but this "
    "call has {}; detach the inputs, or use torch.no_grad()"
)


def record(
    a: Tensor,
    b: Any,
    c: Any,
    offsets: Any,
    options: dict[str, Any],
    runs: tuple[Callable[..., Any], ...] = _RUNS,
    keeps: bool = False,
) -> Any:
    """`runs` give the result: alone, and with its preactivation. If `keeps`, this returns both."""
    arguments, settings = (a, b, c, offsets, options), {}
    if isinstance(b, Weight):
        b, settings["weights"] = b.data, b.description
    tensors = {"a": a, "b": b}
    for name, value in (("c", c), ("offsets", offsets), *options.items()):
        if isinstance(value, Tensor):
            tensors[name] = value
        elif value is not None:
            settings[name] = value
    if not isinstance(b, Tensor):
        raise TypeError(f"b must be a tensor like a, not {type(b).__name__}")
    if a.dtype not in _DIFFERENTIABLE or "epilogue" in settings:
        raise TypeError(_NO_DERIVATIVES.format(settings.get("epilogue", a.dtype)))
    if problem.grouping_of(a, b, offsets) == problem.MASKED:
        raise TypeError("masked groups have no derivatives; use offsets, or torch.no_grad()")
    if "preactivation" in tensors:
        raise TypeError(operators.NO_PREACTIVATION)
    # Only what a gradient needs is saved, so that the caller may overwrite the rest.
    saved = {"a": a if b.requires_grad else None, "b": b if a.requires_grad else None}
    if len(tensors) > 2:
        saved = _with_other_tensors(saved, tensors)
    has_two = keeps or "activation" in settings or "scale_out" in tensors
    results = _apply((runs[has_two], arguments, settings, tensors, saved), *tensors.values())
    return results[0] if has_two and not keeps else results


def _with_other_tensors(saved: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    saved = tensors | saved | {"c": None, "bias": None}
    for name in _FACTORS & tensors.keys():
        if name == "beta" and tensors[name].requires_grad:
            saved["c"] = tensors.get("c")
        elif tensors[name].requires_grad:
            # The product is computed again. PyTorch would store it, and so allow writes to these.
            saved |= {x: _private(tensors[x]) for x in "ab" if saved[x] is None}
    return saved


def _private(tensor: Tensor) -> Tensor:
    """Clones the tensor, unless it is a parameter, which autograd protects from writes."""
    base = tensor._base if tensor._is_view() else tensor
    return tensor if base.is_leaf and base.requires_grad else tensor.clone()


class BareFunction(_SingleLevelFunction):  # type: ignore[misc]
    """A Function without the slow part of `apply`, which would hand the call to torch.func."""

    _compiled_autograd_key = staticmethod(torch.autograd.Function._compiled_autograd_key)


class _Gemm(BareFunction):
    """The preactivation is a second result, so that derivatives of any order pass through it."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], a: Tensor, b: Tensor, *_: Tensor) -> Any:
        run, arguments, settings, tensors, saved = call
        results = result = run(*arguments)
        kept = {}
        if type(results) is tuple:
            result, kept["preactivation"] = results
            saved |= kept
        if result.dtype not in _DIFFERENTIABLE:
            raise TypeError(_NO_DERIVATIVES.format(result.dtype))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*saved.values())
        if run not in _RUNS:
            ctx.save_for_forward(*tensors.values(), *kept.values())
        layouts = {x: (y.shape, y.stride(), y.dtype, y.requires_grad) for x, y in tensors.items()}
        layouts["b"] = arguments[1].shape, *layouts["b"][1:]  # of a Weight, and not of its data
        ctx.state = settings, layouts, tuple(saved)
        return results

    @staticmethod
    def backward(ctx: Any, *given_gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        settings, layouts, names = ctx.state
        given = dict(zip(names, ctx.saved_tensors, strict=True), **settings)
        return None, *map(gradients.backward(given, layouts, *given_gradients).get, layouts)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Any:
        settings, layouts, _names = ctx.state
        # Forward mode is off in here, but an outer transform must see these calls.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = (forward_ad.unpack_dual(x)[0] for x in ctx.saved_tensors)
            given = dict(zip((*layouts, "preactivation"), saved, strict=False), **settings)
            named = {name: x for name, x in zip(layouts, tangents, strict=True) if x is not None}
            return gradients.tangent(given, layouts, named)


_apply = _Gemm.apply


def _kernel(operator: Any, keys: Any, *arguments: Any) -> Any:
    is_recorded = torch.is_grad_enabled() and any(x.requires_grad for x in _tensors(arguments))
    is_transformed = torch._C._are_functorch_transforms_active()
    modes = torch.is_grad_enabled(), forward_ad._is_fwd_grad_enabled()

    def below(which: Any, *_: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            rest = keys & torch._C._after_autograd_keyset
            if not is_transformed:
                is_compiled = which is operators.GEMM and _is_compiled(arguments[0])
                if is_compiled and (fewer := operators.as_layer(*operators.as_call(*arguments))):
                    return operators.LAYER.redispatch(rest, *fewer)
                return which.redispatch(rest, *arguments)
            # An outer transform may record it too.
            with torch.set_grad_enabled(modes[0]), forward_ad._set_fwd_grad_enabled(modes[1]):
                return which.redispatch(rest, *arguments)

    if not is_recorded and not _has_tangents(arguments, is_transformed):
        return below(operator)
    runs = tuple(functools.partial(below, each) for each in (operators.GEMM, operators.KEEPING))
    a, b, c, offsets, options = operators.as_call(*arguments)
    with enable_single_level_autograd_function():
        return record(a, b, c, offsets, options, runs, keeps=operator is operators.KEEPING)


def _is_compiled(a: Tensor) -> bool:
    """Whether torch.compile is tracing plain tensors. Exported programs keep the one operator."""
    is_traced = type(a).__name__ == "FunctionalTensor" and torch._guards.TracingContext.try_get()
    return bool(is_traced) and not torch.compiler.is_exporting()


def _has_tangents(arguments: tuple[Any, ...], is_transformed: bool) -> bool:
    if not is_transformed and forward_ad._current_level < 0:
        return False
    return any(torch._unpack_dual(x, 0).tangent is not None for x in _tensors(arguments))


def _tensors(arguments: tuple[Any, ...]) -> list[Tensor]:
    return [x for x in arguments if isinstance(x, Tensor)]


for _operator in (operators.GEMM, operators.KEEPING):
    operators.LIBRARY.impl(
        _operator, functools.partial(_kernel, _operator), "Autograd", with_keyset=True
    )
