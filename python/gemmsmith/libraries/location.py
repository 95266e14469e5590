"""Where the cache is. Each state of the sources and compilers has a folder of its own in it."""

import contextlib
import hashlib
import os
import re
import shutil
import sysconfig
import tempfile
from pathlib import Path

from gemmsmith.libraries import build, folders
from gemmsmith_codegen.errors import BuildError
from gemmsmith_codegen.paths import PACKAGE, PROJECT

MAX_IDLE_DAYS = 30
_MAX_OTHERS = 3  # kept for the user's other environments
_COMPILERS = ("c++", "nvcc", "amdclang++", "clang++", *(f"clang++-{n}" for n in range(20, 31)))
_COMPILER_VARIABLES = ("CXX", "CXXFLAGS", "CUDA_HOME", "ROCM_PATH", "GEMMSMITH_HIP_COMPILER")


def base() -> Path:
    if named := os.environ.get("GEMMSMITH_CACHE"):
        return Path(named).resolve()
    with contextlib.suppress(RuntimeError, OSError):
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gemmsmith")
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK) or (folder / fingerprint()).exists():
            return folder.resolve()
    # The user has no home folder, or may not write to it.
    return private(Path(tempfile.gettempdir(), f"gemmsmith-{os.getuid()}"))


def private(folder: Path) -> Path:
    """Creates the folder and checks that it is private, since libraries are loaded from it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        cause = f"the cache {folder} cannot be made: {error.strerror}"
        raise BuildError(f"{cause}; set GEMMSMITH_CACHE to a folder of your own") from None
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise BuildError(f"the cache {folder} is not private to this user; remove it")
    return folder


def remove_others(root: Path) -> None:
    """Removes old or surplus caches, but nothing else that GEMMSMITH_CACHE may hold."""
    others = []
    for each in root.parent.iterdir():
        with contextlib.suppress(OSError):  # another process may be removing it
            if each != root and _is_cache(each):
                others.append((folders.idle_days(each), each))
    for rank, (days, each) in enumerate(sorted(others)):
        is_spare = rank >= _MAX_OTHERS and (each / folders.USERS).exists()  # 0.2 takes no lock
        if days > MAX_IDLE_DAYS or is_spare or each.suffix:
            folders.remove_unless_held(each)


def _is_cache(folder: Path) -> bool:
    return (
        bool(re.fullmatch(r"[0-9a-f]{16}(\.trash)?", folder.name))
        and (folder.lstat().st_uid, folder.lstat().st_mode & 0o77) == (os.getuid(), 0)
        and set() < {each.name for each in folder.iterdir()} <= {"gpu", "simulator", folders.USERS}
    )


def fingerprint() -> str:
    """A digest of everything that determines a kernel's code."""
    digest = hashlib.sha256(str(PROJECT).encode())
    sources = ("cmake", "configs", "kernels", "templates", "simulator")
    files = [path for each in sources for path in (PROJECT / each).rglob("*") if path.is_file()]
    files += [
        *PACKAGE.rglob("*.py"),
        Path(build.__file__),
        *(PROJECT / "runtime/library").glob("*.hpp"),
    ]
    for path in sorted(files):
        digest.update(path.name.encode() + path.read_bytes())
    chosen = [os.environ.get(variable, "") for variable in _COMPILER_VARIABLES]
    roots = [os.environ.get("ROCM_PATH"), "/opt/rocm", os.environ.get("CUDA_HOME")]
    roots += ["/usr/local/cuda", str(PROJECT / ".toolchain")]
    places = [f"{root}/{each}" for root in roots if root for each in ("bin", "llvm/bin")]
    compilers = {
        Path(found).resolve()
        for place in (None, sysconfig.get_path("scripts"), *places)
        for name in (*_COMPILERS, *chosen)
        if (found := shutil.which(name, path=place))
    }
    digest.update(repr([chosen, *((p, p.stat().st_mtime_ns) for p in sorted(compilers))]).encode())
    return digest.hexdigest()[:16]
