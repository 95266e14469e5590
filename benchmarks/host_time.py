"""The host's time for one small call, from Python and from C: python benchmarks/host_time.py."""

import itertools
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

import gemmsmith
from gemmsmith.libraries import build, cache
from gemmsmith_codegen import emit
from gemmsmith_codegen.plan import planner

SIZES = ((16, 256, 256), (512, 512, 512))
ROUNDS, CALLS = 31, 100
HERE = Path(__file__).parent


def microseconds(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Medians of rounds too short to fill the GPU's queue, so that the host never waits."""
    rounds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            rounds[name].append((time.perf_counter() - start) / CALLS * 1e6)
    return {name: sorted(times)[len(times) // 2] for name, times in rounds.items()}


def from_python(m: int, n: int, k: int) -> None:
    a, w, out = (torch.ones(size).bfloat16().cuda() for size in ((m, k), (n, k), (m, n)))
    b = w.T
    x, y = (each.detach().requires_grad_() for each in (a, b))
    forms = {
        "plain": lambda mm: lambda: mm(a, b),
        "out=": lambda mm: lambda: mm(a, b, out=out),
        "under autograd": lambda mm: lambda: mm(x, y),
        "with its backward pass": lambda mm: lambda: torch.autograd.grad(mm(x, y), (x, y), out),
    }
    for name, form in forms.items():
        report(f"{m}x{n}x{k}, {name}", form(gemmsmith.gemm), form(torch.mm))


def with_new_sizes() -> None:
    """No size comes twice. The slices are made beforehand."""
    a, w = torch.ones(2, 1024, 512).bfloat16().cuda()
    sizes = list(itertools.product(range(1, 513), range(8, 1025, 8)))
    pairs = [(a[:m], w[:n].T) for m, n in random.Random(0).sample(sizes, 2 * ROUNDS * CALLS)]
    new = iter(pairs)
    report("a new size", lambda: gemmsmith.gemm(*next(new)), lambda: torch.mm(*next(new)))


def report(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    gemm, mm = microseconds({"gemm": ours, "mm": theirs}).values()
    print(f"Python, {name}: gemm {gemm:.2f} us, torch.mm {mm:.2f} us, {gemm / mm:.2f}x", flush=True)


def from_c(folder: Path) -> None:
    """With the kernels that Python's calls have put in the cache."""
    architecture = gemmsmith.Device(0).architecture
    emit.generate(planner.Request((architecture,), only=frozenset()), folder)
    build.compile_folder(folder, code_objects=False)
    compiler = ["hipcc", "-xhip"] if torch.version.hip else ["nvcc", "-arch=native"]
    options = ["-O2", f"-I{HERE.parent}/runtime/include", f"-L{folder}", "-lgemmsmith"]
    subprocess.run([*compiler, HERE / "host_time.cu", *options, "-o", folder / "run"], check=True)
    for size in SIZES:
        command = [folder / "run", cache.library(architecture, simulated=False), *map(str, size)]
        subprocess.run(["env", f"LD_LIBRARY_PATH={folder}", *command], check=True)


if __name__ == "__main__":
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    for size in SIZES:
        from_python(*size)
    with_new_sizes()
    with tempfile.TemporaryDirectory() as scratch:
        from_c(Path(scratch))
