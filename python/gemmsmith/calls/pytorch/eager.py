"""Runs a call on tensors eagerly. A call of a known form skips Python's checks; see replays.cpp."""

from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from gemmsmith import _native
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith.calls.problem import KEYWORDS

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
# Each tells whether something is active that must see every operator, even on plain tensors.
_TRACERS = (
    torch._C._len_torch_dispatch_stack,
    torch._C._is_tracing,
    torch._C._are_functorch_transforms_active,
)
_WATCHERS = (*_TRACERS, torch._C._len_torch_function_stack, torch._C._autograd._profiler_enabled)
# On some ROCm builds, DLPack's current stream is not PyTorch's.
_raw_stream = torch._C._cuda_getCurrentRawStream if torch.version.hip else None
_has_exchange = hasattr(torch.Tensor, "__dlpack_c_exchange_api__")  # from PyTorch 2.10
_replays = _native.Replays(torch, _WATCHERS, _raw_stream) if _has_exchange else None

# The result, or None if the call is new, or if autograd, a tracer, a mode or a profiler watches.
replay = _replays.run_unless_watched if _replays else lambda *arguments: None


def is_traced() -> bool:
    """Whether a tracer, a transform, a dispatch mode or forward-mode autograd is active."""
    return forward_ad._current_level >= 0 or any(is_active() for is_active in _TRACERS)


def run(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    """Runs a call that autograd, tracers, modes and profilers have already seen."""
    result = _replays.run(a, b, c, offsets, options) if _replays else None
    return _run_first(a, b, c, offsets, options) if result is None else result


def _run_first(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    given = Options(**options)
    prepared = Prepared(a, b, c, offsets, given)
    result = prepared.run()
    if options.get("out") is not None:  # autograd must notice if it had saved the old values
        increment_version(result)
    named = {"a": a, "b": b, "c": c}
    for name, value in options.items():  # in the order in which replays.cpp reads them
        is_inputs = name == "inputs" and value
        named |= (
            zip(given.input_keywords(), value.values(), strict=True) if is_inputs else {name: value}
        )
    names = [name for name, value in named.items() if isinstance(value, torch.Tensor)]
    # The value of a tensor that is no operand, such as alpha, may change.
    if _replays and prepared.uses_arrays_in_place and set(names) <= set(KEYWORDS):
        roles = [prepared.problems[0].roles[name] for name in (*names, "out")]
        native = prepared.device.native, prepared.call
        kept = native, [x for name, x in named.items() if name not in names]
        parts = given.formula.gated_parts if given.formula else 1
        form = _native.Form(*native, roles, parts, _allocator(a.device), result.dtype, kept)
        _replays.remember(a, b, c, offsets, options, form)
    return result


def _allocator(device: torch.device) -> Callable[..., Any]:
    if device.type == "cuda" and device.index == torch.cuda.current_device():
        # What Inductor's code calls: half the time of torch.empty, but only for the current device.
        return torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[no-any-return]
    return lambda shape, _, dtype: torch.empty(shape, dtype=dtype, device=device)
