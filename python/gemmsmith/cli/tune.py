"""The tune command: times the likeliest kernels of each problem, and records the fastest."""

import json
import sys
from argparse import Namespace
from pathlib import Path

import filelock
import msgspec
from tabulate import tabulate

from gemmsmith.calls.device import Device
from gemmsmith.cli import devices, shape_files, timing
from gemmsmith.cli.operands import Operands, Shape
from gemmsmith_codegen.config import hardware, names, tuned

_CANDIDATES = 12


def run_tune(arguments: Namespace) -> None:
    keys = ("dtype", "layout", "scales", "weights", "activation")
    defaults = {key: getattr(arguments, key) or [] for key in keys}
    rows = [row for path in arguments.shapes for row in shape_files.read(path, **defaults)]
    path = arguments.out or tuned.default_path()
    known = tuned.load_if_present(path)
    device = Device(devices.required(arguments), arguments.library)
    architecture = hardware.architecture(device.architecture)
    problems: dict[tuned.Problem, Shape] = {}
    for where, shape in rows:
        if not hardware.instructions_for(architecture, names.DTYPES[shape.dtype], shape.scaling):
            print(f"gemmsmith: {where} is left out: {device} lacks its type", file=sys.stderr)
        elif not shape.is_empty:
            problems.setdefault(_problem(shape, device), shape)
    for number, (problem, shape) in enumerate(problems.items(), 1):
        if problem not in known or arguments.again:
            print(f"[{number}/{len(problems)}] {shape.m}x{shape.n}x{shape.k}", file=sys.stderr)
            known[problem] = _measure(shape, problem, device)
            _record(path, problem, known[problem])
    entries = [msgspec.to_builtins(known[problem]) for problem in problems]
    if arguments.json:
        print(json.dumps({"table": str(path), "entries": entries}, indent=1))
    else:
        print(tabulate(entries, headers="keys", missingval="(the default)"))
        print(f"The table is {path}.")


def _problem(shape: Shape, device: Device) -> tuned.Problem:
    problem = {
        "architecture": device.architecture,
        "compute_units": device.native.compute_units(),
        "grouping": "ragged_m" if shape.ragged_m else "ragged_k" if shape.ragged_k else "batch",
        "count": shape.ragged_m or shape.ragged_k or shape.batch or 1,
        **{key: getattr(shape, key) for key in ("m", "n", "k", "dtype", "layout", "weights")},
        "out_dtype": shape.output,
        "scales": shape.scaling,
        "activation": "swiglu" if shape.activation == "swiglu" else None,
    }
    return tuned.normalised(msgspec.convert(problem, tuned.Problem))


def _measure(shape: Shape, problem: tuned.Problem, device: Device) -> tuned.Entry:
    ways = timing.ways(Operands.random(shape, device), device, _CANDIDATES)
    times = timing.microseconds(ways)
    best = ways[times.index(min(times))].choice
    fields = msgspec.structs.asdict(problem)
    fields["microseconds"] = min(times)
    is_exact = names.DTYPES[shape.dtype].precision and f"_{shape.dtype}_" not in best.kernel
    if best.stream_k or is_exact:  # an entry cannot name these, so the model chooses
        return tuned.Entry(**fields, kernel=None, split_k=1)
    return tuned.Entry(**fields, kernel=best.kernel, width=best.width, split_k=best.split_k)


def _record(path: Path, problem: tuned.Problem, entry: tuned.Entry) -> None:
    """Saves one entry at once, merged with whatever another run has added meanwhile."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_name(f".{path.name}.lock")):
        tuned.save(path, tuned.load_if_present(path) | {problem: entry})
