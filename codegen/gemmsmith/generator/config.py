"""The choices: kernel configs, each a list of entries."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from gemmsmith.errors import ConfigError
from gemmsmith.generator import hardware, names, yaml_file
from gemmsmith.generator.kernel import PIPELINES
from gemmsmith.generator.yaml_file import Strict
from gemmsmith.paths import CONFIGS

Size = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Count = Annotated[int, msgspec.Meta(ge=1, le=32)]
Names = Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
MEMORY_OPS = ("store", "partial", "atomic")
EPILOGUES = ("lds", "direct")


class Entry(Strict, frozen=True):
    """One tile, for every combination of its lists. The planner chooses what is None."""

    tile: tuple[Size, Size, Size]
    ops: Names = ("gemm",)
    dtypes: Names = ("f16", "bf16")
    layouts: Names = ("rcr",)
    memory_ops: Names = ("store",)
    families: Names | None = None
    waves: tuple[Count, Count] | None = None
    instruction: str | None = None
    pipeline: str | None = None
    epilogue: str = "lds"
    output: str | None = None
    blocks_per_cu: Count | None = None
    stages: Count | None = None
    cluster: tuple[Count, Count] = (1, 1)


class _File(Strict, frozen=True):
    kernels: Annotated[list[Any], msgspec.Meta(min_length=1)]
    version: Literal[1] = 1


@dataclass(frozen=True)
class Config:
    path: Path
    entries: tuple[Entry, ...]


def load(path: Path) -> Config:
    content = yaml_file.read(path)
    entries = []
    where = str(path)
    try:
        for number, entry in enumerate(yaml_file.convert(content, _File).kernels, 1):
            where = f"{path}: entry {number}"
            entries.append(_normalised(yaml_file.convert(_listed(entry), Entry)))
    except ConfigError as error:
        raise ConfigError(f"{where}: {error}") from None
    return Config(path, tuple(entries))


@functools.cache
def general() -> Config:
    return load(CONFIGS / "kernels" / "general.yaml")


@functools.cache
def defaults() -> tuple[Config, ...]:
    paths = sorted((CONFIGS / "kernels").glob("*.yaml"))
    return (*(load(path) for path in paths if path != general().path), general())


def _listed(entry: Any) -> Any:
    """`dtypes: f16` means `dtypes: [f16]`."""
    if not isinstance(entry, dict):
        return entry
    lists = ("ops", "dtypes", "layouts", "memory_ops", "families")
    return {
        key: value.split(",") if key in lists and isinstance(value, str) else value
        for key, value in entry.items()
    }


def _normalised(entry: Entry) -> Entry:
    def each(kind: str, texts: tuple[str, ...], known: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names.spelled(kind, text, known) for text in texts))

    def optional(kind: str, text: str | None, known: tuple[str, ...]) -> str | None:
        return None if text is None else names.spelled(kind, text, known)

    instructions = dict.fromkeys(known.name for known in hardware.catalogue().instructions)
    families = dict.fromkeys(hardware.architecture(n).family for n in hardware.architecture_names())
    return msgspec.structs.replace(
        entry,
        ops=tuple(dict.fromkeys(map(names.parse_op, entry.ops))),
        dtypes=each("type", entry.dtypes, tuple(names.DTYPES)),
        layouts=each("layout", entry.layouts, names.LAYOUTS),
        memory_ops=each("memory operation", entry.memory_ops, MEMORY_OPS),
        families=entry.families and each("family", entry.families, tuple(families)),
        instruction=optional("instruction", entry.instruction, tuple(instructions)),
        pipeline=optional("pipeline", entry.pipeline, PIPELINES),
        epilogue=names.spelled("epilogue", entry.epilogue, EPILOGUES),
        output=optional("output type", entry.output, names.OUTPUTS),
    )
