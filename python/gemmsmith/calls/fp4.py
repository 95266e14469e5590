"""NumPy holds one fp4 value in a byte. Kernels, like PyTorch, take pairs along K."""

from typing import Any

import numpy as np

PAIRS = np.dtype([("float4_e2m1fn_x2", np.uint8)])  # NumPy has no such type of its own


def paired(a: Any, b: Any, offsets: Any) -> tuple[Any, Any, Any]:
    """The arguments of one problem as kernels take them. Offsets along K then count pairs."""
    if not (_is_unpaired(a) and _is_unpaired(b)):
        return a, b, offsets
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"a is {list(a.shape)} and b is {list(b.shape)}, so their K differs")
    if isinstance(offsets, np.ndarray) and offsets.dtype in (np.int32, np.int64) and b.ndim == 2:
        ends = np.clip(offsets, 0, a.shape[-1])
        if (ends[ends < a.shape[-1]] % 2).any():
            raise ValueError("offsets along K must be even, since fp4 values are stored in pairs")
        offsets = ends // 2 + ends % 2
    return _pairs(a), _pairs(b.mT).mT, offsets


def _is_unpaired(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.dtype.name == "float4_e2m1fn" and array.ndim > 1


def _pairs(values: Any) -> Any:
    """Packs pairs along the last axis, keeping the memory order. An odd length is zero-padded."""
    codes = values.view(np.uint8)
    pairs = codes[..., ::2] & 15
    pairs[..., : codes.shape[-1] // 2] |= codes[..., 1::2] << 4
    return pairs.view(PAIRS)
