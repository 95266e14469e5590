"""Kernel configs: lists of entries that say which tiles to build."""

import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from gemmsmith_codegen.config import hardware, names, yaml_file
from gemmsmith_codegen.config.epilogues import KINDS, STORES, SWIGLU, Epilogue
from gemmsmith_codegen.config.names import PIPELINES
from gemmsmith_codegen.config.yaml_file import Strict
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.paths import CONFIGS

Size = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Count = Annotated[int, msgspec.Meta(ge=1, le=32)]
Names = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
MEMORY_OPS = ("store", "partial", "atomic")
_LISTS = ("ops", "dtypes", "layouts", "memory_ops", "families", "weights")


class Entry(Strict, frozen=True):
    """One tile, for every combination of its lists. The planner chooses what is None."""

    tile: tuple[Size, Size, Size]
    ops: Names = ("gemm",)
    dtypes: Names = ("f16", "bf16")
    layouts: Names = ("rcr",)
    memory_ops: Names = ("store",)
    families: Names | None = None
    waves: tuple[Count, Count] | None = None
    k_waves: Count = 1
    instruction: str | None = None
    pipeline: str | None = None
    epilogue: str = "lds"
    scales: str | None = None
    weights: Names | None = None
    group: Literal[32, 128] = 128
    output: str | None = None
    blocks_per_cu: Count | None = None
    stages: Count | None = None
    cluster: tuple[Count, Count] = (1, 1)
    teams: Literal[1, 2] = 1


class _Epilogue(Strict, frozen=True):
    """An expression over acc, or gate and up, and over inputs: scalar, row, column or matrix."""

    expression: str
    inputs: dict[str, str] = msgspec.field(default_factory=dict)


class _File(Strict, frozen=True):
    kernels: tuple[Any, ...] = ()
    epilogues: dict[str, Any] = msgspec.field(default_factory=dict)
    version: Literal[1] = 1


@dataclass(frozen=True)
class Config:
    path: Path
    entries: tuple[Entry, ...]
    epilogues: dict[str, Epilogue]


def load(path: Path) -> Config:
    content = yaml_file.read(path)
    entries = []
    epilogues: dict[str, Epilogue] = {}
    where = str(path)
    try:
        file = yaml_file.convert(content, _File)
        if not file.kernels and not file.epilogues:
            raise ConfigError("it has no `kernels` and no `epilogues`; add an entry")
        for name, given in file.epilogues.items():
            where = f"{path}: epilogue {name!r}"
            fields = yaml_file.convert(given, _Epilogue)
            epilogue = Epilogue(name, fields.expression, fields.inputs)
            if epilogue.name in (SWIGLU.name, *epilogues):
                raise ConfigError("there is already one of this name; choose another")
            epilogues[epilogue.name] = epilogue
        for number, entry in enumerate(file.kernels, 1):
            where = f"{path}: entry {number}"
            entries.append(parse_entry(entry, tuple(epilogues)))
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None
    return Config(path, tuple(entries), epilogues)


def parse_entry(keys: Any, epilogues: tuple[str, ...] = ()) -> Entry:
    return _normalised(yaml_file.convert(_listed(keys), Entry), epilogues)


def load_all(paths: Iterable[Path]) -> tuple[Config, ...]:
    """Loads the configs of one library, which must agree on what each epilogue name means."""
    configs = tuple(map(load, {path.resolve(): path for path in paths}.values()))
    for first, second in combinations(configs, 2):
        for name, epilogue in first.epilogues.items():
            if second.epilogues.get(name, epilogue) != epilogue:
                raise ConfigError(
                    f"{first.path} and {second.path} define the epilogue {name} differently; "
                    "rename one"
                )
    return configs


def load_epilogues(path: str | os.PathLike[str]) -> dict[str, Epilogue]:
    """The custom epilogues of a config, by name."""
    return load(Path(path)).epilogues


@functools.cache
def general() -> Config:
    return load(CONFIGS / "kernels" / "general.yaml")


@functools.cache
def defaults() -> tuple[Config, ...]:
    paths = sorted((CONFIGS / "kernels").glob("*.yaml"))
    return (*(load(path) for path in paths if path != general().path), general())


def schema() -> dict[str, Any]:
    """A JSON Schema of a config in its plain spelling."""
    entry = msgspec.json.schema(Entry)["$defs"]["Entry"]
    for key, known in _vocabulary().items():
        name = {"enum": list(known)}
        entry["properties"][key] = {"type": "array", "items": name} if key in _LISTS else name
    file = msgspec.json.schema(_File)["$defs"]["_File"]
    file["properties"]["kernels"]["items"] = entry
    epilogue = msgspec.json.schema(_Epilogue)["$defs"]["_Epilogue"]
    epilogue["properties"]["inputs"]["additionalProperties"] = {"enum": list(KINDS)}
    file["properties"]["epilogues"]["additionalProperties"] = epilogue | {"title": "Epilogue"}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **file,
        "title": "gemmsmith config",
    }


def _listed(entry: Any) -> Any:
    """`dtypes: f16` means `dtypes: [f16]`, and `tile: 64x64x32` means `tile: [64, 64, 32]`."""
    if not isinstance(entry, dict):
        return entry
    listed = dict(entry)
    for key, value in entry.items():
        if key in _LISTS and isinstance(value, str):
            listed[key] = re.split("[,;]", value)
        elif isinstance(value, str) and re.fullmatch(r"\d+([xX]\d+)+", value):
            listed[key] = [int(size) for size in value.lower().split("x")]
    return listed


@functools.cache
def _vocabulary() -> dict[str, tuple[str, ...]]:
    """The names that each key takes."""
    families = (hardware.architecture(name).family for name in hardware.architecture_names())
    return {
        "ops": names.OPS,
        "dtypes": tuple(names.DTYPES),
        "layouts": names.LAYOUTS,
        "memory_ops": MEMORY_OPS,
        "families": tuple(dict.fromkeys(families)),
        "instruction": tuple(
            dict.fromkeys(each.name for each in hardware.catalogue().instructions)
        ),
        "pipeline": PIPELINES,
        "scales": names.SCALES,
        "weights": names.WEIGHTS,
        "output": names.OUTPUTS,
    }


def _normalised(entry: Entry, epilogues: tuple[str, ...]) -> Entry:
    changes: dict[str, Any] = {}
    for key, known in (_vocabulary() | {"epilogue": (*STORES, SWIGLU.name, *epilogues)}).items():
        given = getattr(entry, key)
        if isinstance(given, str):
            changes[key] = names.spelled(key, given, known)
        elif given:
            changes[key] = tuple(
                dict.fromkeys(names.spelled(f"name in {key}", x, known) for x in given)
            )
    changes["ops"] = tuple(dict.fromkeys(map(names.parse_op, changes["ops"])))
    return msgspec.structs.replace(entry, **changes)
