"""The backward pass of the operator. It is made of the operator, so it can be traced too."""

from typing import Any

import torch
from torch import Tensor

from gemmsmith.calls import problem
from gemmsmith.calls.operators import PARAMETERS

_SAVED = ("a", "b", "c", "offsets", "bias")
_FLOATS = (torch.float16, torch.bfloat16, torch.float32)


def _swiglu_backward(gradient: Tensor, x: Tensor) -> Tensor:
    gate, up = x.chunk(2, -1)
    of_gate = torch.ops.aten.silu_backward(gradient * up, gate)
    return torch.cat([of_gate, gradient * torch.nn.functional.silu(gate)], -1)


_DERIVATIVES = {
    "relu": lambda gradient, x: torch.ops.aten.threshold_backward(gradient, x, 0),
    "gelu": torch.ops.aten.gelu_backward,
    "silu": torch.ops.aten.silu_backward,
    "swiglu": _swiglu_backward,
}


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    given = dict(zip(PARAMETERS, inputs, strict=True))
    extras = (given[name] for name in ("scale_a", "scale_b", "scale_out", "epilogue"))
    if not {given["a"].dtype, output.dtype} <= set(_FLOATS) or any(x is not None for x in extras):
        raise TypeError(
            "gradients need f16, bf16 or f32 operands, scales that are plain numbers, and neither "
            "scale_out nor a custom epilogue; detach the inputs, or use torch.no_grad()"
        )
    # C may be overwritten by the result, which matters only if an activation needs it again.
    c = given["c"]
    ctx.c_shape = None if c is None else c.shape
    if not given["activation"]:
        given["c"] = None
    ctx.save_for_backward(*(given[name] for name in _SAVED))
    ctx.settings = given | dict.fromkeys(_SAVED) | {"split_k": None, "kernel": None}


def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    saved = dict(zip(_SAVED, ctx.saved_tensors, strict=True))
    a, b, _, offsets, bias = saved.values()
    settings, grouping = ctx.settings, problem.grouping_of(b, offsets)
    needed = dict(zip(PARAMETERS, ctx.needs_input_grad, strict=False))  # less trailing defaults

    def gemm(**changes: Any) -> Tensor:
        return torch.ops.gemmsmith.gemm.default(
            *(settings | {"activation": None} | changes).values()
        )

    def product(x: Tensor, y: Tensor, **changes: Any) -> Tensor:
        return gemm(**{"out_dtype": a.dtype, **changes}, a=x, b=y, offsets=offsets, beta=0.0)

    def product_like(like: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """In the layout of `like`, so that autograd need not copy it."""
        by_columns = like.stride(-2) < like.stride(-1)
        return (product(y.mT, x.mT).mT if by_columns else product(x, y)).sum_to_size(like.shape)

    if activation := settings["activation"]:  # its input was never stored, so it is computed again
        gradient = _DERIVATIVES[activation](
            gradient.float(), gemm(**saved, out_dtype=torch.float32)
        )
    d = gradient.to(a.dtype)

    results = {}
    if grouping == problem.RAGGED_K:
        results["a"] = product(b, d.mT).mT if needed["a"] else None
        results["b"] = product(a.mT, d) if needed["b"] else None
    else:
        if needed["a"]:
            results["a"] = product_like(a, d, b.mT) if offsets is None else product(d, b.mT)
        if needed["b"]:
            results["b"] = product_like(b, a.mT, d)
    if needed["c"]:
        results["c"] = (settings["beta"] * gradient).sum_to_size(ctx.c_shape)
    if needed["bias"]:
        shape = (bias.shape[0], 1, bias.shape[1]) if bias.ndim == 2 else bias.shape
        if grouping == problem.RAGGED_M and len(shape) == 3 and shape[0] != 1:
            sums = product(d.new_ones(d.shape[0], 1).mT, d, alpha=1.0, out_dtype=torch.float32)
        else:
            sums = gradient if gradient.ndim == 3 else gradient[None]
        results["bias"] = sums.sum_to_size(shape).reshape(bias.shape)
    return tuple(results.get(name) for name in needed)
