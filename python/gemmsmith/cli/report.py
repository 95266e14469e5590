"""The report command: verifies and times the kernels, and writes one file about them."""

import contextlib
import datetime
import getpass
import json
import platform
import re
import statistics
import sys
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path
from typing import Any

import msgspec

from gemmsmith.calls import gpus
from gemmsmith.calls.device import Device
from gemmsmith.cli import devices, doctor, shape_files, timing, verify
from gemmsmith.cli.operands import Operands, Shape
from gemmsmith.cli.worker import Worker
from gemmsmith.libraries import build
from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.files import write_atomically
from gemmsmith_codegen.paths import CONFIGS

_KERNELS = 10  # kernels timed per problem
_MAX_CHECKED_FLOPS = 2**36  # the float64 reference of a larger problem takes too long
_MAX_DIFFERENCE = 0.02  # from PyTorch, in norm: several roundings of bf16
_PRIVATE_KEYS = ("source", "formula")  # a user's file name and expression


def run_report(arguments: Namespace) -> int:
    which = devices.required(arguments)
    files = arguments.shapes or [CONFIGS / "report.csv"]
    problems = list(dict.fromkeys(shape for path in files for _, shape in shape_files.read(path)))
    path = arguments.out or Path(f"gemmsmith-{devices.architecture(which)}.json")
    _require_ours(path)
    report = {"gemmsmith_report": 1, "complete": False, **_facts(which)}
    _write(path, report)  # a place that cannot be written shows now, and not after minutes
    try:
        with verify.opened(which, arguments.library, arguments.kernel) as target:
            _verify(target, arguments, report)
            _write(path, report)
            if not arguments.simulator:  # its times mean nothing
                _time(target, problems, arguments.timeout, report, path)
        report["complete"] = True
    except (ValueError, RuntimeError, OSError) as error:
        report["error"] = str(error)
        raise
    finally:
        _write(path, report)
        print(f"The report is {path}.", file=sys.stderr)
    failed = sum(bool(each["error"]) for each in report["kernels"])
    timed = report.get("problems", [])
    broken = sum(map(_is_broken, timed))
    if arguments.json:
        print(path.read_text(), end="")
    else:
        print(verify.summary(target, len(report["kernels"]), failed))
        print(_timing_summary(timed, broken))
    return bool(failed or broken)


def _is_broken(problem: dict[str, Any]) -> bool:
    difference = float(problem.get("pytorch", {}).get("relative_difference", 0))
    is_close = difference < _MAX_DIFFERENCE  # and not NaN
    return bool(problem.get("error") or problem.get("wrong_elements") or not is_close)


def _facts(which: int | str) -> dict[str, Any]:
    architecture = hardware.architecture(devices.architecture(which))
    facts = {
        "date": datetime.date.today().isoformat(),
        "versions": {each: doctor.version(each) for each in ("gemmsmith", "torch", "numpy")},
        "python": platform.python_version(),
        "host": platform.machine(),
        "architecture": architecture.name,
        "simulated": isinstance(which, str),
        "gpu": None if isinstance(which, str) else gpus.description(which),
        "model": msgspec.to_builtins(architecture.model),  # what the cost model assumed
    }
    with contextlib.suppress(RuntimeError):  # a library may have been built elsewhere
        found = build.compiler(architecture.name)
        facts["compiler"] = f"{Path(found.path).name} {found.version}"
    return facts


def _verify(target: verify.Target, arguments: Namespace, report: dict[str, Any]) -> None:
    entries = {each["name"]: each for each in target.kernels}
    report["compute_units"] = Device(target.which, target.folder).native.compute_units()
    report |= {"own_library": bool(arguments.library), "left_out": target.left_out, "kernels": []}
    for name, error in verify.sweeps(target, arguments):
        public = {key: x for key, x in entries[name].items() if key not in _PRIVATE_KEYS}
        report["kernels"].append(public | {"error": error})


