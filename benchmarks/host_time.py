"""The host's time for one small call, from Python and from C: python benchmarks/host_time.py."""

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
HERE = Path(__file__).parent


def microseconds(calls: dict[str, Callable[[], object]], count: int = 200) -> dict[str, float]:
    """Medians of rounds too short to fill the GPU's queue, so that the host never waits."""
    rounds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(51):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(count):
                call()
            rounds[name].append((time.perf_counter() - start) / count * 1e6)
    return {name: sorted(times)[len(times) // 2] for name, times in rounds.items()}


def from_python(m: int, n: int, k: int) -> None:
    a, w, out = (torch.ones(size).bfloat16().cuda() for size in ((m, k), (n, k), (m, n)))
    b = w.T
    times = microseconds(
        {
            "gemm": lambda: gemmsmith.gemm(a, b),
            "torch.mm": lambda: torch.mm(a, b),
            "gemm(out=)": lambda: gemmsmith.gemm(a, b, out=out),
            "torch.mm(out=)": lambda: torch.mm(a, b, out=out),
        }
    )
    print(f"Python, {m}x{n}x{k}:", ", ".join(f"{name} {us:.2f} us" for name, us in times.items()))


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
    with tempfile.TemporaryDirectory() as scratch:
        from_c(Path(scratch))
