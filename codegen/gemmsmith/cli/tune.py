"""The tune command: times the likeliest kernels of each problem, and records the fastest."""

import json
import math
import statistics
import sys
from argparse import Namespace
from pathlib import Path

import filelock
import msgspec
from tabulate import tabulate

from gemmsmith.calls.device import Choice, Device
from gemmsmith.cli import shapes
from gemmsmith.cli.operands import Operands, Shape, seconds_per_launch
from gemmsmith.generator import names, tuned

_CANDIDATES = 12
_COLD_BYTES = 2**28  # copies of the operands rotate until they are past any L2
_MAX_COPIES = 16
_ROUNDS = 5
_ROUND_SECONDS = 0.002


def run_tune(arguments: Namespace) -> None:
    wanted = list(dict.fromkeys(shapes.read(arguments.shapes).values()))
    path = arguments.out or tuned.default_path()
    known = tuned.load_if_present(path)
    device = Device(0, arguments.library)
    entries = []
    for number, shape in enumerate(wanted, 1):
        if 0 in (shape.m, shape.n, shape.k, shape.batch, shape.ragged_m, shape.ragged_k):
            continue
        problem = _problem(shape, device)
        if problem not in known or arguments.again:
            print(f"[{number}/{len(wanted)}] {shape.m}x{shape.n}x{shape.k}", file=sys.stderr)
            known[problem] = _measure(shape, problem, device)
            _record(path, problem, known[problem])
        entries.append(msgspec.to_builtins(known[problem]))
    if arguments.json:
        print(json.dumps({"table": str(path), "entries": entries}, indent=1))
    else:
        print(tabulate(entries, headers="keys", missingval="(the default)"))
        print(f"The table is {path}.")


def _problem(shape: Shape, device: Device) -> tuned.Problem:
    dtype, layout, m, n = names.parse_dtype(shape.dtype), shape.layout, shape.m, shape.n
    if layout[2] == "c" and not shape.ragged_m and min(m, n) > 1:
        (dtype, layout), m, n = names.row_major_output(dtype, layout), n, m
    return tuned.Problem(
        architecture=device.architecture,
        compute_units=device.native.compute_units(),
        grouping="ragged_m" if shape.ragged_m else "ragged_k" if shape.ragged_k else "batch",
        count=shape.ragged_m or shape.ragged_k or shape.batch or 1,
        m=m,
        n=n,
        k=shape.k,
        dtype=dtype.name,
        out_dtype=names.spelled(
            "output type", shape.out_dtype or dtype.default_output, names.OUTPUTS
        ),
        layout=layout,
    )


def _ways(choices: list[Choice]) -> list[tuple[str, int, int]]:
    """Each kernel and width with the model's number of splits, and with half and twice as many."""
    ways = []
    for choice in choices:
        if not choice.last_wave_kernel:
            others = (choice.split_k // 2, choice.split_k * 2) if choice.split_k > 1 else ()
            ways += [(choice.kernel, choice.width, splits) for splits in (choice.split_k, *others)]
    return ways


def _measure(shape: Shape, problem: tuned.Problem, device: Device) -> tuned.Entry:
    operands = Operands.of(shape, device.architecture)
    operands.fill()
    copies = min(_MAX_COPIES, math.ceil(_COLD_BYTES / operands.nbytes))
    default = [operands.prepare(device) for _ in range(copies)]
    choices = default[0].choices()[:_CANDIDATES]
    device.build(name for choice in choices for name in choice.launched)
    ways: list[tuple[str | None, int | None, int]] = [*_ways(choices)]
    calls = [
        [call.on(f"{kernel}:{width}", splits) for call in default] for kernel, width, splits in ways
    ]
    if choices[0].last_wave_kernel:
        ways.append((None, None, 1))
        calls.append(default)

    launches = max(copies, math.ceil(_ROUND_SECONDS * 1e6 / choices[0].modelled_microseconds))
    # Rounds interleave the candidates, since a GPU slows as it heats. The first one warms up.
    rounds = [[seconds_per_launch(each, launches) for each in calls] for _ in range(_ROUNDS + 1)]
    seconds = [statistics.median(times) for times in zip(*rounds[1:], strict=True)]
    kernel, width, split_k = ways[seconds.index(min(seconds))]
    fields = msgspec.structs.asdict(problem)
    took = round(min(seconds) * 1e6, 2)
    return tuned.Entry(**fields, kernel=kernel, width=width, split_k=split_k, microseconds=took)


def _record(path: Path, problem: tuned.Problem, entry: tuned.Entry) -> None:
    """After every problem, and beside whatever another run has added meanwhile."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        tuned.save(path, tuned.load_if_present(path) | {problem: entry})
