"""The operator's derivatives. They are made of the operator, so they have derivatives too."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gemmsmith.calls import problem
from gemmsmith.calls.device import architecture_of

Arguments = dict[str, Any]  # the operator's, by name, in its order


def backward(
    given: Arguments, layouts: dict[str, Any], gradient: Tensor, needed: set[str]
) -> dict[str, Tensor]:
    """`layouts` has the shape and strides of each tensor, since only some are kept in `given`."""
    offsets, is_ragged_k = given["offsets"], layouts["grouping"] == problem.RAGGED_K
    if given["activation"]:  # its input was never stored, so it is computed again
        gradient = _through_activation(given["activation"], gradient.float(), _linear(given))
    dtype = _backward_dtype(given, layouts["dtype"], gradient)
    results = {}

    def product(name: str, x: Tensor, y: Tensor, by_columns: bool) -> Tensor:
        """The gradient of A or B."""
        shape, _ = layouts[name]
        is_summed = offsets is None and gradient.shape[:-2] != shape[:-2]  # over the batch
        out_dtype = torch.float32 if is_summed else layouts["dtype"]
        x, y = (y.mT, x.mT) if by_columns else (x, y)
        result = _product(given, a=x.to(dtype), b=y.to(dtype), out_dtype=out_dtype)
        return (result.mT if by_columns else result).sum_to_size(shape)

    def is_column_major(name: str) -> bool:
        """A gradient in the layout of its tensor spares autograd a copy."""
        _, strides = layouts[name]
        return bool(strides[-2] < strides[-1])

    d = gradient.to(dtype) if needed & {"a", "b"} else gradient
    if "a" in needed:  # the ragged axis must be the rows of the result
        by_columns = is_column_major("a") if offsets is None else is_ragged_k
        results["a"] = product("a", d, given["b"].mT, by_columns)
    if "b" in needed:
        results["b"] = product("b", given["a"].mT, d, not is_ragged_k and is_column_major("b"))
    if "c" in needed:
        results["c"] = _summed(gradient, layouts["c"][0])
        if given["beta_tensor"] is not None:
            results["c"] = given["beta_tensor"] * results["c"].float()
        if given["beta"] != 1:
            results["c"] = given["beta"] * results["c"].float()
    if "bias" in needed:
        results["bias"] = _of_bias(given, layouts, gradient)
    if "alpha_tensor" in needed:
        results["alpha_tensor"] = (gradient * _product(given, alpha_tensor=None)).sum()
    if "beta_tensor" in needed:
        results["beta_tensor"] = given["beta"] * (gradient.float() * given["c"]).sum()
    return results


def tangent(given: Arguments, tangents: dict[str, Tensor]) -> Tensor:
    """Before the activation, the result is linear in each tensor, so each tangent adds a term."""
    terms = []
    for name, value in tangents.items():
        changed = {name: value.to(given[name].dtype)}
        if name in ("a", "b", "alpha_tensor"):
            terms.append(_product(given, **changed))
        else:
            others = {"c": None, "beta": 0.0} if name == "bias" else {"bias": None}
            terms.append(_linear(given, alpha=0.0, alpha_tensor=None, **others, **changed))
    result = sum(terms[1:], terms[0])
    if activation := given["activation"]:
        x = _linear(given)
        ones = torch.ones_like(x.chunk(2, -1)[0] if activation == "swiglu" else x)
        result = result * _through_activation(activation, ones, x)
        if activation == "swiglu":
            result = torch.add(*result.chunk(2, -1))
    return result.to(given["out_dtype"])


def _linear(given: Arguments, **changes: Any) -> Tensor:
    """The call without its activation, in f32."""
    plain = {"activation": None, "out_dtype": torch.float32, "split_k": None, "kernel": None}
    arguments = given | plain | changes
    if arguments["c"] is None:
        arguments |= {"beta": 0.0, "beta_tensor": None}
    return torch.ops.gemmsmith.gemm.default(*arguments.values())


def _product(given: Arguments, **changes: Any) -> Tensor:
    return _linear(given, c=None, bias=None, **changes)


def _backward_dtype(given: Arguments, dtype: torch.dtype, gradient: Tensor) -> torch.dtype:
    """The input type of the backward GEMMs. `dtype` is that of the forward operands."""
    if dtype != torch.float16:
        return dtype
    if given["out_dtype"] != dtype:  # the gradient may be outside f16's range
        return torch.float32
    return torch.bfloat16 if _flushes_f16(given, gradient) else dtype


def _flushes_f16(given: Arguments, gradient: Tensor) -> bool:
    """gfx90a's matrix instructions flush subnormal f16, which small gradients often are."""
    which = gradient.device.index if gradient.is_cuda else given["arch"]
    return which is not None and architecture_of(which).name == "gfx90a"


def _of_bias(given: Arguments, layouts: dict[str, Any], gradient: Tensor) -> Tensor:
    own, _ = layouts["bias"]
    shape = (own[0], 1, own[1]) if len(own) == 2 else own
    if layouts["grouping"] == problem.RAGGED_M and len(shape) == 3 and shape[0] != 1:
        rows, offsets = gradient.shape[0], given["offsets"]
        # Rows past the last offset take the last group's bias.
        ends = torch.cat([offsets[:-1], torch.full_like(offsets[-1:], rows)])
        is_flushed = gradient.dtype == torch.float16 and _flushes_f16(given, gradient)
        gradient = gradient.float() if is_flushed else gradient
        ones = gradient.new_ones(rows, 1).mT
        gradient = _product(given, a=ones, b=gradient, offsets=ends, alpha=1.0, alpha_tensor=None)
    return _summed(gradient, shape).reshape(own)


def _summed(gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Like `sum_to_size`, but accumulates in f32."""
    gradient = gradient[(None,) * (len(shape) - gradient.ndim)]
    padded = (1,) * (gradient.ndim - len(shape)) + tuple(shape)
    axes = [i for i, size in enumerate(padded) if size != gradient.shape[i]]
    return (gradient.sum(axes, dtype=torch.float32) if axes else gradient).reshape(shape)


def _through_activation(activation: str, gradient: Tensor, x: Tensor) -> Tensor:
    if activation == "relu":
        return torch.ops.aten.threshold_backward(gradient, x, 0)
    if activation == "gelu":
        return torch.ops.aten.gelu_backward(gradient, x)
    if activation == "silu":
        return _through_silu(gradient, x)
    gate, up = x.chunk(2, -1)
    of_up = gradient * torch.nn.functional.silu(gate)
    return torch.cat([_through_silu(gradient * up, gate), of_up], -1)


def _through_silu(gradient: Tensor, x: Tensor) -> Tensor:
    """PyTorch's fused kernel has no derivative of its own."""
    if not torch.is_grad_enabled() and forward_ad._current_level < 0:
        return torch.ops.aten.silu_backward(gradient, x)
    sigmoid = x.sigmoid()
    return gradient * sigmoid * (1 + x * (1 - sigmoid))
