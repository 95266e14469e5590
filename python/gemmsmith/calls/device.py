"""A GPU or a simulator, with the kernels of its architecture."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from gemmsmith import _native
from gemmsmith.calls import gpus
from gemmsmith.libraries import cache, prebuilt
from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.config.types import ARRAY_TYPES, TYPES

# By their names in NumPy and PyTorch.
ELEMENTS = {name: x for x in ARRAY_TYPES.values() for name in (x.ocp_name, x.fnuz_name)}
ELEMENTS["float4_e2m1fn"] = TYPES["fp4"]  # NumPy's, before it is paired


class Choice(NamedTuple):
    """One way to run a call; see gemmsmith_choice in the C header."""

    kernel: str
    stream_k: bool
    helpers: list[str]
    split_k: int
    packs_a: bool
    packs_b: bool
    workspace_bytes: int
    modelled_microseconds: float
    width: int
    tile: tuple[int, int, int]

    @property
    def request(self) -> str:
        """The value of `kernel` that asks for this choice, beside its `split_k`."""
        return f"{self.kernel}:{self.width}{':stream' * self.stream_k}"

    @property
    def launched(self) -> list[str]:
        return [name for name in (self.kernel, *self.helpers) if name]


class Device:
    """`Device(0)` is the first GPU, and `Device("gfx942")` the simulator of that architecture.

    `library` is a folder that `gemmsmith build` wrote. Without one, kernels come from a
    prebuilt library, if there is one that has them, and are otherwise built on demand.
    """

    def __init__(self, which: int | str, library: str | os.PathLike[str] | None = None) -> None:
        self.simulated = isinstance(which, str)
        self.ordinal = None if isinstance(which, str) else which
        self.architecture = architecture_of(which).name
        self.which = self.architecture if self.ordinal is None else self.ordinal
        self.library = None if library is None else str(Path(library).resolve())
        self._folder: Path | None = None
        self._fusion = cache.UNFUSED
        found = self.library or prebuilt.folder(self.architecture, self.simulated)
        self._is_cached = found is None
        self._siblings = {self._fusion: self} if self._is_cached else {}
        self._open(Path(found or cache.library(self.architecture, self.simulated)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.which, self.library)

    def __repr__(self) -> str:
        if self.simulated:
            return f"the {self.architecture} simulator"
        return f"GPU {self.ordinal} ({self.architecture})"

    def fused(self, fusion: cache.Fusion) -> "Device":
        """The same device, with the kernels for calls that ask for these extras."""
        if self.library is None and fusion not in self._siblings:
            sibling = object.__new__(Device)
            vars(sibling).update(vars(self), _fusion=fusion, _is_cached=True)
            sibling.build(())
            self._siblings[fusion] = sibling
        return self._siblings.get(fusion, self)

    def serving(self, check: Callable[[_native.Device], object], fusion: cache.Fusion) -> "Device":
        """This device if its prebuilt library passes a call's check, and else `fused`."""
        if not self._is_cached:
            with contextlib.suppress(_native.NotBuiltError):
                check(self.native)
                return self
        return self.fused(fusion)

    def explain(self, call: _native.Call) -> list[Choice]:
        """The ways to run the call, best first."""
        return [Choice(*row) for row in self.native.explain(call)]

    def build(self, kernels: Iterable[str]) -> None:
        """Builds kernels ahead of their calls, in parallel. A prebuilt library stays as it is."""
        if self._is_cached:
            self._open(cache.library(self.architecture, self.simulated, kernels, self._fusion))

    def built_choices(self, call: _native.Call, count: int | None = 1) -> list[Choice]:
        """Builds and returns the best choices. Kernels that spill drop out, so it repeats."""
        built = None
        while (choices := self.explain(call)[:count]) != built:
            self.build(name for choice in choices for name in choice.launched)
            built = choices
        return choices

    def build_family(self, call: _native.Call, layout: str) -> None:
        """Builds all the kernels that calls of this type and layout can select."""
        from gemmsmith.libraries import family  # a warm cache never needs the generator

        if self._is_cached:
            self.build(family.kernels(self.architecture, self._fusion, layout, self.explain(call)))

    def build_relatives(
        self, chosen: Callable[[_native.Device], list[str]], helpers: Iterable[str]
    ) -> None:
        """Builds the kernels that a call has `chosen` and, on a GPU, those for its other sizes."""
        from gemmsmith.libraries import family

        built = None
        while self._is_cached and (names := chosen(self.native)) != built:  # some may spill
            others = (
                () if self.simulated else family.relatives(self.architecture, self._fusion, names)
            )
            self.build({*names, *others, *helpers})
            built = names

    def _open(self, folder: Path) -> None:
        if folder != self._folder:
            self.native = _native.Device(self.which, str(folder))
            self._folder = folder


shared = functools.cache(Device)  # for calls that are given no Device


@functools.cache
def architecture_of(which: int | str) -> hardware.Architecture:
    """The architecture of a GPU or a simulator, found without building anything."""
    name = which if isinstance(which, str) else gpus.architecture(which)
    return hardware.architecture(name)


def choose(place: int | str | None, dtype: str, given: object, arch: str | None) -> int | str:
    """The GPU or the simulator that runs a call.

    `place` is where its tensors are, a GPU's number or "cpu", and None for NumPy arrays. `dtype`
    is that of A, and `given` the number or architecture in the caller's `device`.
    """
    if given is None:
        element = ELEMENTS.get(dtype)
        is_ocp = element and element.uses & {"kFp8", "kMx"} and "fnuz" not in dtype
        given = place if isinstance(place, int) else arch or ("gfx950" if is_ocp else "gfx942")
    if not isinstance(given, int | str):
        raise TypeError(
            "device must be a GPU's number, an architecture or a gemmsmith.Device, "
            f"not {type(given).__module__}.{type(given).__name__}"
        )
    label = f"GPU {given}" if isinstance(given, int) else f"the {given} simulator"
    if place not in (None, given if isinstance(given, int) else "cpu"):
        where = "the CPU" if place == "cpu" else f"GPU {place}"
        raise ValueError(f"a is on {where}, but the device is {label}")
    if arch and hardware.architecture(arch).name != architecture_of(given).name:
        raise ValueError(f"arch is {arch}, but this call runs on {label}")
    return given
