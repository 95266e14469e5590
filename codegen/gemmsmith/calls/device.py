"""A GPU or a simulator, with the kernels of its architecture."""

import copy
import functools
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gemmsmith import _native, cache
from gemmsmith.generator import hardware


class Choice(NamedTuple):
    """One way to run a call; see gemmsmith_choice in the C header."""

    kernel: str
    last_wave_kernel: str | None
    helpers: list[str]
    split_k: int
    packs_a: bool
    packs_b: bool
    workspace_bytes: int
    modelled_microseconds: float
    width: int

    @property
    def launched(self) -> list[str]:
        return [name for name in (self.kernel, self.last_wave_kernel, *self.helpers) if name]


class Device:
    """`Device(0)` is the first GPU, and `Device("gfx942")` the simulator of that architecture.

    `library` is a folder that `gemmsmith build` wrote. Without one, kernels are built on demand.
    """

    def __init__(self, which: int | str, library: str | os.PathLike[str] | None = None) -> None:
        self.simulated = isinstance(which, str)
        self.ordinal = None if isinstance(which, str) else which
        full_name = which if isinstance(which, str) else _native.gpu_architecture(which)
        self.architecture = hardware.architecture(full_name).name
        self.library = None if library is None else str(Path(library).resolve())
        self._folder: Path | None = None
        self._fusion = cache.UNFUSED
        self._siblings = {self._fusion: self}
        self._open(Path(self.library or cache.library(self.architecture, self.simulated)))

    def __repr__(self) -> str:
        if self.simulated:
            return f"the {self.architecture} simulator"
        return f"GPU {self.ordinal} ({self.architecture})"

    def fused(self, fusion: cache.Fusion) -> "Device":
        """The same device, with the kernels for calls that ask for these extras."""
        if self.library is None and fusion not in self._siblings:
            sibling = copy.copy(self)
            sibling._fusion = fusion
            sibling.build(())
            self._siblings[fusion] = sibling
        return self._siblings.get(fusion, self)

    def explain(self, call: _native.Call) -> list[Choice]:
        """Best first."""
        return [Choice(*row) for row in self.native.explain(call)]

    def build(self, kernels: Iterable[str]) -> None:
        """Builds kernels ahead of their calls, in parallel. A given library stays as it is."""
        if self.library is None:
            self._open(cache.library(self.architecture, self.simulated, kernels, self._fusion))

    def run(self, call: _native.Call, workspace: int, size: int, stream: int) -> None:
        try:
            self.native.run(call, workspace, size, stream)
        except _native.NotBuiltError:
            self.build(self.explain(call)[0].launched)
            self.native.run(call, workspace, size, stream)

    def _open(self, folder: Path) -> None:
        if folder != self._folder:
            which = self.architecture if self.ordinal is None else self.ordinal
            self.native = _native.Device(which, str(folder))
            self._folder = folder


shared = functools.cache(Device)  # for calls that are given no device
