"""gemmsmith as a contender."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

import gemmsmith
from gemmsmith.calls.device import Choice
from gemmsmith.calls.options import Options
from gemmsmith.calls.prepared import Prepared
from measure import Way
from workloads import Inputs, Workload


@functools.cache
def device(library: Path | None) -> gemmsmith.Device:
    return gemmsmith.Device(0, library)


def _arranged(library: Path | None, x: Inputs) -> Inputs:
    if x.format is None:
        return x
    scales = None if x.scales is None else x.scales.mT
    weight = gemmsmith.prepare(x.b.mT, x.format, scales, device=device(library))
    return replace(x, b=weight.T, scales=None, format=None)


def way(library: Path | None, **options: Any) -> Way:
    options["device"] = device(library)

    def call(x: Inputs) -> torch.Tensor:
        if x.offsets is not None:
            return gemmsmith.grouped_gemm(x.a, x.b, x.offsets, **x.keywords, **options)
        return gemmsmith.gemm(x.a, x.b, **x.keywords, **options)

    return Way("ours", call, functools.partial(_arranged, library))


def prepared(library: Path | None, x: Inputs) -> Prepared:
    x = _arranged(library, x)
    return Prepared(x.a, x.b, None, x.offsets, Options(device=device(library), **x.keywords))


def _default(call: Prepared) -> list[Choice]:
    return call.choices()[:1]


def build(
    library: Path | None,
    workloads: Iterable[Workload],
    choose: Callable[[Prepared], list[Choice]] = _default,
) -> None:
    """Builds the kernels of all the workloads at once, which is parallel."""
    kernels = defaultdict(set)
    for workload in workloads:
        with contextlib.suppress(Exception):  # its own row will report it
            call = prepared(library, workload.inputs())
            kernels[call.device].update(name for each in choose(call) for name in each.launched)
        torch.cuda.empty_cache()
    for each, names in kernels.items():
        each.build(names)
