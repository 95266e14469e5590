"""Runs a call on tensors now. One like an earlier call skips Python's checks; see replays.cpp."""

from functools import partial
from typing import Any

import torch

from gemmsmith import _native
from gemmsmith.calls.prepared import Options, Prepared

PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)  # from PyTorch 2.10
_replays = _native.Replays(_exchange, *PLAIN_TYPES, torch.is_grad_enabled) if _exchange else None

# The result, or None if the call is new, or has a tensor that autograd or a tracer watches.
replay = _replays.run if _replays else lambda *arguments: None


def run(a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any]) -> Any:
    prepared = Prepared(a, b, c, offsets, Options(**options))
    result = prepared.run()
    if _replays and prepared.uses_arrays_in_place:
        native, size = prepared.device.native, prepared.workspace_size
        new_output = partial(torch.empty, *result.shape, dtype=result.dtype, device=result.device)
        new_workspace = partial(torch.empty, size, dtype=torch.uint8, device=result.device)
        _replays.remember(
            a, b, c, offsets, options, native, prepared.call, size, new_output, new_workspace
        )
    return result
