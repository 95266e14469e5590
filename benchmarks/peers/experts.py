"""What the peers' grouped kernels have in common."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

import torch

from checks import swiglu
from measure import Way
from workloads import DEVICE, Workload


class PaddedRows:
    """The rows of a workload, with each group padded to a multiple, or to `capacity` rows."""

    def __init__(self, w: Workload, multiple: int = 1, capacity: int = 0) -> None:
        sizes = [end - start for start, end in w.groups()]
        padded = [capacity or size + -size % multiple for size in sizes]
        *starts, self.total = accumulate(padded, initial=0)
        self.sizes = torch.tensor(sizes, device=DEVICE)
        self.groups = torch.repeat_interleave(self.sizes)  # of each row
        gaps = [new - old for new, (old, _) in zip(starts, w.groups(), strict=True)]
        self.rows = torch.arange(w.m, device=DEVICE)
        self.places = self.rows + torch.tensor(gaps, device=DEVICE)[self.groups]

    def spread(self, rows: torch.Tensor, padding: int = 0) -> torch.Tensor:
        if rows.itemsize == 1 and rows.is_floating_point():  # PyTorch cannot scatter fp8
            return self.spread(rows.view(torch.uint8)).view(rows.dtype)
        padded = rows.new_full((self.total, *rows.shape[1:]), padding)
        padded[self.places] = rows
        return padded

    def gather(self, padded: torch.Tensor) -> torch.Tensor:
        return padded.flatten(0, -2)[self.places]


def activated(w: Workload, ways: Iterable[Way]) -> Iterable[Way]:
    """No peer fuses SwiGLU, so a compiled kernel follows the product."""
    if w.fusion != "swiglu":
        return ways
    torch.compiler.reset()  # after a few shapes, it would stop compiling
    compiled = torch.compile(swiglu, dynamic=False, fullgraph=True)
    return [replace(way, call=lambda x, call=way.call: compiled(call(x))) for way in ways]
