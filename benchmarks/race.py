"""What a worker process does: compiles the peers' kernels, and races them against ours."""

import contextlib
import functools
from pathlib import Path
from typing import Any

import torch

import checks
import measure
import ours
import peers
import worker
from measure import Way
from workloads import Inputs, Workload

_FINALISTS = 2  # of each peer, since the search's short timings can misplace close ways


def reason(error: Exception) -> str:
    text = str(error).strip().partition("\n")[0][:200]
    return text if isinstance(error, peers.UnfitError) else f"{type(error).__name__}: {text}"


def versions(names: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The version of each peer that is here, and why the others are not."""
    found, absent = {}, {}
    for name in names:
        try:
            found[name] = peers.load(name).version()
        except Exception as error:
            absent[name] = reason(error)
    return found, absent


def compile_peer(workload: Workload, name: str) -> None:
    """Fills the peer's cache on disk. A failure is left for the race to report."""
    inputs = functools.cache(workload.inputs)
    with contextlib.suppress(Exception):
        for way in peers.load(name).ways(workload):
            with contextlib.suppress(Exception):
                way.call(way.prepare(inputs()))
    inputs.cache_clear()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()


def _right_ways(
    workload: Workload, name: str, x: Inputs, expected: torch.Tensor
) -> tuple[dict[Way, float], dict[str, str]]:
    """The peer's ways that give the right result, with their errors, and why others are out."""
    right, out = {}, {}
    try:
        ways = list(peers.load(name).ways(workload))
    except Exception as error:
        return {}, {name: reason(error)}
    for way in ways:
        try:
            right[way] = way.error(x, functools.partial(checks.relative_error, expected=expected))
        except Exception as error:
            torch.cuda.synchronize()  # raises again if the GPU faulted
            out[f"{name} ({way.name})"] = reason(error)
    return right, out


def race(workload: Workload, library: Path | None, names: list[str]) -> dict[str, Any]:
    """The time, way and error of each contender, and why any peer or way was left out."""
    worker.blame("ours")
    torch.cuda.empty_cache()
    sets = measure.input_sets(workload)
    expected = checks.exact(workload, sets[0])
    own = ours.way(library)
    check = functools.partial(checks.every_element, expected=expected, dtype=workload.dtype)
    errors = {own: own.error(sets[0], check)}
    finalists, left_out = {own: "ours"}, {}
    for name in names:
        worker.blame(name)
        right, out = _right_ways(workload, name, sets[0], expected)
        errors |= right
        left_out |= out
        ways = list(right)
        if len(ways) > _FINALISTS:
            times = measure.microseconds(workload, sets, ways, rounds=3, span=300)
            ways = sorted(ways, key=dict(zip(ways, times, strict=True)).get)
        finalists |= dict.fromkeys(ways[:_FINALISTS], name)
    worker.blame("the final")
    times = measure.microseconds(workload, sets, list(finalists), rounds=15)
    contenders: dict[str, dict[str, Any]] = {}
    for us, way in sorted(zip(times, finalists, strict=True), key=lambda pair: pair[0]):
        contenders.setdefault(finalists[way], {"us": us, "way": way.name, "error": errors[way]})
    return {"contenders": contenders, "left out": left_out}
