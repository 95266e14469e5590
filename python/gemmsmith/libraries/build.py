"""Compiles a generated folder through the CMake project."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.errors import BuildError
from gemmsmith_codegen.paths import PROJECT


class Compiler(NamedTuple):
    path: str
    version: str


def compiler(architecture: str) -> Compiler:
    """The device compiler that a build in a new folder would use."""
    found = hardware.architecture(architecture)
    script = PROJECT / "cmake" / "print_compiler.cmake"
    output = _cmake([f"-Dvendor={found.vendor}", f"-Dtarget={found.target}", "-P", str(script)])
    version, path = output[-1].removeprefix("-- ").rstrip("\n").split(" ", 1)
    return Compiler(path, version)


def host_compiler() -> Compiler:
    """The C++ compiler that a build in a new folder would use, unless the project refuses it."""
    with tempfile.TemporaryDirectory() as folder:
        _cmake(_configure(Path(folder)))
        (record,) = Path(folder).glob("CMakeFiles/*/CMakeCXXCompiler.cmake")
        values = dict(re.findall(r'set\(CMAKE_CXX_(\w+) "(.*)"\)', record.read_text()))
    return Compiler(values["COMPILER"], values["COMPILER_VERSION"])


def left_out(folder: Path, architecture: str) -> set[str]:
    """The kernels of a built folder that would need scratch memory, and so have no code."""
    objects = (folder / architecture).glob("*.hsaco")
    return {x.stem for x in objects if not x.stat().st_size and x.with_suffix(".hip").exists()}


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
        *_configure(work),
        f"-DGEMMSMITH_GENERATED={folder}",
        f"-DGEMMSMITH_HIP_COMPILER={_named_clang()}",
        *(f"-DGEMMSMITH_{name}={'ON' if on else 'OFF'}" for name, on in switches.items()),
    ]
    if simulator:
        from gemmsmith.libraries import prebuilt  # CMake runs the generator with no compiled module

        configure.append(f"-DGEMMSMITH_SIMULATOR_ARCHIVE={prebuilt.SIMULATOR}")
    # Ninja runs CMake again by itself when the manifest changes.
    record = work / "gemmsmith-options.txt"
    if not record.exists() or record.read_text() != repr(configure):
        record.unlink(missing_ok=True)
        _cmake(configure)
        record.write_text(repr(configure))
    _cmake(["--build", str(work), "--parallel", str(len(os.sched_getaffinity(0)))])


def _configure(work: Path) -> list[str]:
    ninja = f"-DCMAKE_MAKE_PROGRAM={_tool('ninja')}"
    return ["-S", str(PROJECT), "-B", str(work), "-G", "Ninja", ninja]


def _named_clang() -> str:
    """$GEMMSMITH_HIP_COMPILER, made absolute: CMake reads it once, and reruns elsewhere."""
    name = os.environ.get("GEMMSMITH_HIP_COMPILER", "")
    return str(Path(name).absolute()) if os.sep in name else name


def _tool(name: str) -> str:
    """pip puts CMake and Ninja beside the interpreter, which need not be on the PATH."""
    found = shutil.which(name, path=sysconfig.get_path("scripts")) or shutil.which(name)
    if found is None:
        raise BuildError(f"{name} was not found. Run: pip install {name}")
    return found


def _cmake(arguments: list[str]) -> list[str]:
    """Shows our own warnings, Ninja's progress on a terminal, and the rest only on failure."""
    log = []
    clear_line = "\r\033[K" * sys.stderr.isatty()
    # ROCm's wheels put their compiler beside the interpreter too.
    path = os.pathsep.join((os.environ.get("PATH", os.defpath), sysconfig.get_path("scripts")))
    with subprocess.Popen(
        [_tool("cmake"), *arguments],
        env=os.environ | {"PATH": path},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            if line.startswith("gemmsmith: "):
                print(clear_line + line, end="", file=sys.stderr)
            elif not line.startswith("["):
                log.append(line)
            elif clear_line:
                width = shutil.get_terminal_size().columns - 1
                print(clear_line + line.rstrip()[:width], end="", file=sys.stderr, flush=True)
    print(clear_line, end="", file=sys.stderr, flush=True)
    if process.returncode:
        text = re.sub(
            r"(?m)^(CMake Error at .*\n|Call Stack .*\n(  .*\n)*)", "", "".join(log[-40:])
        )
        raise BuildError(f"the build failed:\n{text.rstrip()}")
    return log
