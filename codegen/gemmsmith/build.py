"""Compiles a generated folder through the CMake project."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from gemmsmith.errors import BuildError
from gemmsmith.paths import PROJECT


def compile_folder(
    folder: Path,
    *,
    code_objects: bool = True,
    simulator: bool = False,
    runtime: bool = True,
    work: Path | None = None,
) -> None:
    """Leaves the libraries in `folder`. `work` is CMake's own folder."""
    folder = folder.resolve()
    if set(';"') & set(str(folder)):
        raise BuildError(f"CMake cannot build in {folder}; choose a path with no ; or quote")
    work = work or folder / "cmake"
    switches = {"CODE_OBJECTS": code_objects, "SIMULATOR": simulator, "RUNTIME": runtime}
    configure = [
        *("-S", str(PROJECT), "-B", str(work), "-G", "Ninja"),
        f"-DCMAKE_MAKE_PROGRAM={_tool('ninja')}",
        f"-DGEMMSMITH_GENERATED={folder}",
        *(f"-DGEMMSMITH_{name}={'ON' if on else 'OFF'}" for name, on in switches.items()),
    ]
    # Ninja runs CMake again by itself when the manifest changes.
    record = work / "gemmsmith-options.txt"
    if not record.exists() or record.read_text() != repr(configure):
        record.unlink(missing_ok=True)
        _cmake(configure)
        record.write_text(repr(configure))
    _cmake(["--build", str(work), "--parallel", str(len(os.sched_getaffinity(0)))])


def _tool(name: str) -> str:
    """pip puts CMake and Ninja beside the interpreter, which need not be on the PATH."""
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if found is None:
        raise BuildError(f"{name} was not found. Run: pip install {name}")
    return found


def _cmake(arguments: list[str]) -> None:
    """Shows Ninja's progress on a terminal, and the rest of the output only on failure."""
    log = []
    with subprocess.Popen(
        [_tool("cmake"), *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            if not line.startswith("["):
                log.append(line)
            elif sys.stderr.isatty():
                width = shutil.get_terminal_size().columns - 1
                print(f"\r\033[K{line.rstrip()[:width]}", end="", file=sys.stderr, flush=True)
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr, flush=True)
    if process.returncode:
        hint = ""
        if any("stack frame size" in line for line in log):
            hint = "A kernel needs scratch memory: give its entry a smaller tile or more waves."
        raise BuildError(f"the build failed:\n{''.join(log[-40:])}{hint}")
