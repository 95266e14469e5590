"""Builds kernels on demand into the user's cache.

A cached library lists every default kernel, so the choice of kernel never depends on what was built
before, but holds the code of only those that calls have needed so far.

    FINGERPRINT/gpu or simulator/ARCHITECTURE[-FUSION]/TUNING-CONTENT/libgemmsmith_ARCHITECTURE.so

The last folder is a version. Its name is a digest of its files, so a damaged one is never used.
"""

import atexit
import contextlib
import functools
import hashlib
import json
import re
import shutil
import sys
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import filelock

from gemmsmith.libraries import build, folders, location
from gemmsmith_codegen.config import tuned
from gemmsmith_codegen.config.epilogues import Epilogue

if TYPE_CHECKING:
    from gemmsmith_codegen.plan.planner import Request

_held: dict[Path, BinaryIO] = {}  # for as long as the process runs
# One thread may be about to load a version while another builds the next, so two are held.
_versions: dict[Path, deque[tuple[Path, BinaryIO]]] = defaultdict(deque)


class Fusion(NamedTuple):
    """What a call can ask for beyond the default kernels. Each has a library of its own."""

    epilogue: Epilogue | None = None
    scales: str | None = None
    weights: str | None = None

    def request(self, architectures: tuple[str, ...]) -> "Request":
        from gemmsmith_codegen.plan.planner import Request  # a warm cache never needs the generator

        return Request(
            architectures,
            atomic=True,
            epilogues=(self.epilogue,) if self.epilogue else (),
            scales=(self.scales,) if self.scales else (),
            weights=(self.weights,) if self.weights else (),
            tuned=_tuned(),
        )


UNFUSED = Fusion()


def library(
    architecture: str, simulated: bool, kernels: Iterable[str] = (), fusion: Fusion = UNFUSED
) -> Path:
    """A folder whose library has at least these kernels. Its content never changes."""
    kind = _root() / ("simulator" if simulated else "gpu")
    home = kind / (f"{architecture}-{_digest(fusion)}" if any(fusion) else architecture)
    _keep(_root())  # the user may have deleted it
    _keep(home)
    tuning = _digest([each for each in _tuned() if each.architecture == architecture])
    wanted = set(kernels)
    if found := _latest(home, tuning, wanted):
        return found
    with filelock.FileLock(kind / "lock"):
        if not (found := _latest(home, tuning, wanted)):
            found = _build(architecture, simulated, wanted, fusion, home, tuning)
        for each in kind.iterdir():
            with contextlib.suppress(OSError):
                is_home = each.is_dir() and each.name != "cmake"
                if is_home and folders.idle_days(each) > location.MAX_IDLE_DAYS:
                    folders.remove_unless_held(each)
        return found


def _latest(home: Path, tuning: str, wanted: set[str]) -> Path | None:
    """The version with the most kernels, if it has those wanted."""
    listed = _listed(home)
    candidates = [each for each in listed if each.name.startswith(tuning)]
    latest = max(candidates, key=lambda each: (len(listed[each]), each), default=None)
    if latest is None or not wanted <= listed[latest]:
        return None
    if latest not in dict(_versions[home]):
        if not (file := folders.hold(latest)):
            return None
        _adopt(latest, file, listed)
    return latest


def _adopt(version: Path, file: BinaryIO, earlier: Iterable[Path]) -> None:
    """`file` holds the version, which replaces the earlier ones."""
    held = _versions[version.parent]
    held.append((version, file))
    if len(held) > 2:
        held.popleft()[1].close()
    for each in set(earlier) - {version}:
        folders.remove_unless_held(each)


def _listed(home: Path) -> dict[Path, set[str]]:
    """The undamaged versions, each with its kernels."""
    listed = {}
    for each in _version_folders(home):
        with contextlib.suppress(OSError):  # it is unreadable, or being removed
            if each.name.endswith(folders.digest(each)):
                listed[each] = set(json.loads((each / "kernels.json").read_text()))
    return listed


def _version_folders(home: Path) -> Iterator[Path]:
    return (each for each in home.glob("*") if re.match("[0-9a-f]{16}-", each.name))


def _build(
    architecture: str, simulated: bool, wanted: set[str], fusion: Fusion, home: Path, tuning: str
) -> Path:
    from gemmsmith_codegen import emit
    from gemmsmith_codegen.plan import planner

    listed = _listed(home)
    built = set[str]().union(*listed.values())
    if missing := len(wanted - built):
        print(f"gemmsmith: building {missing} kernel(s) for {architecture}", file=sys.stderr)
    request = replace(fusion.request((architecture,)), only=frozenset())
    if {each.name[:16] for each in listed} != {tuning} and (built or request.tuned):
        planned = planner.libraries(request)
        planner.warn_of_unused_tuning(planned)
        built &= set(planned[0].names)  # another table may have added kernels
    kernels = frozenset(wanted | built)

    sources, draft = home / "sources", home / "draft"
    work = home.parent / "cmake"  # shared, so that the simulator is compiled once
    home.mkdir(parents=True, exist_ok=True)
    with folders.sealed(sources), folders.sealed(work):
        emit.generate(replace(request, only=kernels), sources)
        build.compile_folder(
            sources, code_objects=not simulated, simulator=simulated, runtime=False, work=work
        )
    # The rename publishes a version whole, or not at all.
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    for each in sources.glob("*.so"):
        shutil.copy(each, draft)
    (draft / "kernels.json").write_text(json.dumps(sorted(kernels)))
    for damaged in set(_version_folders(home)) - listed.keys():
        shutil.rmtree(damaged, ignore_errors=True)
    version = home / f"{tuning}-{folders.digest(draft)}"
    file = folders.hold(draft)
    assert file
    _adopt(draft.rename(version), file, listed)
    return version


@atexit.register
def _release() -> None:
    """Leaves only the newest version of each library that this process has used."""
    for held in _versions.values():
        while len(held) > 1:
            version, file = held.popleft()
            file.close()
            folders.remove_unless_held(version)


def _keep(folder: Path) -> None:
    while folder not in _held or not folder.exists():
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if file := folders.hold(folder):
            _held[folder] = file


@functools.cache
def _root() -> Path:
    root = location.private(location.base() / location.fingerprint())
    _keep(root)
    location.remove_others(root)
    return root


@functools.cache
def _tuned() -> tuple[tuned.Entry, ...]:
    """Read once: a call's kernel must not change between its choice and its launch."""
    return tuned.load_all(filter(None, [tuned.default_if_present()]))


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
