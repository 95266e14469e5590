"""Finds libraries that were built ahead of time, so that no compiler is needed."""

import os
from pathlib import Path

from gemmsmith import _native

WHEEL = Path(_native.__file__).parent  # where a wheel has its libraries
SIMULATOR = WHEEL / "libgemmsmith_simulator.a"  # which simulated kernels are linked with


def folder(architecture: str, simulated: bool) -> Path | None:
    """As in C: the absolute folders of GEMMSMITH_LIBRARY_PATH, and then the runtime's own."""
    listed = map(Path, os.environ.get("GEMMSMITH_LIBRARY_PATH", "").split(os.pathsep))
    folders = [*filter(Path.is_absolute, listed), WHEEL]
    name = f"libgemmsmith_{architecture}{'_simulator' * simulated}.so"
    return next((each for each in folders if (each / name).exists()), None)
