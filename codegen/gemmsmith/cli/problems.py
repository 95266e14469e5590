"""The commands that work on one problem: explain and profile."""

import json
import time
from argparse import Namespace
from dataclasses import fields
from typing import Any

import numpy as np
from tabulate import tabulate

from gemmsmith import _native, reference
from gemmsmith.calls.device import Choice, Device
from gemmsmith.calls.prepared import Prepared
from gemmsmith.cli.operands import Operands, Shape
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
    random = np.random.default_rng(0)
    for array in (problem.a, problem.b):
        values = random.standard_normal(array.shape, np.float32)
        array[...] = np.clip(40 * values, -128, 127) if array.dtype == np.int8 else values
    choices = _prepare(problem, arguments, device, arguments.kernel).choices()
    choices = choices if arguments.all else choices[:1]
    device.build(name for each in choices for name in (each.kernel, *each.helpers))
    exact = (
        None if arguments.no_verify else reference.expected(problem.a, problem.b, problem.offsets)
    )

    rows = []
    for choice in choices:
        problem.out[...] = -1 if problem.out.dtype == np.int32 else np.nan
        prepared = _prepare(problem, arguments, device, choice.kernel if arguments.k else None)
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
        "kernel": choice.kernel,
        "split_k": choice.split_k,
        "packs": "a" * choice.packs_a + "b" * choice.packs_b,
        "workspace": choice.workspace_bytes,
    }


def _time(prepared: Prepared, problem: Operands, arguments: Namespace) -> dict[str, float]:
    seconds = 0.0
    repeat = max(arguments.repeat, 1)
    for launches in (arguments.warm_up, repeat):
        start = time.perf_counter()
        for _ in range(launches):
            prepared.launch()
        prepared.device.native.synchronize()
        seconds = (time.perf_counter() - start) / repeat
    flops = 2 * arguments.m * arguments.n * arguments.k * (arguments.batch or 1)
    moved = problem.a.nbytes + problem.b.nbytes + problem.out.nbytes
    return {
        "us": seconds * 1e6,
        "tflop_per_s": flops / seconds / 1e12,
        "gb_per_s": moved / seconds / 1e9,
    }


def _report(arguments: Namespace, device: Device, title: str, rows: list[dict[str, Any]]) -> None:
    if arguments.json:
        where = {"architecture": device.architecture, "simulated": device.simulated}
        print(json.dumps(where | {"kernels": rows}, indent=1))
    else:
        print(title)
        print(tabulate(rows, headers="keys", floatfmt=".1f") if rows else "The output is empty.")
