"""The activations and their derivatives, in PyTorch's operators. `x` is the activation's input."""

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional


def apply(activation: str | None, x: Tensor) -> Tensor:
    if activation == "swiglu":
        gate, up = x.chunk(2, -1)
        return functional.silu(gate) * up
    if activation == "gelu_tanh":
        return functional.gelu(x, approximate="tanh")
    return getattr(functional, activation)(x) if activation else x


def backward(activation: str | None, gradient: Tensor, x: Tensor) -> Tensor:
    if activation is None:
        return gradient
    if x.dtype != gradient.dtype:
        gradient, x = gradient.float(), x.float()
    if activation == "relu":
        return torch.ops.aten.threshold_backward.default(gradient, x, 0)
    if activation in ("gelu", "gelu_tanh"):
        form = "none" if activation == "gelu" else "tanh"
        return torch.ops.aten.gelu_backward.default(gradient, x, approximate=form)
    if activation == "silu":
        return _through_silu(gradient, x)
    gate, up = x.chunk(2, -1)
    return torch.cat([_through_silu(gradient * up, gate), gradient * functional.silu(gate)], -1)


def tangent(activation: str | None, of_x: Tensor, x: Tensor) -> Tensor:
    if activation != "swiglu":
        return backward(activation, of_x, x)
    slopes = backward(activation, torch.ones_like(x.chunk(2, -1)[0]), x)
    return torch.add(*(of_x * slopes).chunk(2, -1))


def _through_silu(gradient: Tensor, x: Tensor) -> Tensor:
    """PyTorch's fused kernel has no derivative of its own."""
    if not torch.is_grad_enabled() and forward_ad._current_level < 0:
        return torch.ops.aten.silu_backward.default(gradient, x)
    sigmoid = x.sigmoid()
    return gradient * sigmoid * (1 + x * (1 - sigmoid))
