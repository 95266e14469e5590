"""How much a GPU's f32 accumulators can lose of a sum over K.

The textbook bound, K roundoffs of the sum of the products' magnitudes, grows as K squared and soon
lets a whole lost tile pass. This one follows the partial sums that the data really has.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmsmith.verification.bounds import F32_ROUNDOFF, F32_TINY
from gemmsmith_codegen.config.hardware import Architecture

Floats = NDArray[np.float64]
_CHECKPOINTS = 8  # points along K at which the partial sums are sampled


@dataclass(frozen=True)
class Accumulator:
    """How products are added. The default is a chain of IEEE f32 FMAs."""

    roundings: float = 1  # for each product
    truncations: float = 0  # for each product; unlike roundings, they do not average out
    tile_roundoff: float = 0  # of a K tile's sum, where that has fewer bits than f32

    @classmethod
    def of(
        cls, dtype: np.dtype[Any], gpu: Architecture | None, precision: str | None
    ) -> "Accumulator":
        """`gpu` is None for the simulator, which rounds once for each matrix instruction."""
        if dtype == np.float32 and precision == "tf32":  # both factors may be cut to 11 bits
            return cls(truncations=1 / 4, tile_roundoff=2.0**-8)
        if dtype in (np.float32, np.float64):
            return cls()
        if gpu is None:
            return cls(roundings=1 / 4)
        if gpu.vendor == "nvidia":  # its tensor cores add fp8 products with about 14 bits
            return cls(truncations=1 / 16, tile_roundoff=2.0**-7 * dtype.name.startswith("float8"))
        # RDNA's WMMA is a chain of two-element dot products.
        return cls(truncations=1 / 2 if gpu.family.startswith("rdna") else 1 / 8)

    def error(self, a: Floats, b: Floats) -> Floats:
        """Bounds the error of each element of a @ b, with or without split-K."""
        k = a.shape[-1]
        partial = a[..., :0] @ b[..., :0, :]
        low, high, typical = partial.copy(), partial.copy(), partial.copy()
        for begin, end in pairwise(k * i // _CHECKPOINTS for i in range(_CHECKPOINTS + 1)):
            partial += a[..., begin:end] @ b[..., begin:end, :]
            np.minimum(low, partial, out=low)
            np.maximum(high, partial, out=high)
            typical += (high - low) / _CHECKPOINTS
        typical += np.sqrt((a * a) @ (b * b))  # for what happens between two checkpoints
        # Roundings add up as a random walk does. Products of one sign can all round the same way.
        one_sign = (high - low) / np.maximum(abs(a) @ abs(b), F32_TINY)
        roundoffs = 3 * math.sqrt(k) + k * (one_sign * self.roundings + 2 * self.truncations)
        return np.asarray((roundoffs * F32_ROUNDOFF + self.tile_roundoff) * typical + k * F32_TINY)
