"""Puts the operator into autograd's graph.

torch.library.register_autograd would drop forward-mode tangents in silence, and torch.func refuses
it. So this does what the autograd kernel of a built-in operator does.
"""

from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad

from gemmsmith.calls import problem
from gemmsmith.calls.pytorch import eager, gradients
from gemmsmith.calls.pytorch.gradients import Arguments
from gemmsmith.calls.pytorch.operators import LIBRARY, PARAMETERS

_FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_TENSORS = ("a", "b", "c", "offsets", "bias", "alpha_tensor", "beta_tensor")
# A gradient needs the other factor of its product.
_FACTORS = {"a": {"b"}, "b": {"a"}, "beta_tensor": {"c"}}


def _kernel(keys: Any, *arguments: Any) -> Tensor:
    if not torch.is_grad_enabled() and not eager.is_traced():
        return _below_autograd(keys, arguments)
    given = dict.fromkeys(PARAMETERS) | dict(zip(PARAMETERS, arguments, strict=False))
    kept: set[str] = set()
    if torch.is_grad_enabled() and torch._C._any_requires_grad(*arguments):
        _require_derivatives(given)
        factors, recomputed = _needed_in_backward(given)
        kept = {"offsets", "alpha_tensor", "beta_tensor", *factors, *recomputed}
        # PyTorch would store the product instead, and so let the caller overwrite these.
        given |= {name: _private(given[name]) for name in recomputed - factors}
    modes = torch.is_grad_enabled(), forward_ad._is_fwd_grad_enabled()
    with enable_single_level_autograd_function():
        return _Gemm.apply(*given.values(), (keys, kept, modes))


def _below_autograd(keys: Any, arguments: Any) -> Tensor:
    with torch._C._AutoDispatchBelowAutograd():
        below = keys & torch._C._after_autograd_keyset
        return torch.ops.gemmsmith.gemm.default.redispatch(below, *arguments)


def _require_derivatives(given: Arguments) -> None:
    extras = (given[name] for name in ("scale_a", "scale_b", "scale_out", "epilogue"))
    has_floats = given["a"].dtype in _FLOATS and given["out_dtype"] in _FLOATS
    if not has_floats or any(x is not None for x in extras):
        raise TypeError(
            "gradients need f16, bf16 or f32 operands, scales that are plain numbers, and neither "
            "scale_out nor a custom epilogue; detach the inputs, or use torch.no_grad()"
        )


def _needed_in_backward(given: Arguments) -> tuple[set[str], set[str]]:
    """The factors of the gradients, and the tensors from which a result is computed again."""
    present = {name for name in _TENSORS if given[name] is not None}
    wanted = {name for name in present if given[name].requires_grad}
    factors = {factor for name in wanted for factor in _FACTORS.get(name, ())}
    if given["activation"]:
        return factors, present & {"a", "b", "c", "bias"}
    return factors, {"a", "b"} if "alpha_tensor" in wanted else set()


def _private(tensor: Tensor) -> Tensor:
    """Clones the tensor, unless it is a parameter, which autograd protects from writes."""
    base = tensor._base if tensor._is_view() else tensor
    return tensor if base.is_leaf and base.requires_grad else tensor.clone()


class _Gemm(torch.autograd.function._SingleLevelFunction):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> Tensor:
        *arguments, (keys, kept, (grad_mode, forward_mode)) = inputs
        if torch._C._are_functorch_transforms_active():  # an outer transform may record it too
            with torch.set_grad_enabled(grad_mode), forward_ad._set_fwd_grad_enabled(forward_mode):
                result = _below_autograd(keys, arguments)
        else:
            result = _below_autograd(keys, arguments)
        given = dict(zip(PARAMETERS, arguments, strict=True))
        tensors = {name: given[name] for name in _TENSORS if given[name] is not None}
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*(given[name] if name in kept else None for name in _TENSORS))
        ctx.save_for_forward(*(given[name] for name in _TENSORS))
        ctx.settings = given | dict.fromkeys(_TENSORS)
        ctx.layouts = {name: (x.shape, x.stride()) for name, x in tensors.items()} | {
            "dtype": given["a"].dtype,
            "grouping": problem.grouping_of(given["b"], given["offsets"]),
        }
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        results = {}
        if gradient is not None:
            given = ctx.settings | dict(zip(_TENSORS, ctx.saved_tensors, strict=True))
            needed = {name for name, x in zip(PARAMETERS, ctx.needs_input_grad, strict=False) if x}
            results = gradients.backward(given, ctx.layouts, gradient, needed)
        return *(results.get(name) for name in PARAMETERS), None

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        # Forward mode is off in here, but an outer transform must see these calls.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = (x if x is None else forward_ad.unpack_dual(x)[0] for x in ctx.saved_tensors)
            given = ctx.settings | dict(zip(_TENSORS, saved, strict=True))
            _require_derivatives(given)
            named = zip(PARAMETERS, tangents, strict=False)
            return gradients.tangent(given, {name: x for name, x in named if x is not None})


LIBRARY.impl("gemm", _kernel, "Autograd", with_keyset=True)
