"""The call of a linear layer: B is one matrix, and there is at most a bias.

Small models are bound by the host, where autograd.py's general way would cost more than PyTorch's
own. So replays.cpp runs such a call once it knows the form, and only then has it recorded here.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gemmsmith import calls
from gemmsmith.calls.device import Device
from gemmsmith.calls.pytorch import autocast, gradients
from gemmsmith.calls.pytorch.autograd import BareFunction
from gemmsmith.calls.pytorch.eager import FLOATS, TRANSPOSE_A, TRANSPOSE_B, UNLESS_WATCHED, replay


def call(x: Tensor, weight: Tensor, options: dict[str, Any], transposes: bool) -> Any:
    """It casts before it transposes, since autocast keeps the casts of parameters only."""
    if options.get("out") is None and (
        is_dynamo_compiling() or torch._C._is_any_autocast_enabled()
    ):
        x, weight = autocast.cast(x), autocast.cast(weight)
    return _product(x, weight, options, TRANSPOSE_B * transposes)


def _product(a: Tensor, b: Tensor, options: dict[str, Any], view: int) -> Any:
    is_traced = is_dynamo_compiling()
    result = None if is_traced else replay(a, b, None, None, options, UNLESS_WATCHED | view)
    if result is not None:
        return result
    if view == TRANSPOSE_A:
        a, b = gradients.as_matrix(a).mT, gradients.as_matrix(b)
    return calls.pytorch.call_uncast(a, b.mT if view == TRANSPOSE_B else b, None, None, options)


def recorder(named: dict[str, Any], offsets: Any, device: Device) -> Callable[..., Any] | None:
    """What records calls of this form, if it is a layer's. `named` has the arguments."""
    how = {name: x for name, x in named.items() if x is not None}
    a, b, bias = how.pop("a"), how.pop("b"), how.pop("bias", None)
    is_flushed = a.dtype == torch.float16 and device.architecture in gradients.FLUSH_F16
    is_layer = offsets is None and b.ndim == 2 and how.keys() <= set(gradients.HOW)
    if not is_layer or a.dtype not in FLOATS or is_flushed:
        return None
    if bias is not None and bias.shape != b.shape[1:]:
        return None
    dtype = a.dtype if bias is None or bias.dtype == a.dtype else torch.float32
    return partial(_apply, (how, tuple(range(a.ndim - 1)), dtype))


class _Layer(BareFunction):
    @staticmethod
    def forward(ctx: Any, form: Any, call: Any, x: Tensor, weight: Tensor, bias: Any) -> Any:
        result, transposes, by_columns = call
        ctx.state = form, transposes, by_columns
        ctx.save_for_backward(
            x if weight.requires_grad else None, weight if x.requires_grad else None
        )
        return result

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (how, row_axes, bias_dtype), transposes, by_columns = ctx.state
        x, weight = ctx.saved_tensors
        gradient = gradients.readable(gradient)
        of_x = of_weight = of_bias = None
        if weight is not None:
            of_x = _product(gradient, weight, how, 0 if transposes else TRANSPOSE_B)
        if x is not None:  # in the weight's layout, which spares autograd a copy
            left, right = (gradient, x) if by_columns else (x, gradient)
            of_weight = _product(left, right, how, TRANSPOSE_A)
            of_weight = of_weight if by_columns == transposes else of_weight.mT
        if ctx.needs_input_grad[4]:
            of_bias = gradient.sum(row_axes, dtype=bias_dtype)
        return None, None, of_x, of_weight, of_bias


_apply = _Layer.apply
