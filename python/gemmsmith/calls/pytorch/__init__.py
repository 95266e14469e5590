"""Routes a call on tensors along the fastest path that keeps PyTorch's guarantees."""

from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from gemmsmith.calls import indices, vectors
from gemmsmith.calls.options import Options
from gemmsmith.calls.pytorch import autocast, autograd, batching, eager, experts, layer, operators
from gemmsmith.calls.pytorch.eager import AS_GIVEN, replay

__all__ = [
    "AS_GIVEN",
    "batching",
    "call",
    "call_uncast",
    "eager",
    "experts",
    "is_dynamo_compiling",
    "layer",
    "replay",
]


def call(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """Runs a call that the `replay` fast path declined."""
    if options.get("out") is None:  # as with PyTorch's own operators
        a, b = autocast.cast(a), autocast.cast(b)
    return call_uncast(a, b, c, offsets, options)


def call_uncast(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """Runs a call in the types that it has, even under autocast."""
    is_compiling = is_dynamo_compiling()
    result = None if is_compiling else replay(a, b, c, offsets, options, eager.UNLESS_WATCHED)
    if result is not None:
        return result
    values = _flattened((a, b, c, offsets, options))
    for value in values:
        if isinstance(value, torch.fx.Proxy):  # it has no shape or type, so the whole call is noted
            return value.tracer.create_proxy("call_function", call, (a, b, c, offsets, options), {})
    if offsets is None and vectors.are_among(a, b):
        return vectors.multiply(_on_matrices, a, b, c, options)
    tensors = [each for each in values if isinstance(each, torch.Tensor)]
    is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in tensors)
    is_seen = is_compiling or eager.is_seen(tensors)
    if (is_seen or is_recorded) and options.get("rows") is not None:
        options = dict(options)
        return call_uncast(
            indices.gathered(a, b, offsets, options.pop("rows")), b, c, offsets, options
        )
    if is_seen or (is_recorded and (isinstance(a, list | tuple) or options.get("out") is not None)):
        return operators.call(a, b, c, offsets, Options(**options))
    # A profiler gets the operator's name, but the same launches as if it were not there.
    with torch._C._profiler._RecordFunctionFast(operators.NAME, [a, b]):
        return (autograd.record if is_recorded else eager.run)(a, b, c, offsets, options)


def _on_matrices(a: Any, b: Any, c: Any, **options: Any) -> Any:
    return call_uncast(a, b, c, None, options)


def _flattened(value: Any) -> list[Any]:
    if not isinstance(value, dict | list | tuple):
        return [value]
    parts = value.values() if isinstance(value, dict) else value
    return [each for part in parts for each in _flattened(part)]
