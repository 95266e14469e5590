"""Times gemmsmith against its peers on the local GPU: python benchmarks/compare.py --help."""

import argparse
import contextlib
import json
import os
import sys
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

import ours
import peers
import race
import report
import suites
from gemmsmith_codegen.config import hardware, names
from worker import Worker
from workloads import Workload

_MAX_CRASHES = 3  # of one peer, which is then dropped
_WORKER_BYTES = 4e9  # of GPU memory, for each process that compiles


def common_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--suite", nargs="+", choices=suites.SUITES, default=list(suites.SUITES))
    parser.add_argument("--seed", type=int, nargs="+", default=[], help="draw fresh shapes")
    parser.add_argument("--count", type=int, default=24, help="fresh shapes of each suite")
    parser.add_argument("--fixed", action="store_true", help="with --seed: the fixed problems too")
    parser.add_argument("--library", type=Path, help="from `gemmsmith build`; default: on demand")
    parser.add_argument("--json", type=Path, help="also write the results here, row by row")
    return parser


def chosen(arguments: argparse.Namespace) -> list[tuple[str, Workload]]:
    """Each workload that this GPU has instructions for, with the name of its list."""
    lists = {f"seed {seed}": suites.fresh(seed, arguments.count) for seed in arguments.seed}
    if arguments.fixed or not lists:
        lists["fixed"] = suites.fixed()
    architecture = hardware.architecture(ours.device(arguments.library).architecture)
    return [
        (name, each)
        for name, workloads in lists.items()
        for each in workloads
        if each.suite in arguments.suite
        and hardware.instructions_for(architecture, names.DTYPES[each.dtype])
    ]


def compile_all(
    workers: list[Worker], library: Path | None, workloads: list[Workload], compilers: list[str]
) -> None:
    """Fills every cache on disk, in parallel. What fails here fails again in its row."""
    tasks = deque([(ours.build, library, workloads)])
    tasks.extend(
        (race.compile_peer, each, name)
        for name in compilers
        for each in workloads
        if peers.are_for(each, [name])
    )

    def drain(worker: Worker) -> None:
        while tasks:
            with contextlib.suppress(Exception):
                worker.run(*tasks.popleft(), seconds=1800)

    with ThreadPoolExecutor(len(workers)) as threads:
        threads.map(drain, workers)


def run_row(
    worker: Worker, workload: Workload, library: Path | None, found: list[str], crashes: Counter
) -> dict[str, Any]:
    """Runs the row again without any peer that crashes in it."""
    crashed = {name: "it crashed too often" for name in found if crashes[name] >= _MAX_CRASHES}
    while True:
        rest = [name for name in found if name not in crashed]
        try:
            row = worker.run(race.race, workload, library, rest)
        except Exception as error:
            if worker.culprit not in rest:
                return {"failed": f"in {worker.culprit}: {race.reason(error)}"}
            crashed[worker.culprit] = f"it crashed: {race.reason(error)}"
            crashes[worker.culprit] += 1
        else:
            row["left out"] |= crashed
            return row


def main() -> None:
    parser = common_options(__doc__)
    parser.add_argument("--peers", nargs="+", choices=peers.NAMES, default=list(peers.NAMES))
    parser.add_argument("--chart", type=Path, default=Path("benchmark.png"))
    arguments = parser.parse_args()
    start = time.monotonic()

    def say(text: str) -> None:
        print(f"[{time.monotonic() - start:4.0f} s] {text}", file=sys.stderr)

    workloads, gpu = chosen(arguments), torch.cuda.get_device_properties(0)
    count = min(len(os.sched_getaffinity(0)), int(gpu.total_memory // _WORKER_BYTES))
    timer, *others = workers = [Worker() for _ in range(max(count, 1))]
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # or each worker starts a pool of its own
    say(f"compiling for {len(workloads)} problems in {len(workers)} processes")
    compilers = [name for name in arguments.peers if name in peers.COMPILERS]
    compile_all(workers, arguments.library, [each for _, each in workloads], compilers)
    with ThreadPoolExecutor(len(workers)) as threads:
        threads.map(Worker.close, others)

    found, absent = timer.run(race.versions, arguments.peers)
    say(f"peers: {found}; absent: {absent}")
    run = {"gpu": gpu.name, "ours": version("gemmsmith"), "peers": found, "absent": absent}
    rows = run["rows"] = []
    crashes: Counter[str] = Counter()
    for name, each in workloads:
        row = {"list": name, "suite": each.suite, "problem": str(each)}
        row |= {"flops": each.flops, "bytes": each.bytes}
        rows.append(
            row | run_row(timer, each, arguments.library, peers.are_for(each, found), crashes)
        )
        say(report.line(rows[-1]))
        if arguments.json:
            arguments.json.write_text(json.dumps(run, indent=1))
    timer.close()
    report.show(run, arguments.chart)
    if any("failed" in row for row in rows):
        sys.exit("Some problems failed.")


if __name__ == "__main__":
    main()
