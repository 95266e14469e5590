"""The suites: fixed problems from workloads.csv, and fresh ones drawn from a seed.

A suite is a list of kinds, which its fresh problems take in turn. Half of each kind have the sizes
of a real model, in the layout that it uses. The others have any sizes in a range, and any layout
that the peers take. To add a suite, add it to SUITES and give it rows in workloads.csv.
"""

import csv
import math
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from workloads import BLOCK, DTYPES, Workload

_LAYOUTS = ("rcr", "rrr", "crr", "ccr")
_VOCABULARIES = (30522, 32001, 50257, 50265, 51865)  # BERT, Llama and a pad, GPT-2, BART, Whisper
_SEQUENCES = (49, 50, 77, 128, 144, 196, 197, 257)  # of Swin's windows, CLIP, BERT and ViT


class Model(NamedTuple):
    hidden: int
    qkv: int
    intermediate: int  # of one expert, if it has experts
    experts: int
    top_k: int


def _rows(name: str) -> list[list[str]]:
    return list(csv.reader(Path(__file__).with_name(name).read_text().splitlines()))[1:]


MODELS = [Model(*map(int, sizes)) for _, *sizes in _rows("models.csv")]


class Draw(random.Random):
    def size(self, low: float, high: float, unit: int = 1) -> int:
        """Log-uniform, so that every doubling within the range is as likely."""
        size = math.exp(self.uniform(math.log(low), math.log(high)))
        return unit * min(max(round(size / unit), math.ceil(low / unit)), int(high / unit))

    def unit(self, dtype: str, fusion: str) -> int:
        """Rows start on 16 bytes, but not always on a cache line."""
        return (
            BLOCK
            if fusion in ("blocks", "int4")
            else self.choice((16 // DTYPES[dtype].itemsize, 64, 128))
        )

    def linear(self) -> tuple[int, int]:
        """N and K of a layer, under tensor parallelism."""
        model, ranks = self.choice(MODELS), self.choice((1, 1, 2, 4))
        layers = [(model.qkv // ranks, model.hidden)]
        if not model.experts:
            width = model.intermediate // ranks
            layers += [(2 * width, model.hidden), (model.hidden, width)]
        return self.choice(layers)


# Each kind returns the fields of a Workload that follow its suite.
def dense(
    rows: tuple[int, int], dtype: str, fusion: str, draw: Draw, real: bool, smallest: int = 512
) -> tuple:
    if real:
        return "gemm", dtype, "rcr", 1, draw.size(*rows), *draw.linear(), fusion
    layout = "rcr" if fusion or dtype in ("fp8", "i8") else draw.choice(_LAYOUTS)
    m = draw.size(*rows, 8 if layout[0] == "c" else 1)
    n, k = (draw.size(smallest, 16384, draw.unit(dtype, fusion)) for _ in "nk")
    return "gemm", dtype, layout, 1, m, n, k, fusion


def wide(dtype: str, draw: Draw, real: bool) -> tuple:
    """Every size is from 2,048 up."""
    while min((fields := dense((2048, 16384), dtype, "", draw, real, 2048))[4:7]) < 2048:
        pass
    return fields


def odd(draw: Draw, real: bool) -> tuple:
    if not real:
        return "gemm", "bf16", draw.choice(_LAYOUTS), 1, *(draw.size(256, 8192) for _ in "mnk")
    tokens, words = draw.size(256, 8192), draw.choice(_VOCABULARIES)
    width = draw.choice((768, 1024, 1280, 2048))
    layout, *sizes = draw.choice(  # a model's last layer, and its two gradients
        [
            ("rcr", tokens, words, width),
            ("rrr", tokens, width, words),
            ("crr", words, width, tokens),
        ]
    )
    return "gemm", "bf16", layout, 1, *sizes


def batched(dtype: str, draw: Draw, real: bool) -> tuple:
    if real:  # the two products of attention
        s, head = draw.choice(_SEQUENCES), draw.choice((32, 64, 80, 128))
        layout, m, n, k = draw.choice([("rcr", s, s, head), ("rrr", s, head, s)])
    else:
        unit = draw.choice((1, 1, 8))
        layout, m, n, k = draw.choice(_LAYOUTS), *(draw.size(4, 300, unit) for _ in "mnk")
    each = (m * k + k * n + m * n) * DTYPES[dtype].itemsize
    return "batched", dtype, layout, draw.size(10e6, 200e6) // each, m, n, k


def grouped(op: str, dtype: str, fusion: str, draw: Draw, real: bool) -> tuple:
    if real:  # one rank's experts, under expert parallelism
        model = draw.choice([model for model in MODELS if model.experts])
        count = max(8, model.experts // draw.choice((1, 2, 4, 8)))
        up, down = (2 * model.intermediate, model.hidden), (model.hidden, model.intermediate)
        n, k = up if fusion == "swiglu" else draw.choice((up, down))
        layout, rows = "rcr", model.top_k * draw.size(1, 16384)
    else:
        count = draw.size(4, 256)
        n, k = (draw.size(256, 8192, 2 * draw.unit(dtype, fusion)) for _ in "nk")
        layout, rows = "rcr" if fusion else draw.choice(("rcr", "rrr")), draw.size(8, 131072)
    if op == "grouped_k":  # the weights' gradient, over a training batch
        return op, dtype, "crr", count, n, k, draw.size(2048, 131072, 8)
    return op, dtype, layout, count, rows, n, k, fusion


_small, _mid = partial(dense, (1, 128)), partial(dense, (129, 1024))
_large = partial(dense, (1025, 16384), smallest=1024)
_any_m = partial(dense, (1, 16384))
_experts = partial(grouped, "grouped_m")

SUITES: dict[str, list[Callable[[Draw, bool], tuple]]] = {
    "small": [partial(_small, dtype, "") for dtype in ("bf16", "bf16", "f16", "fp8")],
    "mid": [partial(_mid, dtype, "") for dtype in ("bf16", "bf16", "f16", "fp8")],
    "large": [partial(_large, dtype, "") for dtype in ("bf16", "f16", "fp8", "f32")],
    "odd": [odd],
    "int8": [partial(_any_m, "i8", ""), partial(_any_m, "i8", "rows")],
    "blocks": [partial(_any_m, "fp8", "blocks"), partial(_experts, "fp8", "blocks")],
    "batched": [partial(batched, dtype) for dtype in ("bf16", "f16", "bf16", "f32")],
    "grouped": [*3 * [partial(_experts, "bf16", "")], partial(grouped, "grouped_k", "bf16", "")],
    "int4": [partial(_small, "bf16", "int4", smallest=1024)],
    "int4-large": [partial(dense, (129, 8192), "bf16", "int4", smallest=1024)],
    "fused": [
        *2 * [partial(dense, (129, 16384), "bf16", "gelu")],
        partial(_any_m, "fp8", "rows"),
        partial(_experts, "bf16", "swiglu"),
    ],
    "emulated": [partial(wide, "bf16x3")],
    "tf32": [partial(wide, "tf32")],
    "f64": [partial(wide, "f64")],
}


def _belongs(w: Workload) -> bool:
    """It is of its suite's kind, takes milliseconds at most, and can rotate past the L2."""
    if w.suite != "batched" and w.aligned == (w.suite == "odd"):
        return False
    if w.fusion in ("blocks", "int4") and (w.n % BLOCK or w.k % BLOCK):
        return False
    weights = w.count * w.n * w.k if w.op == "grouped_m" else 0  # the idle ones too
    limit = {"f32": 2e11, "f64": 2e11, "bf16x3": 4e11, "tf32": 1e12}.get(w.dtype, 2e12)
    return w.flops < limit and 1e6 < w.bytes < 2e9 and weights < 1e9


def fixed() -> list[Workload]:
    return [Workload(*row[:4], *map(int, row[4:8]), row[8]) for row in _rows("workloads.csv")]


def fresh(seed: int, count: int) -> list[Workload]:
    """`count` of each suite. No problem changes when `count` grows or a suite is added."""
    workloads = []
    for suite, kinds in SUITES.items():
        draw = Draw(f"{seed} {suite}")
        for i in range(count):
            kind = kinds[i // 2 % len(kinds)]
            while not _belongs(workload := Workload(suite, *kind(draw, i % 2 == 0))):
                pass
            workloads.append(workload)
    return workloads
