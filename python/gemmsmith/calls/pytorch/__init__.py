"""Routes a call on tensors along the fastest path that keeps PyTorch's guarantees."""

from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.utils._device import DeviceContext

from gemmsmith.calls.options import Options
from gemmsmith.calls.pytorch import autograd, eager, operators  # noqa: F401  # autograd registers itself
from gemmsmith.calls.pytorch.eager import replay

__all__ = ["call", "is_dynamo_compiling", "replay"]


def call(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """Runs a call that the `replay` fast path declined."""
    values = _flattened((a, b, c, offsets, options))
    for value in values:
        if isinstance(value, torch.fx.Proxy):  # it has no shape or type, so the whole call is noted
            return value.tracer.create_proxy("call_function", call, (a, b, c, offsets, options), {})
    if (
        is_dynamo_compiling()
        or eager.is_traced()
        or _has_function_mode()
        or any(map(_is_watched, values))
    ):
        return operators.call(a, b, c, offsets, Options(**options))
    # A profiler gets the operator's name, but the same launches as if it were not there.
    with torch._C._profiler._RecordFunctionFast(operators.NAME, [a, b]):
        return eager.run(a, b, c, offsets, options)


def _has_function_mode() -> bool:
    """Whether a torch function mode is active, other than the default-device one."""
    modes = torch.overrides._get_current_function_mode_stack()
    return any(type(mode) is not DeviceContext for mode in modes)


def _flattened(value: Any) -> list[Any]:
    if not isinstance(value, dict | list | tuple):
        return [value]
    parts = value.values() if isinstance(value, dict) else value
    return [each for part in parts for each in _flattened(part)]


def _is_watched(value: Any) -> bool:
    """Whether autograd, or a subclass such as a tracer's fake tensor, must see the call."""
    return isinstance(value, torch.Tensor) and (
        type(value) not in eager.PLAIN_TYPES or (value.requires_grad and torch.is_grad_enabled())
    )
