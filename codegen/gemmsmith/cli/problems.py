"""The commands that work on one problem: explain and profile."""

import json
import time
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
from tabulate import tabulate

from gemmsmith import _native, reference
from gemmsmith.calls.device import Choice, Device
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith.generator import hardware, names


@dataclass
class _Problem:
    """The command line's problem, as NumPy arrays."""

    a: Any
    b: Any
    out: Any
    offsets: Any

    @classmethod
    def of(cls, arguments: Namespace, architecture: str) -> "_Problem":
        dtype = names.parse_dtype(arguments.dtype)
        output = names.spelled(
            "output type", arguments.out_dtype or dtype.default_output, names.OUTPUTS
        )
        layout = names.spelled("layout", arguments.layout, names.LAYOUTS[:-1])
        m, n, k = arguments.m, arguments.n, arguments.k

        def matrix(index: int, element: str, count: int | None, rows: int, columns: int) -> Any:
            lines, length = (rows, columns) if layout[index] == "r" else (columns, rows)
            ld = getattr(arguments, f"ld{'abd'[index]}") or length
            if ld < length:
                raise ValueError(
                    f"--ld{'abd'[index]} is {ld}, less than the {length} elements of a line"
                )
            numpy_dtype = reference.numpy_dtype(element, hardware.architecture(architecture).fp8)
            array = np.empty((lines, ld) if count is None else (count, lines, ld), numpy_dtype)
            return array[..., :length] if layout[index] == "r" else array[..., :length].mT

        batch, by_m, by_k = arguments.batch, arguments.ragged_m, arguments.ragged_k
        offsets = None
        if by_m is not None or by_k is not None:
            shares = np.cumsum(
                np.exp(0.7 * np.random.default_rng(0).normal(size=by_m or by_k or 0))
            )
            offsets = np.rint(shares / shares[-1:] * (m if by_m else k)).astype(np.int32)
        return cls(
            matrix(0, dtype.a, batch, m, k),
            matrix(1, dtype.b, batch if by_m is None else by_m, k, n),
            matrix(2, output, batch if by_k is None else by_k, m, n),
            offsets,
        )

    def prepare(self, arguments: Namespace, device: Device, kernel: str | None = None) -> Prepared:
        options = Options(
            out=self.out,
            split_k=arguments.split_k,
            atomic=arguments.atomic,
            kernel=kernel,
            device=device,
        )
        return Prepared(self.a, self.b, None, self.offsets, options)


def run_explain(arguments: Namespace) -> None:
    device = _device(arguments)
    choices = _Problem.of(arguments, device.architecture).prepare(arguments, device).choices()
    rows = [_describe(each) | {"modelled_us": each.modelled_microseconds} for each in choices]
    title = (
        f"{device.architecture}: the first kernel is chosen. Times are the cost model's estimates."
    )
    _report(arguments, device, title, rows)


def run_profile(arguments: Namespace) -> int:
    device = _device(arguments)
    problem = _Problem.of(arguments, device.architecture)
    random = np.random.default_rng(0)
    for array in (problem.a, problem.b):
        values = random.standard_normal(array.shape, np.float32)
        array[...] = np.clip(40 * values, -128, 127) if array.dtype == np.int8 else values
    choices = problem.prepare(arguments, device, arguments.kernel).choices()
    choices = choices if arguments.all else choices[:1]
    device.build(name for each in choices for name in (each.kernel, *each.helpers))
    exact = (
        None if arguments.no_verify else reference.expected(problem.a, problem.b, problem.offsets)
    )

    rows = []
    for choice in choices:
        problem.out[...] = -1 if problem.out.dtype == np.int32 else np.nan
        prepared = problem.prepare(arguments, device, choice.kernel if arguments.k else None)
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


def _describe(choice: Choice) -> dict[str, Any]:
    return {
        "kernel": choice.kernel,
        "split_k": choice.split_k,
        "packs": "a" * choice.packs_a + "b" * choice.packs_b,
        "workspace": choice.workspace_bytes,
    }


def _time(prepared: Prepared, problem: _Problem, arguments: Namespace) -> dict[str, float]:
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
