"""Takes a call on tensors down the shortest way that keeps PyTorch's guarantees."""

from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.utils._device import DeviceContext

from gemmsmith.calls import autograd, eager, operators  # noqa: F401  # autograd registers itself
from gemmsmith.calls.eager import replay
from gemmsmith.calls.options import Options

__all__ = ["call", "is_dynamo_compiling", "replay"]


def call(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """For a call that `replay` has not taken."""
    if (
        is_dynamo_compiling()
        or eager.is_traced()
        or _has_function_mode()
        or _is_watched((a, b, c, offsets, *options.values()))
    ):
        return operators.call(a, b, c, offsets, Options(**options))
    # A profiler gets the operator's name, but the same launches as if it were not there.
    with torch._C._profiler._RecordFunctionFast(operators.NAME, [a, b]):
        return eager.run(a, b, c, offsets, options)


def _has_function_mode() -> bool:
    """Other than the one that sets a default device."""
    modes = torch.overrides._get_current_function_mode_stack()
    return any(type(mode) is not DeviceContext for mode in modes)


def _is_watched(value: Any) -> bool:
    """By autograd, or by a subclass such as the fake tensors of a tracer."""
    if isinstance(value, dict):
        return any(map(_is_watched, value.values()))
    if isinstance(value, list | tuple):
        return any(map(_is_watched, value))
    return isinstance(value, torch.Tensor) and (
        type(value) not in eager.PLAIN_TYPES or (value.requires_grad and torch.is_grad_enabled())
    )
