"""The commands that work on one problem: explain and profile."""

import json
from argparse import Namespace
from dataclasses import fields
from typing import Any

import numpy as np
from tabulate import tabulate

from gemmsmith.calls.device import Choice, Device
from gemmsmith.calls.prepared import Prepared
from gemmsmith.cli import devices, timing
from gemmsmith.cli.operands import ACTIVATIONS, SCALES, Operands, Shape
from gemmsmith_codegen.config import hardware, names
from gemmsmith_codegen.config.types import TYPES


def run_explain(arguments: Namespace) -> None:
    shape = _shape(arguments)
    device = Device(devices.preferred(arguments), arguments.library)
    choices = _prepare(Operands.described(shape, device.architecture), arguments, device).choices()
    rows = [
        _describe(each, shape) | {"modelled_us": each.modelled_microseconds} for each in choices
    ]
    source = hardware.costs(hardware.architecture(device.architecture).model.costs).source
    title = (
        f"{device.architecture}: the first kernel is chosen. "
        f"Times are the cost model's estimates; its constants are {source}."
    )
    _report(arguments, device, title, rows, cost_model=source)


def run_profile(arguments: Namespace) -> int:
    shape = _shape(arguments)
    device = Device(devices.preferred(arguments), arguments.library)
    problem = Operands.random(shape, device)
    named = _prepare(problem, arguments, device, arguments.kernel)
    choices = named.device.built_choices(named.call, None if arguments.all else 1)
    exact = None if arguments.no_verify else problem.expected(device)

    rows = []
    for choice in choices:
        problem.out[...] = -1 if problem.out.dtype == np.int32 else np.nan
        kernel = choice.request if arguments.k else None
        prepared = _prepare(problem, arguments, device)
        prepared = prepared.on(kernel, choice.split_k) if kernel else prepared
        prepared.run()
        row = _describe(choice, shape) | {"result": "not checked"}
        if exact is not None:
            wrong = problem.wrong_elements(exact)
            row["result"] = f"{wrong} WRONG" if wrong else "verified"
        rows.append(row if device.simulated else row | _time(prepared, shape, problem, arguments))
    rows.sort(key=lambda row: row.get("us", 0))
    note = "it checks results, and shows no speed" if device.simulated else "warm caches"
    _report(arguments, device, f"Ran on {device} ({note}).", rows)
    return any("WRONG" in str(row["result"]) for row in rows)


def _shape(arguments: Namespace) -> Shape:
    given: dict[str, Any] = {
        each.name: getattr(arguments, each.name, each.default) for each in fields(Shape)
    }
    for key, known in (("scales", SCALES), ("activation", ACTIVATIONS)):
        given[key] = given[key] and names.spelled(key, str(given[key]), known)
    given["weights"] = given["weights"] and names.parse_weights(given["weights"])
    return Shape(**given)


def _prepare(
    problem: Operands, arguments: Namespace, device: Device, kernel: str | None = None
) -> Prepared:
    return problem.prepare(
        device, split_k=arguments.split_k, atomic=arguments.atomic, kernel=kernel
    )


def _describe(choice: Choice, shape: Shape) -> dict[str, Any]:
    m, n, k = choice.tile
    return {
        "kernel": choice.kernel,
        "tile": [m, n, k * TYPES[names.parse_dtype(shape.dtype).a].values],
        "width": choice.width,
        "split_k": choice.split_k,
        "stream_k": choice.stream_k,
        "launches": len(choice.launched),
        "packs": "a" * choice.packs_a + "b" * choice.packs_b,
        "workspace": choice.workspace_bytes,
    }


def _time(
    prepared: Prepared, shape: Shape, problem: Operands, arguments: Namespace
) -> dict[str, float]:
    timing.seconds_per_launch(prepared, arguments.warm_up)
    seconds = timing.seconds_per_launch(prepared, max(arguments.repeat, 1))
    return {
        "us": seconds * 1e6,
        "tflop_per_s": shape.flops / seconds / 1e12,
        "gb_per_s": problem.nbytes / seconds / 1e9,
    }


def _report(
    arguments: Namespace, device: Device, title: str, rows: list[dict[str, Any]], **facts: str
) -> None:
    if arguments.json:
        where = {"architecture": device.architecture, "simulated": device.simulated}
        print(json.dumps(where | facts | {"kernels": rows}, indent=1))
    else:
        print(title)
        print(tabulate(rows, headers="keys", floatfmt=".1f") if rows else "The output is empty.")
