"""Devices, operands and checks, shared by all tests."""

import functools
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import gemmsmith
from gemmsmith import _native
from gemmsmith.calls import gpus
from gemmsmith.verification.checks import (  # noqa: F401
    assert_exact,
    assert_written_only,
    check,
    check_list,
    expected,
    run,
    snapshot,
)
from gemmsmith.verification.operands import (  # noqa: F401
    block_scales,
    dtype_on,
    epilogue_inputs,
    guarded,
    integers,
    operands,
    reals,
)
from gemmsmith_codegen.config import hardware, names

ROOT = Path(__file__).parents[1]
# One of each pipeline family and wave size.
REPRESENTATIVES = ("gfx942", "gfx1100", "gfx1250", "sm_90")
MX = ("gfx950", "gfx1250")


@dataclass
class Run:
    architectures: tuple = ()
    quick: bool = False
    full: bool = False
    library: Path | None = None


RUN = Run()


def configure(architectures, full, library):
    given = architectures.split(",") if architectures else ()
    RUN.architectures = tuple(hardware.architecture(name).name for name in given)
    RUN.full, RUN.library = full, library


@functools.cache
def gpu():
    try:
        return gpus.architecture(0)
    except _native.NoDeviceError:
        return None


def case_architectures():
    local = [gpu()] if gpu() in hardware.architecture_names() else []
    others = REPRESENTATIVES[:1] if RUN.quick else REPRESENTATIVES
    return RUN.architectures or tuple(dict.fromkeys([*local, *others]))


def needs(*architectures):
    """For tests of fixed architectures, which `--arch` or `--quick` may leave out."""
    chosen = case_architectures() if RUN.quick else RUN.architectures
    left_out = chosen and not set(architectures) <= set(chosen)
    return pytest.mark.skipif(bool(left_out), reason=f"needs {', '.join(architectures)}")


@functools.cache
def device(architecture, library=None):
    """The GPU if it has this architecture, else the simulator."""
    return gemmsmith.Device(0 if gpu() == architecture else architecture, library or RUN.library)


def cli(*arguments, **options):
    command = [sys.executable, "-m", "gemmsmith", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def supported_dtypes(device):
    architecture = hardware.architecture(device.architecture)
    return [
        name
        for name, each in names.DTYPES.items()
        if hardware.instructions_for(architecture, each) and not each.precision
    ]
