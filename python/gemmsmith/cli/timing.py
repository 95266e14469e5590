"""Times the ways in which a GPU can run one problem."""

import contextlib
import math
import statistics
import time
from typing import NamedTuple

from gemmsmith.calls.device import Choice, Device
from gemmsmith.calls.prepared import Prepared
from gemmsmith.cli.operands import Operands

_COLD_BYTES = 2**28  # copies of the operands rotate until they are past any L2
_MAX_COPIES = 16
_ROUNDS = 5
_ROUND_SECONDS = 0.002


class Way(NamedTuple):
    """A kernel choice, with one prepared call for each copy of the operands."""

    choice: Choice
    calls: list[Prepared]


def copies(operands: Operands) -> int:
    return min(_MAX_COPIES, math.ceil(_COLD_BYTES / operands.nbytes))


def ways(operands: Operands, device: Device, kernels: int, widths: bool = False) -> list[Way]:
    """The candidates to time, the model's choice first, also with half and twice the splits."""
    default = [operands.prepare(device) for _ in range(copies(operands))]
    choices = default[0].device.built_choices(default[0].call, kernels)
    found = [Way(choices[0], default)] if choices[0].stream_k else []
    for choice in choices:
        width, splits = choice.width, choice.split_k
        tried = [(width, splits)]
        tried += [(width, splits // 2), (width, splits * 2)] if splits > 1 else []
        tried += [(width - 16, splits), (width + 16, splits), (width // 2, splits)] * widths
        for each_width, each_splits in dict.fromkeys(tried):
            with contextlib.suppress(ValueError):  # the kernel has no such width or split
                calls = [call.on(f"{choice.kernel}:{each_width}", each_splits) for call in default]
                found.append(Way(calls[0].choices()[0], calls))
    return found


def microseconds(found: list[Way]) -> list[float]:
    """Rounds interleave the ways, since a GPU slows as it heats. The first one warms up."""
    native = found[0].calls[0].device.native
    size = max(way.choice.workspace_bytes for way in found)
    workspace = native.allocate(size) if size else 0  # shared: there may be hundreds of calls

    def seconds(way: Way) -> float:
        calls = [each.call for each in way.calls]
        launches = math.ceil(_ROUND_SECONDS * 1e6 / way.choice.modelled_microseconds / len(calls))
        start = time.perf_counter()
        for call in calls * launches:
            native.run(call, workspace, size, 0)
        native.synchronize()
        return (time.perf_counter() - start) / len(calls) / launches

    try:
        rounds = [[seconds(way) for way in found] for _ in range(_ROUNDS + 1)]
    finally:
        if workspace:
            native.free(workspace)
    return [round(statistics.median(each) * 1e6, 2) for each in zip(*rounds[1:], strict=True)]


def seconds_per_launch(call: Prepared, launches: int) -> float:
    start = time.perf_counter()
    for _ in range(launches):
        call.launch()
    call.device.native.synchronize()
    return (time.perf_counter() - start) / max(launches, 1)
