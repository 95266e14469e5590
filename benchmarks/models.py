"""Patched models beside stock PyTorch, in bf16: python benchmarks/models.py [--json FILE].

It needs transformers. The weights are random, and both sides share them. A speed above 1 is a win.
"""

import argparse
import copy
import json
import multiprocessing
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import torch
import transformers
from tabulate import tabulate

import gemmsmith
import models_serving

DEVICE = "cuda"
ROUNDS = 8
TRAINING = (8, 512)  # sequences, and the tokens of each
DECODING = (32, 16, 24)  # prompts, the tokens of each, and new tokens
LLAMA_1B = {
    "vocab_size": 128256,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": True,
}
MODELS = {
    "llama": lambda: transformers.LlamaForCausalLM(transformers.LlamaConfig(**LLAMA_1B)),
    "bert": lambda: transformers.BertForMaskedLM(transformers.BertConfig()),
    "gpt2": lambda: transformers.GPT2LMHeadModel(transformers.GPT2Config()),
}
Step = Callable[[], torch.Tensor]


def twin(model: Any) -> Any:
    return copy.deepcopy(model, {id(x): x for x in model.parameters()})


def compiled(model: Any) -> Any:
    """Block by block, as large trainers do, so that one compilation serves every layer."""
    for block in next(x for x in model.modules() if isinstance(x, torch.nn.ModuleList)):
        block.compile()
    return model


def training(model: Any, tokens: torch.Tensor) -> Step:
    def step() -> torch.Tensor:
        torch.manual_seed(0)  # for dropout
        model.train()(tokens, labels=tokens, use_cache=False).loss.backward()
        gradient = model.get_input_embeddings().weight.grad
        model.zero_grad()
        return gradient

    return step


def decoding(model: Any, tokens: torch.Tensor) -> Step:
    """The tokens are given, so that both sides compute the same."""

    @torch.no_grad()
    def step() -> torch.Tensor:
        cache = None
        for new in tokens.split([DECODING[1], *[1] * DECODING[2]], 1):
            output = model.eval()(new, past_key_values=cache, use_cache=True, logits_to_keep=1)
            cache = output.past_key_values
        return output.logits

    return step


def contests(name: str) -> Iterator[tuple[str, Step, Step]]:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)
    with torch.device(DEVICE):
        stock = MODELS[name]()
        tokens = torch.randint(stock.config.vocab_size, TRAINING)
        prompts = torch.randint(stock.config.vocab_size, (DECODING[0], sum(DECODING[1:])))
    torch.set_default_dtype(torch.float32)
    pair = stock, gemmsmith.patch(twin(stock))
    yield "training", *(training(each, tokens) for each in pair)
    yield "training, compiled", *(training(compiled(twin(each)), tokens) for each in pair)
    if name == "llama":
        yield "decoding", *(decoding(each, prompts) for each in pair)


def cost(step: Step) -> tuple[float, float]:
    """Milliseconds, and the peak of allocated memory in MiB."""
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1000, torch.cuda.max_memory_allocated() / 2**20


def difference(stock: Step, ours: Step) -> float:
    expected, result = stock().float(), ours().float()
    return float((result - expected).norm() / expected.norm())


def race(name: str, ready: Any, turn: Any) -> list[dict[str, Any]]:
    """Each model warms up in a process of its own. Then they are timed one at a time."""
    try:
        warm = [(task, difference(*steps), steps) for task, *steps in contests(name)]
    finally:
        ready.wait()
    rows = []
    with turn:
        for task, error, steps in warm:
            # Each side goes first in half of the rounds, since a GPU slows as it heats.
            orders = [steps[:: (-1) ** i] for i in range(ROUNDS + 1)]
            costs = [{step: cost(step) for step in order} for order in orders][1:]
            times = [statistics.median(each[step][0] for each in costs) for step in steps]
            row = {"model": name, "task": task, "stock_ms": times[0], "ms": times[1]}
            row |= {"speed": times[0] / times[1], "relative_difference": error}
            rows.append(row | {"stock_mib": costs[-1][steps[0]][1], "mib": costs[-1][steps[1]][1]})
    return rows


def main() -> None:
    serving = {"pauses": models_serving.pauses, "invariance": models_serving.invariance}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*serving, *MODELS], help="default: all")
    parser.add_argument("--json", type=Path, help="write the results to this file too")
    arguments = parser.parse_args()
    chosen = arguments.only or [*serving, *MODELS]
    results: dict[str, Any] = {"gpu": torch.cuda.get_device_name(), "pytorch": torch.__version__}

    def report(name: str, rows: list[dict[str, Any]]) -> None:
        results[name] = rows
        print(tabulate(rows, "keys", floatfmt=".5g"), end="\n\n", flush=True)
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))

    spawn = multiprocessing.get_context("spawn")
    for name in (each for each in serving if each in chosen):
        with ProcessPoolExecutor(1, spawn) as pool:
            report(name, pool.submit(serving[name]).result())
    if names := [each for each in MODELS if each in chosen]:
        with spawn.Manager() as manager, ProcessPoolExecutor(len(names), spawn) as pool:
            ready, turn = manager.Barrier(len(names)), manager.Lock()
            futures = {name: pool.submit(race, name, ready, turn) for name in names}
            for name, future in futures.items():
                report(name, future.result())


if __name__ == "__main__":
    main()
