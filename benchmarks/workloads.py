"""The benchmark's problems: the fixed list, and fresh ones of the same kinds."""

import csv
import math
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

SUITES = ("large", "small", "odd", "int8", "batched", "grouped", "fused")
_BYTES = {"bf16": 2, "f32": 4, "fp8": 1, "i8": 1}


@dataclass(frozen=True)
class Inputs:
    a: torch.Tensor
    b: torch.Tensor
    offsets: torch.Tensor | None
    ends: list[int]  # the offsets, on the host
    keywords: dict[str, Any]  # of the call: its bias, scales and activation


@dataclass(frozen=True)
class Workload:
    """In a grouped one, `count` groups share M (`grouped_m`) or K (`grouped_k`)."""

    suite: str
    op: str
    dtype: str
    layout: str
    count: int
    m: int
    n: int
    k: int
    fusion: str = ""  # gelu (with a bias), swiglu, or scales of rows or blocks

    def __str__(self) -> str:
        count = f"{self.count}:" if self.op != "gemm" else ""
        sizes = f"{count}{self.m}x{self.n}x{self.k}"
        return f"{self.op} {self.dtype} {self.layout} {sizes} {self.fusion}".strip()

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k * (self.count if self.op == "batched" else 1)

    def ends(self) -> list[int]:
        """Group sizes are uneven, as a router leaves them: weights of exp(0.7 * normal)."""
        if not self.op.startswith("grouped"):
            return []
        draw = random.Random(self.count)
        weights = [math.exp(0.7 * draw.gauss(0, 1)) for _ in range(self.count)]
        if self.op == "grouped_m":
            total, unit = self.m, 1
        else:  # PyTorch needs each group's K to span a multiple of 16 bytes
            total, unit = self.k // 8, 8
        shares = torch.tensor(weights, dtype=torch.float64).cumsum(0) / sum(weights)
        return [unit * round(total * share) for share in shares.tolist()]

    @property
    def bytes(self) -> int:
        """The least traffic: each input that is used read once, and the output written once."""
        ends = self.ends()
        used = sum(end > start for start, end in zip([0, *ends], ends, strict=False))
        copies = {
            "gemm": (1, 1, 1),
            "batched": (self.count,) * 3,
            "grouped_m": (1, used, 1),
            "grouped_k": (1, 1, self.count),
        }[self.op]
        size = _BYTES[self.dtype]
        inputs = (copies[0] * self.m + copies[1] * self.n) * self.k * size
        columns = self.n // 2 if self.fusion == "swiglu" else self.n
        return inputs + copies[2] * self.m * columns * {"fp8": 2, "i8": 4}.get(self.dtype, size)

    def inputs(self) -> Inputs:
        batch = (self.count,) if self.op == "batched" else ()
        a = self._matrix(batch, self.m, self.k, self.layout[0])
        b = self._matrix(
            (self.count,) if self.op == "grouped_m" else batch, self.k, self.n, self.layout[1]
        )
        ends = self.ends()
        offsets = torch.tensor(ends, dtype=torch.int32, device="cuda") if ends else None
        if self.fusion in ("gelu", "swiglu"):  # as in a layer, where the result has a variance of 1
            a /= math.sqrt(self.k)
        return Inputs(a, b, offsets, ends, self._keywords())

    def _keywords(self) -> dict[str, Any]:
        def scale(rows: int, columns: int) -> torch.Tensor:
            return 0.5 + torch.rand(rows, columns, device="cuda")

        if self.fusion == "gelu":
            return {"bias": self._matrix((), 1, self.n, "r")[0], "activation": "gelu"}
        if self.fusion == "swiglu":
            return {"activation": "swiglu"}
        if self.fusion == "rows":
            return {"scale_a": scale(self.m, 1), "scale_b": scale(1, self.n)}
        if self.fusion == "blocks":  # in the layouts that _scaled_mm needs
            k, n = math.ceil(self.k / 128), math.ceil(self.n / 128)
            return {"scale_a": scale(k, self.m).T, "scale_b": scale(n, k).T}
        if self.dtype == "fp8":  # _scaled_mm always reads two scales
            return {"scale_a": scale(1, 1), "scale_b": scale(1, 1)}
        return {}

    def _matrix(self, batch: tuple[int, ...], rows: int, columns: int, order: str) -> torch.Tensor:
        shape = (*batch, rows, columns) if order == "r" else (*batch, columns, rows)
        if self.dtype == "i8":
            values = torch.randint(-128, 128, shape, dtype=torch.int8, device="cuda")
        else:
            wide = torch.float32 if self.dtype == "f32" else torch.bfloat16
            values = torch.randn(shape, dtype=wide, device="cuda")
        if self.dtype == "fp8":
            fnuz = "gfx942" in getattr(torch.cuda.get_device_properties(0), "gcnArchName", "")
            values = values.to(torch.float8_e4m3fnuz if fnuz else torch.float8_e4m3fn)
        return values if order == "r" else values.mT


def fixed() -> list[Workload]:
    with Path(__file__).with_name("workloads.csv").open() as file:
        _, *rows = csv.reader(file)
    return [Workload(*row[:4], *map(int, row[4:8]), row[8]) for row in rows]


def fresh(seed: int) -> list[Workload]:
    """Each fixed problem with its sizes moved by up to 1.6 times, and a drawn layout."""
    draw = random.Random(seed)

    def moved(size: int, unit: int) -> int:
        """Keeps the kind: an aligned size stays aligned, and an odd one odd."""
        scaled = size * 1.6 ** draw.uniform(-1, 1)
        if size % 8 == 0:
            unit = math.gcd(size, unit)
            return max(1, round(scaled / unit)) * unit
        return max(1, round(scaled)) | (size & 1)

    workloads = []
    for base in fixed():
        # The peers take 8-bit types and ragged K in one layout only.
        layouts = [base.layout]
        if base.dtype in ("bf16", "f32") and base.op != "grouped_k" and not base.fusion:
            layouts = ["rcr", "rrr"] if base.op == "grouped_m" else ["rcr", "rrr", "crr", "ccr"]
        m = max(moved(base.m, 16), 24 if base.dtype == "i8" else 1)
        unit = 512 if base.fusion == "blocks" else 64  # as its peer needs
        n, k = moved(base.n, unit), moved(base.k, unit)
        count = moved(base.count, 1) if base.count > 1 else 1
        workloads.append(replace(base, layout=draw.choice(layouts), count=count, m=m, n=n, k=k))
    return workloads
