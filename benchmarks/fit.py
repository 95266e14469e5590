"""Fits a GPU's cost model to timings from dispatch.py, and rewrites its file in configs/costs.

It needs SciPy and no GPU. The model is the runtime's own, given other constants.
"""

import argparse
import ctypes
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from msgspec import structs
from scipy.optimize import least_squares

import gemmsmith
from gemmsmith.cli.operands import Operands, Shape
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.config.epilogues import SWIGLU
from gemmsmith_codegen.config.names import SCALES, WEIGHTS
from gemmsmith_codegen.paths import CONFIGS, PROJECT
from gemmsmith_codegen.plan.planner import Request, libraries
from gemmsmith_codegen.plan.rules import Plan

_PROBLEM = re.compile(r"(\w+) (\w+) (\w+) (?:(\d+):)?(\d+)x(\d+)x(\d+) ?(\w*)")
_COUNTS = {"batched": "batch", "grouped_m": "ragged_m", "grouped_k": "ragged_k"}
_LEVEL = 0.3  # the weight of a problem's mean error, which changes no choice
_PRIOR = 0.15  # holds the constants that the timings say little about


class Problem(NamedTuple):
    ways: list  # prepared calls
    microseconds: np.ndarray


def shape_of(text: str) -> Shape:
    op, dtype, layout, count, m, n, k, fusion = _PROBLEM.fullmatch(text).groups()
    scales = fusion if fusion in ("rows", "blocks") else "tensor" if dtype == "fp8" else None
    return Shape(
        *map(int, (m, n, k)),
        dtype=dtype,
        layout=layout,
        scales=scales,
        quantised=bool(scales),
        activation={"gelu": "gelu_tanh", "swiglu": "swiglu"}.get(fusion),
        weights=fusion if fusion in WEIGHTS else None,
        bias=fusion == "gelu",
        **({_COUNTS[op]: int(count)} if count else {}),
    )


def open_model(
    architecture: str, folder: Path, more: tuple[Plan, ...] = (), bandwidth: float | None = None
) -> tuple[gemmsmith.Device, np.ndarray]:
    """A device that can only select kernels, and a writable view of its constants."""
    request = Request(
        (architecture,), epilogues=(SWIGLU,), scales=SCALES, weights=WEIGHTS, only=frozenset()
    )
    (planned,) = libraries(request)
    gpu = planned.architecture
    if bandwidth:
        gpu = structs.replace(gpu, model=structs.replace(gpu.model, gigabytes_per_second=bandwidth))
    emit.write([replace(planned, architecture=gpu, plans=planned.plans + more)], request, folder)
    build.compile_folder(folder, code_objects=False, simulator=True, runtime=False)
    library = ctypes.CDLL(str(folder / f"libgemmsmith_{architecture}_simulator.so"))
    groups = hardware.costs(hardware.architecture(architecture).model.costs).constants
    constants = (ctypes.c_double * sum(map(len, groups.values()))).in_dll(
        library, "gemmsmith_costs"
    )
    return gemmsmith.Device(architecture, folder), np.ctypeslib.as_array(constants)


def read(path: Path, device: gemmsmith.Device) -> list[Problem]:
    problems = []
    for text, timed in json.loads(path.read_text()).items():
        call = Operands.described(shape_of(text), device.architecture).prepare(device)
        named = [each for each in timed if each["kernel"] != "default"]
        ways = [call.on(each["kernel"], each["split_k"]) for each in named]
        problems.append(Problem(ways, np.array([each["us"] for each in named])))
    return problems


def modelled(problem: Problem) -> np.ndarray:
    return np.array([way.choices()[0].modelled_microseconds for way in problem.ways])


def errors(problem: Problem) -> np.ndarray:
    """In logarithms. The ways that are nearly the fastest weigh the most."""
    error = np.log(modelled(problem) / problem.microseconds)
    weights = (problem.microseconds.min() / problem.microseconds) ** 2
    return weights * (error - (1 - _LEVEL) * np.average(error, weights=weights))


def fit(constants: np.ndarray, free: np.ndarray, problems: list[Problem], steps: int) -> None:
    start = constants[free]

    def residuals(logs: np.ndarray) -> np.ndarray:
        constants[free] = start * np.exp(logs)
        return np.concatenate([*map(errors, problems), _PRIOR * logs])

    zeros = np.zeros(len(start))
    best = least_squares(residuals, zeros, loss="soft_l1", f_scale=0.05, max_nfev=steps).x
    constants[free] = [float(f"{value:.3g}") for value in start * np.exp(best)]


def report(label: str, problems: list[Problem]) -> None:
    shares = [x.microseconds.min() / x.microseconds[modelled(x).argmin()] for x in problems]
    print(
        f"{label}: choices have {np.mean(shares):.1%} of the best speed, {min(shares):.0%} at worst"
    )


def save(name: str, constants: np.ndarray) -> None:
    costs, values = hardware.costs(name), iter(constants.tolist())
    groups = {group: {key: next(values) for key in keys} for group, keys in costs.constants.items()}
    text = yaml.safe_dump({"source": costs.source, "constants": groups}, sort_keys=False)
    (CONFIGS / "costs" / f"{name}.yaml").write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("timings", type=Path, nargs="+", help="from dispatch.py --json")
    parser.add_argument("--arch", default="sm_90")
    parser.add_argument("--only", nargs="+", help="these groups of constants, such as weights")
    parser.add_argument("--bandwidth", type=float, help="in GB/s, if the timed card has another")
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument(
        "--hold-out", action="store_true", help="fit half, judge the rest, save none"
    )
    arguments = parser.parse_args()
    device, constants = open_model(
        arguments.arch, PROJECT / "build" / "fit", bandwidth=arguments.bandwidth
    )
    problems = [each for path in arguments.timings for each in read(path, device)]
    fitted, judged = (problems[::2], problems[1::2]) if arguments.hold_out else (problems, problems)
    report("Before", judged)
    groups = hardware.costs(hardware.architecture(arguments.arch).model.costs).constants
    free = [name in (arguments.only or groups) for name, keys in groups.items() for _ in keys]
    fit(constants, np.array(free), fitted, arguments.steps)
    report("After", judged)
    if not arguments.hold_out:
        save(hardware.architecture(arguments.arch).model.costs, constants)


if __name__ == "__main__":
    main()
