"""The sweep of a flat kernel, which takes only batches whose outputs have no gaps."""

import math
from typing import Any

import numpy as np

from gemmsmith.calls.device import Device
from gemmsmith.verification import checks, operands
from gemmsmith_codegen.config import names
from gemmsmith_codegen.config.types import TYPES


def check_kernel(device: Device, kernel: dict[str, Any]) -> None:
    random = np.random.default_rng(1)
    size = names.DTYPES[kernel["dtype"]].size
    rows, columns = (x // waves for x, waves in zip(kernel["tile"], kernel["waves"], strict=False))
    # More matrices than one compute unit has blocks, so that a slab holds several.
    many = 2 * 2048 // kernel["threads"] + 3
    options = {"kernel": kernel["name"], "max_compute_units": 1}

    def problem(count: int, m: int, n: int, k: int, pad: int = 0, offset: int = 0) -> list[Any]:
        sizes = m, n, k, kernel["dtype"], kernel["layout"], kernel["output"]
        a, b, out, _ = operands.operands(
            device, *sizes, batch=count, seed=random, pad=pad, offset=offset
        )
        return [a, b, operands.guarded(out.shape, out.dtype, offset=offset)]

    # Tails of K and of a row of the output, taking the shifts within a chunk in turn.
    for turn in range(2, 36):
        sizes = 2 + turn % 5, turn, 2 * turn - turn % 3
        checks.check(device, *problem(7, *sizes, offset=turn % 8), **options)
    for m in range(2, 2 * rows, 15):  # each size of a wave tile
        checks.check(device, *problem(2, m, columns + m, 24 + m % 2, pad=m % 3), **options)
        checks.check(device, *problem(2, m + 1, 2 * columns - m, 9), **options)
    checks.check(device, *problem(many, 3, 5, 7), alpha=-2, **options)
    checks.check(device, *problem(many, 8, 24, 16, pad=8), **options)
    # Tall matrices take several slabs, and a block several of those.
    fitting = kernel["lds_bytes"] // (40 * size + 19 * TYPES[kernel["output"]].size)
    checks.check(device, *problem(many // 2, fitting + 5, 19, 35, offset=1), **options)
    # Lines of more chunks than a block has threads, where they fit; and a block for each slab.
    long = min(kernel["threads"] * 16 // size + 9, kernel["lds_bytes"] // 16 - 4)
    sizes = {"rcr": (2, 3, long), "rrr": (2, long, 3)}.get(kernel["layout"], (long, 3, 2))
    checks.check(device, *problem(9, *sizes), **options)
    checks.check(device, *problem(5, 35, 65, 9, offset=1), kernel=kernel["name"])
    side = math.isqrt(kernel["lds_bytes"] // size // 3)
    a, b, out = problem(3, 40, side, side + 1)
    checks.check(device, np.broadcast_to(a[:1], a.shape), b, out, **options)
    for array in (a, b):
        array[...] = operands.reals(random, array.shape, array.dtype)
    checks.check(device, a, b, out, exactly=False, **options)
