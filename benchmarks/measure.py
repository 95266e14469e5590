"""Checks and times ways to run one workload: cold caches, graph replay, interleaved."""

import functools
import math
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from workloads import DEVICE, Inputs, Workload

_CACHE_MULTIPLE = 3  # the input sets together are this many times the L2


def _same(x: Any) -> Any:
    return x


@dataclass(frozen=True)
class Way:
    """One way to run a workload. Only `call` is timed."""

    name: str
    call: Callable[[Any], torch.Tensor]
    prepare: Callable[[Inputs], Any] = _same  # into the layouts that its library asks for
    finish: Callable[[torch.Tensor], torch.Tensor] = _same  # back into ours, for the check

    def error(self, x: Inputs, check: Callable[[torch.Tensor], float]) -> float:
        result = self.call(self.prepare(x))
        error = check(self.finish(result))
        result.zero_()  # or the next way could be handed this memory, and pass without writing
        return error


def input_sets(workload: Workload) -> list[Inputs]:
    torch.manual_seed(0)
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    return [workload.inputs() for _ in range(math.ceil(_CACHE_MULTIPLE * cache / workload.bytes))]


def microseconds(
    workload: Workload, sets: list[Inputs], ways: list[Way], rounds: int, span: int = 1000
) -> list[float]:
    """The median time of one call of each way, with all the launches that it makes.

    A small kernel precedes each call, as in a model, so that calls cannot overlap one another by
    dependent launch. A graph of those kernels alone is timed too, and taken off. Each graph lasts
    about `span` microseconds or more.
    """
    rough = 4 + max(workload.bytes / 3e6, workload.flops / 8e8)
    calls = len(sets) * math.ceil(span / rough / len(sets))
    ways = [*ways, Way("nothing", _same)]
    arguments = [[way.prepare(x) for x in sets] for way in ways]  # held while the graphs live
    spacer, pool = torch.zeros(256, device=DEVICE), torch.cuda.graph_pool_handle()
    torch.cuda.synchronize()
    with torch.cuda.stream(_stream()):
        graphs = [
            _capture(way, own, calls, spacer, pool)
            for way, own in zip(ways, arguments, strict=True)
        ]
        events: dict[Any, list] = {graph: [] for graph in graphs}
        order = random.Random(0)  # a graph's clock speed depends on the one before
        for _ in range(rounds + 1):
            for graph in order.sample(graphs, len(graphs)):
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                start.record()
                graph.replay()
                end.record()
                events[graph].append((start, end))
    torch.cuda.synchronize()
    *times, spacers = (
        statistics.median(start.elapsed_time(end) for start, end in each[1:])
        for each in events.values()
    )
    return [(time - spacers) * 1000 / calls for time in times]


@functools.cache
def _stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def _capture(
    way: Way, arguments: list[Any], calls: int, spacer: torch.Tensor, pool: Any
) -> torch.cuda.CUDAGraph:
    way.call(arguments[0])  # libraries set up a stream on its first use
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool)
    outputs = {}  # held, so that outputs rotate through memory as the inputs do
    for call in range(calls):
        spacer.add_(1)
        outputs[call % len(arguments)] = way.call(arguments[call % len(arguments)])
    graph.capture_end()
    return graph
