"""Times a whole expert layer beside vLLM's fused MoE: python benchmarks/layers.py SEED."""

import argparse
import statistics
from collections import defaultdict
from functools import partial
from types import SimpleNamespace

import torch
from tabulate import tabulate
from vllm.model_executor.layers.fused_moe.config import fp8_w8a8_moe_quant_config

import gemmsmith
import measure
from peers.vllm import fused_moe
from suites import MODELS, Draw, Model
from workloads import BLOCK, DEVICE

TOKENS = ((1, 256), (2048, 8192))  # decoding, and prefill
ROUTINGS = 8  # each reads other experts, so few tokens find no weights in the L2
MAX_WEIGHTS = 2e9


def normal(*shape: int, scale: float = 1) -> torch.Tensor:
    return torch.empty(shape, dtype=torch.bfloat16, device=DEVICE).normal_(std=scale)


def block_scales(experts: int, n: int, k: int) -> torch.Tensor:
    return (0.5 + torch.rand(experts, n // BLOCK, k // BLOCK, device=DEVICE)) * k**-0.5


def race(model: Model, tokens: int, fp8: bool) -> list[float]:
    """Our microseconds, and vLLM's with the tiles that it ships for the layer."""
    hidden, _, inner, experts, top_k = model
    shapes = {"up": (experts, 2 * inner, hidden), "down": (experts, hidden, inner)}
    if fp8:
        up, down = (normal(*each).to(torch.float8_e4m3fn) for each in shapes.values())
        ours = {f"scale_{name}": block_scales(*each) for name, each in shapes.items()}
        config = fp8_w8a8_moe_quant_config(*ours.values(), block_shape=[BLOCK, BLOCK])
    else:
        up, down = (normal(*each, scale=each[2] ** -0.5) for each in shapes.values())
        ours, config = {}, None
    fused_experts = partial(fused_moe.fused_experts, quant_config=config)
    sets = []
    for _ in range(ROUTINGS):
        weights, ids = normal(tokens, experts).float().softmax(-1).topk(top_k)
        sets.append(SimpleNamespace(x=normal(tokens, hidden), ids=ids.int(), weights=weights))
    ways = [
        measure.Way("ours", lambda s: gemmsmith.moe(s.x, up, down, s.ids, s.weights, **ours)),
        measure.Way("vLLM", lambda s: fused_experts(s.x, up, down, s.weights, s.ids)),
    ]
    mine, theirs = (way.call(sets[0]).double() for way in ways)
    tolerance = 0.05 if fp8 else 0.02  # the two may round an activation to different fp8 values
    torch.testing.assert_close(mine, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())
    rows, each = tokens * top_k, 3 * inner * hidden
    work = SimpleNamespace(flops=2 * rows * each, bytes=up.itemsize * min(rows, experts) * each)
    return measure.microseconds(work, sets, ways, rounds=7)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("--count", type=int, default=6, help="layers for each range of tokens")
    parser.add_argument("--fp8", action="store_true", help="with scales for blocks; else bf16")
    arguments = parser.parse_args()
    draw = Draw(arguments.seed)
    models = [x for x in MODELS if 0 < 3 * x.experts * x.hidden * x.intermediate < MAX_WEIGHTS]
    models = [
        x for x in models if not arguments.fp8 or x.hidden % BLOCK == x.intermediate % BLOCK == 0
    ]
    table, ratios = [], defaultdict(list)
    for span in TOKENS:
        for _ in range(arguments.count):
            model, tokens = draw.choice(models), draw.size(*span)
            ours, theirs = race(model, tokens, arguments.fp8)
            ratios[span].append(theirs / ours)
            layer = f"{model.top_k} of {model.experts}, {model.hidden} x {model.intermediate}"
            table.append((layer, tokens, ours, theirs, theirs / ours))
    print(tabulate(table, ("Experts", "Tokens", "Ours", "vLLM", "Ratio"), "github", ".2f"))
    for (low, high), each in ratios.items():
        print(f"{low} to {high} tokens: {statistics.geometric_mean(each):.2f}")


if __name__ == "__main__":
    main()
