"""Verifies and times contenders on one workload: cold caches, graph replay, interleaved."""

import math
import statistics
from collections.abc import Callable

import torch

from workloads import Inputs, Workload

Contender = Callable[[Inputs], torch.Tensor]
_CACHE_MULTIPLE = 3  # the input sets together are this many times the L2
_GRAPH_MICROSECONDS = 600  # at least, so that the graph's own launch does not count


def input_sets(workload: Workload) -> list[Inputs]:
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    return [
        workload.inputs()
        for _ in range(min(64, math.ceil(_CACHE_MULTIPLE * cache / workload.bytes)))
    ]


def swiglu(x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def exact(inputs: Inputs) -> torch.Tensor:
    activations = {None: lambda x: x, "gelu": torch.nn.functional.gelu, "swiglu": swiglu}
    keywords = inputs.keywords
    return activations[keywords.get("activation")](_product(inputs) + keywords.get("bias", 0))


def _scaled(operand: torch.Tensor, scale: torch.Tensor | None) -> torch.Tensor:
    if scale is None:
        return operand
    for axis in (0, 1):
        if scale.shape[axis] not in (1, operand.shape[axis]):
            scale = scale.repeat_interleave(128, axis).narrow(axis, 0, operand.shape[axis])
    return operand.double() * scale


def _product(inputs: Inputs) -> torch.Tensor:
    a = _scaled(inputs.a, inputs.keywords.get("scale_a"))
    b = _scaled(inputs.b, inputs.keywords.get("scale_b"))
    groups = list(zip([0, *inputs.ends], inputs.ends, strict=False))
    if not groups:
        return a.double() @ b.double()
    if b.ndim == 3:
        return torch.cat([a[i:j].double() @ b[g].double() for g, (i, j) in enumerate(groups)])
    return torch.stack([a[:, i:j].double() @ b[i:j].double() for i, j in groups])


def verify(result: torch.Tensor, expected: torch.Tensor) -> None:
    """Raises if any element is further off than its rounding and the sum's noise explain."""
    difference = (result.double() - expected).abs()
    bound = 0
    if result.is_floating_point():
        noise = 1e-4 if result.dtype == torch.float32 else 4e-3
        bound = (
            torch.finfo(result.dtype).eps * expected.abs() + noise * expected.square().mean().sqrt()
        )
    if not (difference <= bound).all():
        raise ArithmeticError(f"{int((~(difference <= bound)).sum())} wrong elements")


def relative_error(result: torch.Tensor, expected: torch.Tensor) -> float:
    """The peers' check: cuBLAS may round partial sums, which `verify` would not pass."""
    error = float((result.double() - expected).norm() / expected.norm())
    if not error < 1e-2:
        raise ArithmeticError(f"a relative error of {error:.2g}")
    return error


def microseconds(
    workload: Workload, sets: list[Inputs], contenders: list[Contender], rounds: int = 7
) -> list[float]:
    """The median time of one call of each, with all the launches that it makes."""
    rough = 3 + max(workload.bytes / 3e6, workload.flops / 8e8)
    calls = len(sets) * math.ceil(_GRAPH_MICROSECONDS / rough / len(sets))
    stream, pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        graphs = []
        for contender in contenders:
            contender(sets[0])  # libraries set up a stream on its first use
            graphs.append(torch.cuda.CUDAGraph())
            graphs[-1].capture_begin(pool)
            outputs = {}  # held, so that outputs rotate through memory as the inputs do
            for call in range(calls):
                outputs[call % len(sets)] = contender(sets[call % len(sets)])
            graphs[-1].capture_end()
        spans: list[list[tuple[torch.cuda.Event, torch.cuda.Event]]] = [[] for _ in graphs]
        for turn in range(rounds + 1):
            for index in range(len(graphs)):
                index = (index + turn) % len(graphs)  # none always follows the same one
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                start.record()
                graphs[index].replay()
                end.record()
                spans[index].append((start, end))
    torch.cuda.synchronize()
    return [
        statistics.median(a.elapsed_time(b) for a, b in each[1:]) * 1000 / calls for each in spans
    ]
