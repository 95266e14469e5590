"""One problem of the benchmark, and random inputs for it."""

import math
import random
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import torch

from gemmsmith_codegen.config import names
from gemmsmith_codegen.config.types import WEIGHT_BITS

DEVICE = "cuda"  # on ROCm too
BLOCK = 128  # of block scales
DTYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    **dict.fromkeys(("f32", "tf32", "bf16x3"), torch.float32),
    "f64": torch.float64,
    "fp8": torch.float8_e4m3fn,
    "i8": torch.int8,
}


@dataclass(frozen=True)
class Inputs:
    a: torch.Tensor
    b: torch.Tensor
    offsets: torch.Tensor | None
    keywords: dict[str, Any]  # of our call: its bias, scales, activation and output type
    scales: torch.Tensor | None = None  # of int4 weights, as [K / 128, N]; b is then 0 to 15
    format: str | None = None  # of quantised weights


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
    fusion: str = ""  # gelu (a bias and the tanh form), swiglu, rows or blocks (scales), or weights

    def __str__(self) -> str:
        count = f"{self.count}:" if self.op != "gemm" else ""
        sizes = f"{count}{self.m}x{self.n}x{self.k}"
        return f"{self.op} {self.dtype} {self.layout} {sizes} {self.fusion}".strip()

    @property
    def grouped(self) -> bool:
        return self.op.startswith("grouped")

    @property
    def aligned(self) -> bool:
        """Every row of A, B and the output starts on 16 bytes."""
        a = self.k if self.layout[0] == "r" else self.m
        b = self.n if self.layout[1] == "r" else self.k
        return math.gcd(a, b, self.n) * DTYPES[self.dtype].itemsize % 16 == 0

    @property
    def out_dtype(self) -> torch.dtype:
        if self.dtype == "i8" and not self.fusion:
            return torch.int32
        return torch.bfloat16 if self.dtype in ("i8", "fp8") else DTYPES[self.dtype]

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k * (self.count if self.op == "batched" else 1)

    @property
    def bytes(self) -> int:
        """The least traffic: each input that is used read once, and the output written once."""
        a, b, out = {
            "gemm": (1, 1, 1),
            "batched": (self.count,) * 3,
            "grouped_m": (1, sum(end > start for start, end in self.groups()), 1),
            "grouped_k": (1, 1, self.count),
        }[self.op]
        inputs = (a * self.m + b * self.n) * self.k * DTYPES[self.dtype].itemsize
        if bits := WEIGHT_BITS.get(self.fusion):  # with a 16-bit scale for each group
            inputs -= self.n * self.k * (16 - bits) // 8 - self.n * self.k * 2 // BLOCK
        columns = self.n // 2 if self.fusion == "swiglu" else self.n
        return inputs + out * self.m * columns * self.out_dtype.itemsize

    def groups(self) -> list[tuple[int, int]]:
        """Starts and ends. Sizes are uneven, as a router leaves them: exp(0.7 * normal)."""
        if not self.grouped:
            return []
        draw = random.Random(self.count)
        weights = list(accumulate(math.exp(0.7 * draw.gauss(0, 1)) for _ in range(self.count)))
        # PyTorch needs each group's K to span a multiple of 16 bytes.
        total, unit = (self.m, 1) if self.op == "grouped_m" else (self.k // 8, 8)
        return list(pairwise(unit * round(total * x / weights[-1]) for x in [0, *weights]))

    def inputs(self) -> Inputs:
        a_batch = (self.count,) if self.op == "batched" else ()
        b_batch = (self.count,) if self.op == "grouped_m" else a_batch
        a = self._matrix(a_batch, self.m, self.k, self.layout[0])
        if self.fusion == "int4":
            b = torch.randint(16, (self.n, self.k), dtype=torch.uint8, device=DEVICE).mT
            scales = 0.1 + 0.2 * torch.rand(self.k // BLOCK, self.n, dtype=a.dtype, device=DEVICE)
            return Inputs(a, b, None, {}, scales, "int4")
        if self.fusion in WEIGHT_BITS:  # the extremes give scales with which nothing is rounded
            b = torch.randint(-4, 4, (self.n, self.k), dtype=a.dtype, device=DEVICE).mT
            b[0] = 7 if self.fusion == "fp8" else -4
            return Inputs(a, b, None, {}, format=self.fusion)
        b = self._matrix(b_batch, self.k, self.n, self.layout[1])
        ends = [end for _, end in self.groups()]
        offsets = torch.tensor(ends, dtype=torch.int32, device=DEVICE) if ends else None
        if self.fusion in ("gelu", "swiglu"):  # as in a layer, where the result has a variance of 1
            a /= math.sqrt(self.k)
        return Inputs(a, b, offsets, {"out_dtype": self.out_dtype, **self._keywords(b_batch)})

    def _keywords(self, b_batch: tuple[int, ...]) -> dict[str, Any]:
        def scale(*shape: int) -> torch.Tensor:
            return 0.5 + torch.rand(shape, device=DEVICE)

        if self.fusion == "gelu":
            return {"bias": self._matrix((), 1, self.n, "r")[0], "activation": "gelu_tanh"}
        if self.fusion == "swiglu":
            return {"activation": "swiglu"}
        if self.fusion == "rows":
            return {"scale_a": scale(self.m, 1), "scale_b": scale(1, self.n)}
        if self.fusion == "blocks":  # in the layouts that Hopper's libraries share
            k, n = math.ceil(self.k / BLOCK), math.ceil(self.n / BLOCK)
            return {"scale_a": scale(k, self.m).mT, "scale_b": scale(*b_batch, n, k).mT}
        if self.dtype == "fp8":  # the peers always read two scales
            return {"scale_a": scale(1, 1), "scale_b": scale(1, 1)}
        precision = names.DTYPES[self.dtype].precision
        return {"precision": precision} if precision else {}

    def _matrix(self, batch: tuple[int, ...], rows: int, columns: int, order: str) -> torch.Tensor:
        shape = (*batch, rows, columns) if order == "r" else (*batch, columns, rows)
        if self.dtype == "i8":
            values = torch.randint(-128, 128, shape, dtype=torch.int8, device=DEVICE)
        elif self.dtype == "fp8":
            fnuz = "gfx942" in getattr(torch.cuda.get_device_properties(0), "gcnArchName", "")
            values = torch.randn(shape, dtype=torch.bfloat16, device=DEVICE)
            values = values.to(torch.float8_e4m3fnuz if fnuz else torch.float8_e4m3fn)
        else:
            values = torch.randn(shape, dtype=DTYPES[self.dtype], device=DEVICE)
        return values if order == "r" else values.mT
