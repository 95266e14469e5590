"""Builds kernels on demand into the user's cache.

A cached library lists every default kernel, so the choice of kernel never depends on what was built
before, but holds the code of only those that calls have needed so far.
"""

import functools
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import filelock

from gemmsmith import build
from gemmsmith.errors import BuildError
from gemmsmith.generator import tuned
from gemmsmith.generator.epilogues import Epilogue
from gemmsmith.paths import PACKAGE, PROJECT

if TYPE_CHECKING:
    from gemmsmith.generator.plan import Request

_COMPILERS = ("c++", "nvcc", "amdclang++", "/opt/rocm/bin/amdclang++", "clang++-22", "clang++")
_COMPILER_VARIABLES = ("CXX", "CXXFLAGS", "CUDA_HOME", "ROCM_PATH", "GEMMSMITH_HIP_COMPILER")


class Fusion(NamedTuple):
    """What a call can ask for beyond the default kernels. Each has a library of its own."""

    epilogue: Epilogue | None = None
    scales: str | None = None

    def request(self, architectures: tuple[str, ...]) -> "Request":
        from gemmsmith.generator.plan import Request  # a warm cache never needs the generator

        return Request(
            architectures,
            atomic=True,
            epilogues=(self.epilogue,) if self.epilogue else (),
            scales=(self.scales,) if self.scales else (),
            tuned=tuned.load_all(filter(None, [tuned.default_if_present()])),
        )


UNFUSED = Fusion()


def library(
    architecture: str, simulated: bool, kernels: Iterable[str] = (), fusion: Fusion = UNFUSED
) -> Path:
    """A folder whose library has at least these kernels. Its content never changes."""
    kind = _root() / ("simulator" if simulated else "gpu")
    digest = hashlib.sha256(repr(fusion).encode()).hexdigest()[:16]
    home = kind / (f"{architecture}-{digest}" if any(fusion) else architecture)
    home.mkdir(parents=True, exist_ok=True)
    wanted = set(kernels)
    latest, built = _latest(home)
    if latest and wanted <= built:
        return latest
    with filelock.FileLock(kind / "lock"):
        latest, built = _latest(home)
        if latest and wanted <= built:
            return latest
        if missing := len(wanted - built):
            print(f"gemmsmith: building {missing} kernel(s) for {architecture}", file=sys.stderr)
        return _build(architecture, simulated, frozenset(wanted | built), fusion, home)


def _latest(home: Path) -> tuple[Path | None, set[str]]:
    """Each version is named by its number of kernels, and holds all those of the one before."""
    versions = [path for path in home.iterdir() if path.name.isdigit()]
    if not versions:
        return None, set()
    latest = max(versions, key=lambda path: int(path.name))
    return latest, set(json.loads((latest / "kernels.json").read_text()))


def _build(
    architecture: str, simulated: bool, kernels: frozenset[str], fusion: Fusion, home: Path
) -> Path:
    from gemmsmith.generator import render

    sources, draft = home / "sources", home / "draft"
    render.generate(replace(fusion.request((architecture,)), only=kernels), sources)
    build.compile_folder(
        sources,
        code_objects=not simulated,
        simulator=simulated,
        runtime=False,
        work=home.parent / "cmake",  # shared, so that the simulator is compiled once
    )
    # The rename publishes a version whole, or not at all.
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    for built in sources.glob("*.so"):
        shutil.copy(built, draft)
    (draft / "kernels.json").write_text(json.dumps(sorted(kernels)))
    return draft.rename(home / str(len(kernels)))


@functools.cache
def _root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gemmsmith"
    root = Path(os.environ.get("GEMMSMITH_CACHE") or default).resolve() / _fingerprint()
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = root.stat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise BuildError(f"the cache {root} is not private to this user; remove it")
    return root


def _fingerprint() -> str:
    """Of everything that decides a kernel's code."""
    digest = hashlib.sha256(str(PROJECT).encode())
    folders = ("cmake", "configs", "kernels", "templates", "runtime/simulator")
    files = [path for folder in folders for path in (PROJECT / folder).rglob("*") if path.is_file()]
    files += [*(PACKAGE / "generator").glob("*.py"), PROJECT / "runtime/src/table.hpp"]
    files += filter(None, [tuned.default_if_present()])
    for path in sorted(files):
        digest.update(path.name.encode() + path.read_bytes())
    chosen = [os.environ.get(variable, "") for variable in _COMPILER_VARIABLES]
    compilers = [Path(found) for name in (*_COMPILERS, *chosen) if (found := shutil.which(name))]
    digest.update(
        repr([chosen, *((p.resolve(), p.stat().st_mtime_ns) for p in compilers)]).encode()
    )
    return digest.hexdigest()[:16]
