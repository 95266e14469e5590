"""Takes a call on tensors down the shortest way that keeps PyTorch's guarantees."""

from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from gemmsmith.calls import eager, gradients, operators
from gemmsmith.calls.eager import replay
from gemmsmith.calls.prepared import Options

__all__ = ["call", "is_dynamo_compiling", "replay"]

torch.library.register_autograd(operators.NAME, gradients.backward, setup_context=gradients.save)


def call(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """For a call that `replay` has not taken."""
    if is_dynamo_compiling() or _is_watched((a, b, c, offsets, *options.values())):
        return operators.call(a, b, c, offsets, Options(**options))
    return eager.run(a, b, c, offsets, options)


def _is_watched(value: Any) -> bool:
    """By autograd, or by a subclass such as the fake tensors of a tracer."""
    if isinstance(value, dict):
        return any(map(_is_watched, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_is_watched, value))
    return isinstance(value, torch.Tensor) and (
        type(value) not in eager.PLAIN_TYPES or (value.requires_grad and torch.is_grad_enabled())
    )
