"""Which GPU or simulator a command uses. The simulator never stands in for a GPU that is there."""

import os
from argparse import Namespace
from pathlib import Path

from gemmsmith import _native
from gemmsmith.calls import gpus
from gemmsmith.calls.device import architecture_of
from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.errors import ConfigError

DEFAULT_SIMULATOR = "gfx942"
# Each vendor's driver, and the variables that hide its GPUs when they are empty or -1.
_DRIVERS = {
    "amd": ("/dev/kfd", ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")),
    "nvidia": ("/dev/nvidiactl", ("CUDA_VISIBLE_DEVICES",)),
}


def vendors() -> set[str]:
    """The vendors of this machine's GPUs, whether or not their runtime works."""
    return {
        vendor
        for vendor, (node, variables) in _DRIVERS.items()
        if Path(node).exists() and not any(os.environ.get(x) in ("", "-1") for x in variables)
    }


def required(arguments: Namespace) -> int | str:
    """A GPU's ordinal or, only with --simulator, an architecture."""
    wanted = _wanted(arguments)
    if arguments.simulator:
        return wanted or DEFAULT_SIMULATOR
    ordinal: int = arguments.gpu or 0
    try:
        found = architecture(ordinal)
    except (_native.NoDeviceError, ConfigError) as error:
        advice = "See `gemmsmith doctor`; --simulator runs without a GPU"
        raise RuntimeError(f"GPU {ordinal} cannot be used: {error}\n{advice}") from None
    if wanted not in (None, found):
        raise RuntimeError(f"GPU {ordinal} is {found}, not {wanted}; --simulator runs the latter")
    return ordinal


def preferred(arguments: Namespace) -> int | str:
    """Like `required`, but falls back on the simulator if the machine has no such GPU."""
    wanted = _wanted(arguments)
    if arguments.simulator or arguments.gpu is not None:
        return required(arguments)
    try:
        is_absent = wanted not in (None, gpus.architecture(0))
    except _native.NoDeviceError:
        is_absent = (
            hardware.architecture(wanted).vendor not in vendors() if wanted else not vendors()
        )
        is_absent |= bool(wanted) and arguments.command == "explain"  # it runs nothing
    return (wanted or DEFAULT_SIMULATOR) if is_absent else required(arguments)


def architecture(which: int | str) -> str:
    return architecture_of(which).name


def _wanted(arguments: Namespace) -> str | None:
    if arguments.arch is not None and not arguments.arch.strip():
        raise ConfigError("--arch names no architecture")
    return None if arguments.arch is None else hardware.architecture(arguments.arch).name
