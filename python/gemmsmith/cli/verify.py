"""The verify command: sweeps every kernel of a library."""

import contextlib
import json
import os
import queue
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest import mock

from gemmsmith.calls.device import Device
from gemmsmith.cli import devices
from gemmsmith.cli.worker import Outcome, Worker
from gemmsmith.libraries import build
from gemmsmith.verification import sweep
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import names
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.plan import planner

_MAX_JOBS = 8  # each opens the GPU


@dataclass(frozen=True)
class Target:
    """A device, and the kernels that a folder has for it."""

    which: int | str
    architecture: str
    folder: Path
    kernels: list[dict[str, Any]]  # their entries in the manifest
    left_out: list[str]  # kernels that the build dropped because they need scratch memory

    def __str__(self) -> str:
        if isinstance(self.which, str):
            return f"the {self.architecture} simulator"
        return f"GPU {self.which} ({self.architecture})"


def run_verify(arguments: Namespace) -> int:
    results = []
    for which in _devices(arguments):
        with opened(which, arguments.library, arguments.kernel) as target:
            errors = dict(sweeps(target, arguments))
        failed = {name: error for name, error in sorted(errors.items()) if error}
        results.append(
            {
                "architecture": target.architecture,
                "simulated": arguments.simulator,
                "verified": sorted(errors.keys() - failed.keys()),
                "failed": failed,
                "left_out": target.left_out,
            }
        )
        if not arguments.json:
            for name, error in failed.items():
                print(f"FAILED {name}: {error}")
            print(summary(target, len(errors), len(failed)))
    if arguments.json:
        print(json.dumps({"devices": results}, indent=1))
    return any(each["failed"] for each in results)


def summary(target: Target, count: int, failed: int) -> str:
    left_out = f" The build left out {len(target.left_out)} more." * bool(target.left_out)
    return f"On {target}, {count - failed} of {count} kernels are verified.{left_out}"


def _devices(arguments: Namespace) -> list[int | str]:
    if arguments.simulator and arguments.library and arguments.arch is None:
        return list(_manifest(arguments.library))
    return [devices.required(arguments)]


def _manifest(folder: Path) -> dict[str, Any]:
    path = folder / emit.MANIFEST
    try:
        return dict(json.loads(path.read_text())["architectures"])
    except (OSError, ValueError, KeyError, TypeError):
        advice = "give the folder that `gemmsmith build`, or CMake, built the kernels in"
        raise ConfigError(f"{path} is missing or damaged; {advice}") from None


@contextlib.contextmanager
def opened(which: int | str, library: Path | None, pattern: str = "") -> Iterator[Target]:
    """Opens a library for verification. Without one, builds the defaults in a temporary folder."""
    architecture, simulated = devices.architecture(which), isinstance(which, str)
    with tempfile.TemporaryDirectory() as temporary:
        folder = library or Path(temporary)
        if library is None:
            _generate(architecture, pattern, folder)
        built = _manifest(folder)
        if architecture not in built:
            raise ConfigError(f"{folder} has kernels for {', '.join(built)}, not {architecture}")
        kernels = [each for each in built[architecture]["kernels"] if pattern in each["name"]]
        if library is None:
            print(f"gemmsmith: building {len(kernels)} kernels for {architecture}", file=sys.stderr)
            build.compile_folder(
                folder, code_objects=not simulated, simulator=simulated, runtime=False
            )
        left_out = set() if simulated else build.left_out(folder, architecture)
        if not (kept := [each for each in kernels if each["name"] not in left_out]):
            raise ConfigError(f"no kernel of {architecture} has {pattern!r} in its name")
        Device(which, folder)  # a library that does not load is one error, not one for each kernel
        yield Target(which, architecture, folder, kept, sorted(x for x in left_out if pattern in x))


def _generate(architecture: str, pattern: str, folder: Path) -> None:
    weights = tuple(name for name in names.WEIGHTS if name == "int4" or name in pattern)
    request = planner.Request((architecture,), scales=names.SCALES, weights=weights)
    (library,) = planner.libraries(request)
    only = {name for name in library.names if pattern in name}
    only |= {each.name for each in library.helpers}
    emit.generate(replace(request, only=frozenset(only)), folder)


def sweeps(target: Target, arguments: Namespace) -> Iterator[tuple[str, str | None]]:
    """Each kernel's name and its error, if it has one, as they finish."""
    jobs = arguments.jobs or min(_MAX_JOBS, len(os.sched_getaffinity(0)))
    workers = [Worker(target.which, target.folder, arguments.timeout) for _ in range(jobs)]
    idle = queue.SimpleQueue[Worker]()
    for worker in workers:
        idle.put(worker)

    def check(kernel: dict[str, Any]) -> Outcome:
        worker = idle.get()
        try:
            return worker.run(sweep.check_kernel, kernel)
        finally:
            idle.put(worker)

    threads = ThreadPoolExecutor(jobs)
    environment = mock.patch.dict(os.environ, OPENBLAS_NUM_THREADS="1")
    environment.start()  # for the workers, whose idle threads would spin
    try:
        futures = {threads.submit(check, each): each["name"] for each in target.kernels}
        for number, future in enumerate(as_completed(futures), 1):
            name, error = futures[future], future.result().error
            verdict = "FAILED" if error else "verified"
            print(f"[{number}/{len(futures)}] {verdict} {name}", file=sys.stderr)
            yield name, error
    finally:
        environment.stop()
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()