def _time(
    target: verify.Target, problems: list[Shape], timeout: float, report: dict[str, Any], path: Path
) -> None:
    failed = {each["name"] for each in report["kernels"] if each["error"]}
    verified = {each["name"] for each in target.kernels} - failed
    served = {(x["op"], x["dtype"], x["scales"]) for x in target.kernels if x["name"] in verified}
    problems = [x for x in problems if (x.op, x.dtype, x.scaling) in served and not x.is_empty]
    report["problems"] = []
    with contextlib.closing(Worker(target.which, target.folder, timeout)) as worker:
        if problems:
            report["launch_us"] = worker.run(launch_time, problems[0], verified).value
        for number, shape in enumerate(problems, 1):
            print(f"[{number}/{len(problems)}] {shape.m}x{shape.n}x{shape.k}", file=sys.stderr)
            row = {key: x for key, x in asdict(shape).items() if x is not None and x is not False}
            row["out_dtype"] = shape.output
            timed = worker.run(measure, shape, verified)
            row |= timed.value or {"error": timed.error}
            if doctor.version("torch") and row.get("ways") and row["ways"][0]["is_default"]:
                compared = worker.run(_against_pytorch, shape)
                row["pytorch"] = compared.value or {"not_compared": compared.error}
            report["problems"].append(row)
            _write(path, report)


def measure(device: Device, shape: Shape, verified: set[str]) -> dict[str, Any]:
    """Times only kernels that passed their sweep, so that a fault cannot lose the other times."""
    operands = Operands.random(shape, device)
    default, *others = timing.ways(operands, device, _KERNELS, widths=True)
    ways = [way for way in (default, *others) if way.choice.kernel in verified]
    wrong = None
    if ways and shape.flops <= _MAX_CHECKED_FLOPS:
        ways[0].calls[0].run()
        wrong = operands.wrong_elements(operands.expected(device))
    times = timing.microseconds(ways) if ways else []
    rows = [
        way.choice._asdict() | {"is_default": way is default, "us": us}
        for way, us in zip(ways, times, strict=True)
    ]
    return {"wrong_elements": wrong, "ways": rows}


def launch_time(device: Device, like: Shape, verified: set[str]) -> float:
    """Times a tiny problem. Times near this are host overhead, and say nothing of a kernel."""
    groups = None if like.op == "gemm" else 1
    tiny = Shape(16, 16, 256, like.dtype, scales=like.scales, ragged_m=groups)
    return float(min(way["us"] for way in measure(device, tiny, verified)["ways"]))


def _against_pytorch(device: Device, shape: Shape) -> dict[str, Any]:
    from gemmsmith.cli import pytorch_peer

    return pytorch_peer.compare(device, shape)


def _timing_summary(problems: list[dict[str, Any]], broken: int) -> str:
    if not problems:
        return "Nothing was timed."
    compared = [each["pytorch"] for each in problems if "us" in each.get("pytorch", ())]
    ratios = [each["us"] / each["gemmsmith_us"] for each in compared]
    text = f"{len(problems) - broken} of {len(problems)} problems were timed without a fault. "
    if not ratios:
        return text + "None was compared with PyTorch, which needs its build for this GPU."
    return text + (
        f"On {len(ratios)} of them, gemmsmith has {statistics.geometric_mean(ratios):.2f} times "
        f"PyTorch's speed ({min(ratios):.2f} to {max(ratios):.2f})."
    )


def _require_ours(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(40)
        if b'"gemmsmith_report"' in head or not head:
            return
    if path.exists():
        raise ValueError(f"{path} is not a report; choose another --out")


def _write(path: Path, report: dict[str, Any]) -> None:
    """Writes atomically, so that an interrupted run leaves a valid partial report."""
    write_atomically(path, f"{json.dumps(anonymous(report), indent=1)}\n".encode())


def anonymous(value: Any, key: str = "") -> Any:
    """Removes folders, the user name and the host name from messages."""
    if isinstance(value, dict):
        return {name: anonymous(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [anonymous(each, key) for each in value]
    if not (isinstance(value, str) and key in ("gpu", "error", "not_compared")):
        return value
    text = re.sub(r"(?<![\w.)])\.{0,2}/(?=\S)(?:[^/\n:,'\"]+/)*", "", value)
    text = re.sub(r"(?:[^\s/]+/)+", "", text)
    private = [platform.node()]
    with contextlib.suppress(OSError, KeyError):  # the user may have no name
        private.append(getpass.getuser())
    for name in filter(None, private):
        text = re.sub(rf"\b{re.escape(name)}\b", "...", text)
    return text
