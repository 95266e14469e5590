"""The machine's GPUs, seen through the HIP that this Python's packages are going to use.

Streams and memory belong to one copy of HIP. PyTorch's wheels and TheRock's bring their own, so a
GPU that is opened before `import torch` must not take the system's.
"""

import contextlib
import ctypes
import functools
import re
import site
import subprocess
import sys
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

from gemmsmith import _native


def architecture(ordinal: int) -> str:
    """The GPU's architecture name, such as gfx942. Raises NoDeviceError."""
    _load_hip()
    return _native.gpu_architecture(ordinal)


def description(ordinal: int) -> str:
    """The product, and the version and path of its runtime. Raises NoDeviceError."""
    _load_hip()
    return _native.gpu_description(ordinal)


@functools.cache
def _load_hip() -> None:
    """Preloads a packaged HIP, since the C runtime prefers a loaded one to the system's."""
    if re.search(rb"/lib(amdhip64|cuda\.so)", Path("/proc/self/maps").read_bytes()):
        return
    for path in _packaged_hips():
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)  # as PyTorch will
            return


def _packaged_hips() -> Iterator[Path]:
    for torch in _folders("torch"):
        yield from _hips_in(torch)
        # A PyTorch that was built for TheRock has this file. Any other is linked to its HIP.
        linked = torch / "lib" / "libc10_hip.so"
        if linked.exists() and not (torch / "_rocm_init.py").exists():
            needs = subprocess.run(["ldd", linked], capture_output=True, text=True).stdout
            yield from map(Path, re.findall(r"libamdhip64\S* => (/.*) \(", needs))
    for rock in _folders("_rocm_sdk_core"):
        yield from _hips_in(rock)


def _hips_in(package: Path) -> list[Path]:
    return sorted(package.glob("lib/libamdhip64*.so*"))


def _folders(package: str) -> list[Path]:
    """Finds a package without importing it, skipping the working directory of `python -m`."""
    trusted = site.getsitepackages()
    entries = [x for x in sys.path if x in trusted or (Path(x).is_absolute() and not _is_cwd(x))]
    spec = PathFinder.find_spec(package, entries)
    return [Path(folder) for folder in spec.submodule_search_locations or ()] if spec else []


def _is_cwd(entry: str) -> bool:
    return Path(entry).is_dir() and Path(entry).samefile(".")
