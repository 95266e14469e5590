"""Casts A and B under torch.autocast. Kernels read the other operands in their own types."""

from typing import Any

import torch

from gemmsmith.calls.pytorch.eager import FLOATS


def cast(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return [cast(each) for each in x]
    if not isinstance(x, torch.Tensor) or x.dtype not in FLOATS or not (x.is_cuda or x.is_cpu):
        return x
    place = "cuda" if x.is_cuda else "cpu"
    if not torch.is_autocast_enabled(place) or x.dtype == torch.get_autocast_dtype(place):
        return x
    if type(x) is torch.nn.Parameter and not (
        torch.is_grad_enabled() or torch.compiler.is_compiling()
    ):
        # Decoding reuses a weight, whose cast autocast keeps until its region ends. Only its own
        # operators can reach that cast, and on a GPU this one returns a view of it.
        x = torch.einsum("...->...", x)
    return x.to(torch.get_autocast_dtype(place))
