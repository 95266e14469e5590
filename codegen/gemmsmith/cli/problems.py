"""The commands that work on one problem: explain and profile."""

import json
from argparse import Namespace
from dataclasses import fields
from typing import Any

import numpy as np
from tabulate import tabulate

from gemmsmith import _native, reference
from gemmsmith.calls.device import Choice, Device
from gemmsmith.calls.prepared import Prepared
from gemmsmith.cli.operands import Operands, Shape, seconds_per_launch
from gemmsmith.generator import hardware


def run_explain(arguments: Namespace) -> None:
    device = _device(arguments)
    choices = _prepare(_operands(arguments, device), arguments, device).choices()
    rows = [_describe(each) | {"modelled_us": each.modelled_microseconds} for each in choices]
    title = (
        f"{device.architecture}: the first kernel is chosen. Times are the cost model's estimates."
    )
    _report(arguments, device, title, rows)


def run_profile(arguments: Namespace) -> int:
    device = _device(arguments)
    problem = _operands(arguments, device)
    problem.fill()
    choices = _prepare(problem, arguments, device, arguments.kernel).choices()
    choices = choices if arguments.all else choices[:1]
    device.build(name for each in choices for name in each.launched)
    exact = (
        None if arguments.no_verify else reference.expected(problem.a, problem.b, problem.offsets)
    )

    rows = []
    for choice in choices:
        problem.out[...] = -1 if problem.out.dtype == np.int32 else np.nan
        kernel = choice.kernel if arguments.k and not choice.last_wave_kernel else None
        prepared = _prepare(problem, arguments, device, kernel)
        prepared.run()
        row = _describe(choice) | {"result": "not checked"}
        if exact is not None:
            wrong = int(reference.wrong_elements(problem.out, *exact).sum())
            row["result"] = f"{wrong} WRONG" if wrong else "verified"
        rows.append(row if device.simulated else row | _time(prepared, problem, arguments))
    rows.sort(key=lambda row: row.get("us", 0))
    note = "it checks results, and shows no speed" if device.simulated else "warm caches"
    _report(arguments, device, f"Ran on {device} ({note}).", rows)
    return any("WRONG" in str(row["result"]) for row in rows)


def _device(arguments: Namespace) -> Device:
    wanted = arguments.arch and hardware.architecture(arguments.arch).name
    try:
        gpu = None if arguments.simulator else _native.gpu_architecture(0)
    except _native.NoDeviceError:
        gpu = None
    if gpu in hardware.architecture_names() and wanted in (None, gpu):
        return Device(0, arguments.library)
    return Device(wanted or "gfx942", arguments.library)


def _operands(arguments: Namespace, device: Device) -> Operands:
    shape = Shape(**{field.name: getattr(arguments, field.name) for field in fields(Shape)})
    return Operands.of(shape, device.architecture)


def _prepare(
    problem: Operands, arguments: Namespace, device: Device, kernel: str | None = None
) -> Prepared:
    return problem.prepare(
        device, split_k=arguments.split_k, atomic=arguments.atomic, kernel=kernel
    )


def _describe(choice: Choice) -> dict[str, Any]:
    return {
        "kernel": " + ".join(filter(None, (choice.kernel, choice.last_wave_kernel))),
        "width": choice.width,
        "split_k": choice.split_k,
        "packs": "a" * choice.packs_a + "b" * choice.packs_b,
        "workspace": choice.workspace_bytes,
    }


def _time(prepared: Prepared, problem: Operands, arguments: Namespace) -> dict[str, float]:
    seconds_per_launch([prepared], arguments.warm_up)
    seconds = seconds_per_launch([prepared], max(arguments.repeat, 1))
    flops = 2 * arguments.m * arguments.n * arguments.k * (arguments.batch or 1)
    return {
        "us": seconds * 1e6,
        "tflop_per_s": flops / seconds / 1e12,
        "gb_per_s": problem.nbytes / seconds / 1e9,
    }


def _report(arguments: Namespace, device: Device, title: str, rows: list[dict[str, Any]]) -> None:
    if arguments.json:
        where = {"architecture": device.architecture, "simulated": device.simulated}
        print(json.dumps(where | {"kernels": rows}, indent=1))
    else:
        print(title)
        print(tabulate(rows, headers="keys", floatfmt=".1f") if rows else "The output is empty.")
