"""Tuned tables: for single problems, the kernel that was measured to be the fastest."""

import os
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import yaml

from gemmsmith.errors import ConfigError
from gemmsmith.generator import names, yaml_file
from gemmsmith.generator.yaml_file import Strict

Size = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class Problem(Strict, frozen=True):
    """In the form that the runtime sees: D is row-major, except where M is ragged."""

    architecture: str
    compute_units: Size
    grouping: Literal["batch", "ragged_m", "ragged_k"]
    count: Size
    m: Size
    n: Size
    k: Size
    dtype: str
    out_dtype: str
    layout: str

    @property
    def types(self) -> names.Dtype:
        return names.DTYPES[self.dtype]

    @property
    def k_major(self) -> tuple[bool, bool]:
        """A single row or column counts as lying along K."""
        return self.m == 1 or self.layout[0] == "r", self.n == 1 or self.layout[1] == "c"


class Entry(Problem, frozen=True):
    kernel: str | None  # None if the cost model's choice was the fastest
    split_k: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    microseconds: float
    width: Size | None = None  # to which the tile is narrowed


class _Table(Strict, frozen=True):
    version: Literal[1]
    entries: list[Entry]


def default_path() -> Path:
    """Where `tune` writes, and builds read, unless they are told otherwise."""
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("GEMMSMITH_TUNED") or home / "gemmsmith" / "tuned.yaml")


def default_if_present() -> Path | None:
    return default_path() if default_path().exists() else None


def load(path: Path) -> dict[Problem, Entry]:
    content = yaml_file.read(path)
    try:
        entries = [_normalised(entry) for entry in yaml_file.convert(content, _Table).entries]
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return {_problem_of(entry): entry for entry in entries}


def load_if_present(path: Path) -> dict[Problem, Entry]:
    return load(path) if path.exists() else {}


def save(path: Path, entries: dict[Problem, Entry]) -> None:
    """Leaves the old table or the new one, whenever it is interrupted."""
    table = msgspec.to_builtins(_Table(version=1, entries=list(entries.values())))
    text = yaml.safe_dump(table, sort_keys=False, default_flow_style=None, width=1000)
    if len(text) > yaml_file.MAX_FILE_BYTES:
        raise ConfigError(f"{path} would pass the limit of {yaml_file.MAX_FILE_BYTES} bytes")
    draft = path.with_name(f".{path.name}.draft")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _normalised(entry: Entry) -> Entry:
    return msgspec.structs.replace(
        entry,
        architecture=entry.architecture.lower(),
        dtype=names.parse_dtype(entry.dtype).name,
        out_dtype=names.spelled("output type", entry.out_dtype, names.OUTPUTS),
        layout=names.spelled("layout", entry.layout, names.LAYOUTS[:-1]),
    )


def _problem_of(entry: Entry) -> Problem:
    return Problem(**{field: getattr(entry, field) for field in Problem.__struct_fields__})
