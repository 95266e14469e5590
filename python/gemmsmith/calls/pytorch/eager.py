"""Runs a call on tensors eagerly. A repeated call skips Python's checks; see replays.cpp."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.autograd.graph import increment_version

from gemmsmith import _native
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith_codegen.config.epilogues import normalised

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
_exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)  # from PyTorch 2.10
_replays = (
    _native.Replays(
        _exchange,
        *PLAIN_TYPES,
        torch.is_grad_enabled,
        increment_version,
        _WATCHERS,
        forward_ad,
        _raw_stream,
    )
    if _exchange
    else None
)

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
    names = [normalised(name) for name in given.inputs or ()]
    in_order = given.epilogue is None or names == list(given.epilogue.inputs)
    if _replays and prepared.uses_arrays_in_place and in_order:
        native, size = prepared.device.native, prepared.workspace_size
        new_output = _allocator(tuple(result.shape), result.dtype, result.device)
        new_workspace = _allocator((size,), torch.uint8, result.device)
        _replays.remember(
            a, b, c, offsets, options, native, prepared.call, size, new_output, new_workspace
        )
    return result


def _allocator(
    shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> Callable[[], Any]:
    if device.type != "cuda" or device.index != torch.cuda.current_device():
        return partial(torch.empty, shape, dtype=dtype, device=device)
    # What Inductor's code calls: half the time of torch.empty, but only for the current device.
    strides = torch.empty(shape, device="meta").stride()
    return partial(torch._C._dynamo.guards._empty_strided_cuda, shape, strides, dtype)
