"""Times gemmsmith and PyTorch alike: in graphs, which hide the host, on rotating operands."""

import math
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import gemmsmith
from gemmsmith.calls.device import Device
from gemmsmith.cli import timing
from gemmsmith.cli.operands import Operands, Shape

_CALLS = 16  # in a graph, at least
_ROUNDS = 5


def compare(device: Device, shape: Shape) -> dict[str, Any]:
    if not torch.cuda.is_available():
        return {"not_compared": "this PyTorch has no GPU"}
    if shape.weights:
        return {"not_compared": "PyTorch has no such weights"}
    with torch.cuda.device(device.ordinal):
        try:
            return _compare(device, shape)
        except (RuntimeError, ValueError) as error:  # PyTorch lacks many types and sizes
            torch.cuda.synchronize()  # a fault of the GPU is raised again, and ends the worker
            return {"not_compared": str(error).partition("\n")[0]}
        finally:
            torch.cuda.empty_cache()


def _compare(device: Device, shape: Shape) -> dict[str, Any]:
    operands = Operands.random(shape, device)
    copies = [contenders(operands, device, "cuda") for _ in range(timing.copies(operands))]
    ours, theirs = (call().float() for call in copies[0])
    difference = float((ours - theirs).norm() / theirs.norm())
    calls = copies * math.ceil(_CALLS / len(copies))
    graphs = [_graph([each[side] for each in calls]) for side in (0, 1)]
    rounds = [[_microseconds(each) / len(calls) for each in graphs] for _ in range(_ROUNDS + 1)]
    times = [round(statistics.median(each), 2) for each in zip(*rounds[1:], strict=True)]
    return {"gemmsmith_us": times[0], "us": times[1], "relative_difference": f"{difference:.1e}"}


def contenders(
    operands: Operands, device: Device, place: str
) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """Our call and PyTorch's, on one new copy of the operands."""

    def matrix(array: Any) -> Any:
        """A shape file's plain GEMM is a batch of one, which PyTorch's 8-bit calls refuse."""
        is_single = operands.offsets is None and array.ndim == 3 and len(array) == 1
        return _tensor(array[0] if is_single else array, place)

    given = {key: x for key, x in operands.terms.items() if x is not None}
    a, b = matrix(operands.a), matrix(operands.b)
    scales: dict[str, Any] = {
        key: matrix(given.pop(key)) for key in ("scale_a", "scale_b") if key in given
    }
    dtype = getattr(torch, operands.out.dtype.name)
    ours = {"device": device, "out_dtype": dtype, **scales}
    if not given and operands.offsets is not None and not scales and dtype == a.dtype:
        ends = _tensor(operands.offsets, place)
        if hasattr(torch, "_grouped_mm"):
            grouped = partial(gemmsmith.grouped_gemm, a, b, ends, **ours)
            return grouped, partial(torch._grouped_mm, a, b, ends)
    elif not given and operands.offsets is None:
        plain = partial(gemmsmith.gemm, a, b, **ours)
        if scales and all(
            x.ndim == 2 and x.shape[1 - i] == 1 for i, x in enumerate(scales.values())
        ):
            return plain, partial(torch._scaled_mm, a, b, **scales, out_dtype=dtype)
        if not scales and dtype == torch.int32:
            return plain, partial(torch._int_mm, a, b)
        if not scales and dtype == a.dtype:
            return plain, partial(torch.matmul, a, b)
    raise ValueError("PyTorch has no one call for this problem")


def _tensor(array: Any, place: str) -> Any:
    """Copies an array, keeping its memory order. It goes as integers: PyTorch lacks ml_dtypes."""
    if not hasattr(torch, array.dtype.name):
        raise ValueError(f"PyTorch has no {array.dtype.name}")
    integers = torch.from_numpy(array.view(np.dtype(f"i{array.itemsize}")))
    return integers.to(place, copy=True).view(getattr(torch, array.dtype.name))


def _graph(calls: list[Callable[[], Any]]) -> Any:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        calls[0]()  # libraries set up a stream on its first use
    with torch.cuda.graph(graph, stream=stream):
        for call in calls:
            call()
    return graph


def _microseconds(graph: Any) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()  # keeps the GPU busy while the timed one is launched
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000
