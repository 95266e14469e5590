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
from pathlib import Path

import filelock

from gemmsmith import build
from gemmsmith.errors import BuildError
from gemmsmith.generator import tuned
from gemmsmith.paths import PACKAGE, PROJECT

_COMPILERS = ("c++", "nvcc", "amdclang++", "/opt/rocm/bin/amdclang++", "clang++-22", "clang++")
_COMPILER_VARIABLES = ("CXX", "CXXFLAGS", "CUDA_HOME", "ROCM_PATH", "GEMMSMITH_HIP_COMPILER")


def library(architecture: str, simulated: bool, kernels: Iterable[str] = ()) -> Path:
    """A folder whose library has at least these kernels. Its content never changes."""
    kind = _root() / ("simulator" if simulated else "gpu")
    home = kind / architecture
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
        return _build(architecture, simulated, frozenset(wanted | built), home)


def _latest(home: Path) -> tuple[Path | None, set[str]]:
    """Each version is named by its number of kernels, and holds all those of the one before."""
    versions = [path for path in home.iterdir() if path.name.isdigit()]
    if not versions:
        return None, set()
    latest = max(versions, key=lambda path: int(path.name))
    return latest, set(json.loads((latest / "kernels.json").read_text()))


def _build(architecture: str, simulated: bool, kernels: frozenset[str], home: Path) -> Path:
    from gemmsmith.generator import plan, render  # a warm cache never needs the generator

    sources, draft = home / "sources", home / "draft"
    render.generate(
        plan.Request((architecture,), atomic=True, tuned=tuned.default_if_present(), only=kernels),
        sources,
    )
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
