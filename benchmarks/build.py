"""What it costs to build: python benchmarks/build.py --help. Needs no GPU."""

import argparse
import itertools
import json
import os
import random
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tabulate import tabulate

from gemmsmith_codegen.config import hardware

Rows = Iterator[dict[str, Any]]
GEMMSMITH = (sys.executable, "-m", "gemmsmith")
DEFAULT_LIBRARIES = ("gfx942", "gfx950", "gfx1100", "gfx1250")

# CK Tile, of Composable Kernel (CK) a5e0d95ca0: f16 rcr, pipeline CompV3, one kernel to a file. CPU
# seconds and MiB of its device-only compile by clang 22 at -O3, on the machine of docs/building.md.
CK = (
    ("gfx942", "256x256x32", "2x2", "mfma_32x32x8", 41.2, 751),
    ("gfx942", "224x256x64", "2x2", "mfma_16x16x16", 45.4, 860),
    ("gfx942", "256x256x64", "2x2", "mfma_32x32x8", 48.1, 808),
    ("gfx942", "128x128x32", "2x2", "mfma_32x32x8", 30.5, 642),
    ("gfx950", "256x256x32", "2x2", "mfma_32x32x16", 32.8, 750),
    ("gfx1100", "128x128x32", "4x2", "wmma_16x16x16", 28.2, 706),
    ("gfx1201", "128x128x32", "4x2", "wmma_16x16x16", 21.3, 641),
)

# The host's part of a call on lists: the checks, the selection and the layout of the workspace.
PREPARE_LIST = """
import sys, numpy, gemmsmith
from gemmsmith.calls.prepared import Options, Prepared
a, b = map(list, numpy.empty((2, int(sys.argv[1]), 16, 16), "float16"))
Prepared(a, b, None, None, Options(arch="gfx942")).workspace_size
"""


class Cost(NamedTuple):
    cpu: float  # seconds, of the command and all that it starts
    wall: float
    mebibytes: float  # of its largest process


def cost(*command: object) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"this failed: {command}")
    return Cost(
        usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024
    )


def write_config(path: Path, entries: list[dict[str, str]]) -> Path:
    path.write_text(json.dumps({"kernels": entries}))
    return path


def kernels_in(folder: Path) -> list[str]:
    """Without the helpers, whose cost is thus shared among these."""
    libraries = json.loads((folder / "manifest.json").read_text())["architectures"]
    return [kernel["name"] for library in libraries.values() for kernel in library["kernels"]]


def beside_ck(folder: Path) -> Rows:
    """Repeats the very command that the build ran, and takes the middle of five runs."""
    for arch, tile, waves, instruction, ck_seconds, ck_mebibytes in CK:
        entry = {"dtypes": "f16", "tile": tile, "waves": waves, "instruction": instruction}
        config = write_config(folder / "tile.yaml", [entry])
        cost(*GEMMSMITH, "build", "--arch", arch, "--config", config, "--out", folder)
        code_object = folder / arch / f"{kernels_in(folder)[0]}.hsaco"
        query = ["ninja", "-C", folder / "cmake", "-t", "commands", "-s", code_object]
        command = subprocess.check_output(list(map(str, query)), text=True)
        ours = sorted(cost("sh", "-c", command) for _ in range(5))[2]
        yield {
            "kernel": f"{arch} {tile} {instruction}",
            "CPU s": ours.cpu,
            "CK's CPU s": ck_seconds,
            "times faster": ck_seconds / ours.cpu,
            "MiB": round(ours.mebibytes),
            "CK's MiB": ck_mebibytes,
        }


def default_libraries(folder: Path) -> Rows:
    """From an empty folder: generation, CMake, the kernels, the runtime and the links."""
    for arch in DEFAULT_LIBRARIES:
        command = (*GEMMSMITH, "build", "--arch", arch, "--out", folder / arch)
        first, count = cost(*command), len(kernels_in(folder / arch))
        yield {
            "architecture": arch,
            "kernels": count,
            "wall s": first.wall,
            "CPU s for each": first.cpu / count,
            "MiB": round(first.mebibytes),
            "MB of libraries": sum(so.stat().st_size for so in (folder / arch).glob("*.so")) / 1e6,
            "wall s with nothing to do": cost(*command).wall,
        }


def commands(folder: Path) -> Rows:
    everything = ("generate", "--arch", ",".join(hardware.architecture_names()), "--out", folder)
    for name, arguments in (("generate, all architectures", everything), ("--help", ["--help"])):
        took = cost(*GEMMSMITH, *arguments)
        yield {"command": name, "wall s": took.wall, "CPU s": took.cpu}


def growth(folder: Path) -> Rows:
    chance = random.Random(0)

    def kernels(command: str, count: int) -> Cost:
        choices = {
            "tile": [f"{m}x{n}x{k}" for m in (32, 64) for n in (32, 64) for k in (64, 128)],
            "waves": ["2x2", "1x2", "2x1"],
            "ops": ["gemm", "grouped"],
            "dtypes": ["f16", "bf16"],
            "layouts": ["rcr", "rrr", "crr", "ccr"],
            "memory_ops": ["store", "partial", "atomic"],
            "pipeline": ["single", "streamed", "double", "prefetch"],
        }
        every = [dict(zip(choices, x, strict=True)) for x in itertools.product(*choices.values())]
        config = write_config(folder / "tiles.yaml", chance.sample(every, count))
        out = folder / f"{command}{count}"
        return cost(*GEMMSMITH, command, "--arch", "gfx942", "--config", config, "--out", out)

    def shapes(count: int) -> Cost:
        sizes = (",".join(str(8 * chance.randint(1, 1024)) for _ in "mnk") for _ in range(count))
        (folder / "shapes.csv").write_text("\n".join(["m,n,k", *sizes]))
        return cost(*GEMMSMITH, "list", "--arch", "gfx942", "--shapes", folder / "shapes.csv")

    def groups(count: int) -> Cost:
        return cost(sys.executable, "-c", PREPARE_LIST, count)

    groups(1)  # fills the cache
    works: tuple[tuple[str, int, Callable[[int], Cost]], ...] = (
        ("kernels generated", 400, lambda count: kernels("generate", count)),
        ("kernels built", 30, lambda count: kernels("build", count)),
        ("groups in a list", 20_000, groups),
        ("shapes in a file", 5_000, shapes),
    )
    for name, count, work in works:
        few, many = work(count), work(10 * count)
        yield {
            "work": f"{count} {name}",
            "CPU s": few.cpu,
            "CPU s at ten times": many.cpu,
            "MiB": round(few.mebibytes),
            "MiB at ten times": round(many.mebibytes),
        }


def same_bytes(folder: Path) -> Rows:
    outs = (folder / "one", folder / "another" / "folder")
    for out in outs:
        cost(*GEMMSMITH, "build", "--arch", DEFAULT_LIBRARIES[0], "--out", out)
    for library in sorted(outs[0].glob("*.so")):
        is_same = library.read_bytes() == (outs[1] / library.name).read_bytes()
        yield {"library": library.name, "the same in two folders": is_same}


def main() -> None:
    every = (beside_ck, default_libraries, commands, growth, same_bytes)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]  # Ninja
    print(f"{len(os.sched_getaffinity(0))} cores", end="\n\n")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            rows = list(parts[name](Path(folder).resolve()))
        print(tabulate(rows, headers="keys", floatfmt=".2f", tablefmt="github"), end="\n\n")


if __name__ == "__main__":
    main()
