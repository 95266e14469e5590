"""Runs CMake and compilers as a user would, on a config small enough to be quick."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from harness import ROOT

PROGRAMS = ROOT / "tests" / "programs"
SMALL = ROOT / "examples" / "cmake" / "tiles.yaml"
SMALL_KERNEL = "gemm_bf16_rcr_64x32x32_w2x1_"  # how the name of its kernel begins
SITE_PACKAGES = sysconfig.get_path("purelib")


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def attempt(*command, cwd=None, **variables):
    """With this Python's CMake and Ninja."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    environment = os.environ | {"PATH": path} | {name: str(x) for name, x in variables.items()}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def cmake(source, folder, generator="Ninja", **settings):
    """Configures and builds, unoptimised. Returns what the build printed."""
    settings = {"CMAKE_BUILD_TYPE": "None", "GEMMSMITH_PYTHON": sys.executable} | settings
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    run("cmake", "-S", source, "-B", folder, "-G", generator, *definitions)
    return run("cmake", "--build", folder, "--parallel", 2)


def install(folder, targets="gfx942:xnack-;gfx1250", **settings):
    settings |= {
        "GEMMSMITH_CONFIG": SMALL,
        "GEMMSMITH_SIMULATOR": "ON",
        "CMAKE_INSTALL_LIBDIR": "lib",
    }
    cmake(ROOT, folder / "build", GPU_TARGETS=targets, **settings)
    run("cmake", "--install", folder / "build", "--prefix", folder / "prefix")
    return folder / "prefix"


def c_program(source, prefix, folder, *flags):
    program = folder / Path(source).stem
    strict = ("-std=c23", "-pedantic", "-Wall", "-Wextra", "-Werror", "-pthread")
    linked = (f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lgemmsmith")
    run("cc", *strict, *flags, source, *linked, "-lm", "-o", program)
    return program


def fake_hip(folder, *flags):
    run(
        "cc", "-shared", "-fPIC", *flags, PROGRAMS / "fake_hip.c", "-o", folder / "libamdhip64.so.7"
    )
    return folder
