"""What a server meets, on the weights of a Llama of 1B: pauses to compile, and batch invariance."""

import os
import random
import statistics
import tempfile
import time
from typing import Any

import torch

import gemmsmith
import measure
from workloads import DEVICE, Workload

WEIGHTS = ((3072, 2048), (2048, 2048), (16384, 2048), (2048, 8192))  # N and K
PAUSE_SECONDS = 0.25


def pauses() -> list[dict[str, Any]]:
    """Random token counts, from an empty cache. It must be a process's first use of gemmsmith."""
    weights = [torch.randn(size, dtype=torch.bfloat16, device=DEVICE) for size in WEIGHTS]
    x = torch.randn(4096 * max(k for _, k in WEIGHTS), dtype=torch.bfloat16, device=DEVICE)
    draw, rows = random.Random(0), []
    with tempfile.TemporaryDirectory() as os.environ["GEMMSMITH_CACHE"]:
        for step in range(300):
            tokens = draw.choice([draw.randint(1, 4096), round(2 ** draw.uniform(0, 12))])
            start = time.perf_counter()
            for weight in weights:
                gemmsmith.linear(x[: tokens * weight.shape[1]].view(tokens, -1), weight)
            torch.cuda.synchronize()
            if (seconds := time.perf_counter() - start) > PAUSE_SECONDS:
                cores = len(os.sched_getaffinity(0))
                rows.append({"step": step, "tokens": tokens, "seconds": seconds, "cores": cores})
    return rows


def invariance() -> list[dict[str, Any]]:
    """The speed of batch-invariant calls over that of default ones, with its geometric means."""
    ways = [
        measure.Way(str(flag), lambda x, flag=flag: gemmsmith.gemm(x.a, x.b, batch_invariant=flag))
        for flag in (False, True)
    ]
    speeds: dict[Any, list[float]] = {}
    for m in (2**power for power in range(14)):
        for n, k in WEIGHTS:
            workload = Workload("", "gemm", "bf16", "rcr", 1, m, n, k)
            default, invariant = measure.microseconds(
                workload, measure.input_sets(workload), ways, 5
            )
            speeds.setdefault(m, []).append(default / invariant)
    speeds["mean"] = [*map(statistics.geometric_mean, zip(*speeds.values(), strict=True))]
    names = [f"{n}x{k}" for n, k in WEIGHTS]
    return [
        {"m": m, **dict(zip(names, row, strict=True)), "mean": statistics.geometric_mean(row)}
        for m, row in speeds.items()
    ]
