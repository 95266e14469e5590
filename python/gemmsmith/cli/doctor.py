"""The doctor command: what gemmsmith finds on this machine, and what to mend."""

import importlib.metadata
import itertools
import json
import os
import platform
import shutil
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tabulate import tabulate

from gemmsmith import _native
from gemmsmith.calls import gpus
from gemmsmith.calls.device import Device
from gemmsmith.cli import devices
from gemmsmith.libraries import build, folders, location, prebuilt
from gemmsmith_codegen.config import hardware, tuned
from gemmsmith_codegen.plan import planner


class Finding(NamedTuple):
    what: str
    ok: bool
    detail: str


def run_doctor(arguments: Namespace) -> int:
    findings = list(_findings(arguments))
    if arguments.json:
        print(json.dumps({"findings": [each._asdict() for each in findings]}, indent=1))
    else:
        rows = [("ok" if ok else "MEND", what, detail) for what, ok, detail in findings]
        print(tabulate(rows, tablefmt="plain", disable_numparse=True))
    return not all(each.ok for each in findings)


def version(package: str) -> str | None:
    """A package's installed version, read without importing it."""
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def _findings(arguments: Namespace) -> Iterator[Finding]:
    yield Finding("gemmsmith", True, f"{version('gemmsmith')}, Python {platform.python_version()}")
    yield Finding("PyTorch", True, version("torch") or "none; only calls on tensors need it")
    usable: dict[str, int] = {}  # the first GPU of each architecture
    for ordinal in itertools.count():
        try:
            gpus.architecture(ordinal)
        except _native.NoDeviceError as error:
            if ordinal == 0:
                has_gpu = bool(devices.vendors())
                state = "there is one, but" if has_gpu else "none, so only the simulator runs:"
                yield Finding("GPU", not has_gpu, f"{state} {error}")
            break
        yield (gpu := _found(f"GPU {ordinal}", partial(_gpu, ordinal)))
        if gpu.ok:
            usable.setdefault(devices.architecture(ordinal), ordinal)
    named = [hardware.architecture(name).name for name in arguments.arch or ()]
    architectures = list(dict.fromkeys([*usable, *named])) or [devices.DEFAULT_SIMULATOR]
    compilers = [_found(f"compiler for {x}", partial(_compiler, x)) for x in architectures]
    is_prebuilt = all(prebuilt.folder(name, simulated=False) for name in architectures)
    for each in (*compilers, _found("host compiler", partial(_compiler, None))):
        spared = Finding(each.what, True, "none; only kernels that are not prebuilt need it")
        yield spared if is_prebuilt and not each.ok else each
    yield _found("cache", _cache)
    yield _found("tuned table", partial(_tuned, architectures))
    searched = os.environ.get("GEMMSMITH_LIBRARY_PATH", "").split(":")
    searched += {str(each.parent) for each in prebuilt.WHEEL.glob("libgemmsmith_*.so")}
    for folder in (*(arguments.library or ()), *map(Path, filter(None, searched))):
        yield _found("library", partial(_library, folder, usable))


def _found(what: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(what, True, check())
    except (ValueError, RuntimeError, OSError) as error:
        return Finding(what, False, str(error).strip())


def _gpu(ordinal: int) -> str:
    description = gpus.description(ordinal)
    try:
        devices.architecture(ordinal)
    except ValueError as error:
        raise ValueError(f"{description}\n{error}") from None
    return description


def _compiler(architecture: str | None) -> str:
    """That of an architecture's kernels, or the host's, which every dispatch table needs."""
    found = build.compiler(architecture) if architecture else build.host_compiler()
    return f"{found.path}, version {found.version}"


def _cache() -> str:
    root = location.private(location.base() / location.fingerprint())
    (root / folders.USERS).touch(0o600)  # it can be written, and is known as a cache
    size = sum(each.lstat().st_size for each in root.rglob("*"))
    return f"{root}, {size / 1e6:.0f} MB; {shutil.disk_usage(root).free / 1e9:.1f} GB are free"


def _tuned(architectures: list[str]) -> str:
    if not (path := tuned.default_if_present()):
        return "none; the cost model chooses"
    entries = tuned.load_all([path])
    planned = planner.libraries(
        planner.Request(tuple(architectures), tuned=entries, only=frozenset())
    )
    if unused := [message for library in planned for message in library.unused_tuning]:
        raise ValueError("\n".join([f"{path}: remove these, or tune them --again", *unused]))
    return f"{path}, {len(entries)} entries"


def _library(folder: Path, usable: dict[str, int]) -> str:
    """Opens the folder's libraries, which checks that they are intact and of this version."""
    built = [x.stem.removeprefix("libgemmsmith_") for x in sorted(folder.glob("libgemmsmith_*.so"))]
    for ordinal in usable.values():
        Device(ordinal, folder)
    for name in built:
        if name.endswith("_simulator"):
            Device(name.removesuffix("_simulator"), folder)
    if not built:
        raise RuntimeError(f"{folder} has no libgemmsmith_ARCH.so; `gemmsmith build` makes one")
    return f"{folder}: {', '.join(built)}"
