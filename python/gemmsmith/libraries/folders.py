"""Locks, checks and removes cache folders that several processes share."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

USERS = "users"  # each process that uses a folder has a shared lock on this file in it
_SEAL = "seal"
_TRASH = ".trash"


def hold(folder: Path) -> BinaryIO | None:
    """Locks the folder against removal until the file is closed. None if it was just removed."""
    path = folder / USERS
    try:
        file = os.fdopen(os.open(path, os.O_RDONLY | os.O_CREAT, 0o600), "rb")
    except FileNotFoundError:
        return None
    fcntl.flock(file, fcntl.LOCK_SH)
    with contextlib.suppress(FileNotFoundError):
        if os.path.samestat(os.fstat(file.fileno()), path.stat()):
            with contextlib.suppress(OSError):  # a warm cache may be read-only
                os.utime(path)
            return file
    file.close()
    return None


def idle_days(folder: Path) -> float:
    """Days since a process last locked the folder or, if none has, since it last changed."""
    paths = [folder / USERS] if (folder / USERS).exists() else [folder, *folder.glob("*/*")]
    return (time.time() - max(path.stat().st_mtime for path in paths)) / 86400


def remove_unless_held(folder: Path) -> None:
    """Renames the folder before deleting it, so that no process sees it half removed."""
    trash = folder.with_suffix(_TRASH)
    with contextlib.suppress(OSError), (folder / USERS).open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(file.fileno()), (folder / USERS).stat()):
            if trash != folder:
                shutil.rmtree(trash, ignore_errors=True)
                folder.rename(trash)
            shutil.rmtree(trash)


def digest(folder: Path) -> str:
    """A digest of the names and contents of the folder's files."""
    result = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.name != USERS:
            result.update(os.fsencode(path.name) + hashlib.sha256(path.read_bytes()).digest())
    return result.hexdigest()[:16]


def _state(folder: Path) -> bytes:
    """A digest of file sizes and times, which is quicker than reading the contents."""
    paths = (Path(top, name) for top, _, files in os.walk(folder) for name in files)
    states = ((str(x), (s := x.lstat()).st_size, s.st_mtime_ns) for x in paths if x.name != _SEAL)
    return hashlib.sha256(repr(sorted(states)).encode()).digest()


@contextlib.contextmanager
def sealed(folder: Path) -> Iterator[None]:
    """Guards a build folder: it is emptied first unless it is as the last build left it."""
    try:
        is_intact = (folder / _SEAL).read_bytes() == _state(folder)
    except OSError:
        is_intact = False
    if not is_intact:
        shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(exist_ok=True)
    try:
        yield
    finally:
        (folder / _SEAL).write_bytes(_state(folder))
