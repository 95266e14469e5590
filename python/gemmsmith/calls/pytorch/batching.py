"""The operators under vmap: the mapped axis becomes one more batch axis."""

import functools
from typing import Any

import torch
from torch import Tensor

from gemmsmith.calls.pytorch import operators

_BROADCAST = {"a", "b", "c", "bias"}  # what the other tensors' shapes mean depends on the batch


def _mapped(operator: Any, info: Any, axes: tuple[int | None, ...], *arguments: Any) -> Any:
    given = operators.by_name(arguments)
    mapped = {
        name: x.movedim(axis, 0)
        for (name, x), axis in zip(given.items(), axes, strict=False)
        if axis is not None
    }
    if {name for name, x in given.items() if isinstance(x, Tensor)} <= _BROADCAST:
        if not mapped.keys() & {"a", "b"}:
            mapped["a"] = given["a"].expand(info.batch_size, *given["a"].shape)
        if "bias" in mapped and mapped["bias"].ndim == 3:  # a row for each batch
            mapped["bias"] = mapped["bias"].unsqueeze(2)
        rank = 1 + max(given[name].ndim - (axes[i] is not None) for i, name in enumerate("ab"))
        for name, x in mapped.items():
            given[name] = x[(slice(None), *(None,) * (rank - x.ndim))]
        results = operator(*given.values())
    else:
        entries = [
            operator(*(given | {name: x[i] for name, x in mapped.items()}).values())
            for i in range(info.batch_size)
        ]
        results = torch.utils._pytree.tree_map(lambda *x: torch.stack(x), *entries)
    return results, 0 if operator is operators.GEMM else (0, 0)


if hasattr(torch.library, "register_vmap"):  # from PyTorch 2.5; before it, vmap loops
    for _operator in (operators.GEMM, operators.KEEPING):
        _rule = functools.partial(_mapped, _operator)
        torch.library.register_vmap(_operator, _rule, lib=operators.LIBRARY)
