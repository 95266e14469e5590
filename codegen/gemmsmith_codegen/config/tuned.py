"""Tuned tables: for single problems, the kernel that was measured to be the fastest."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
import yaml

from gemmsmith_codegen.config import hardware, names, yaml_file
from gemmsmith_codegen.config.types import TYPES
from gemmsmith_codegen.config.yaml_file import Strict
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.files import write_atomically

Size = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class Problem(Strict, frozen=True, kw_only=True, omit_defaults=True):
    """A problem as the runtime sees it: D is row-major, unless M is ragged or N is gated."""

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
    scales: Literal["blocks", "mx"] | None = None
    weights: str | None = None
    activation: Literal["swiglu"] | None = None  # the others do not change the kernel

    @property
    def description(self) -> str:
        count = f", {self.grouping} {self.count}" * (self.count > 1)
        sizes = f"{self.m}x{self.n}x{self.k}"
        return f"{sizes} ({self.dtype}, {self.layout}{count}) on {self.architecture}"

    @property
    def op(self) -> str:
        return "gemm" if self.grouping == "batch" else "grouped"

    @property
    def scaling(self) -> str | None:
        return self.scales or self.types.own_scales

    @property
    def stored_k(self) -> int:
        """The runtime counts elements, and one of fp4 is a pair of values."""
        return -(-self.k // TYPES[self.types.a].values)

    @property
    def types(self) -> names.Dtype:
        return names.DTYPES[self.dtype]

    @property
    def k_major(self) -> tuple[bool, bool]:
        """Whether A and B are K-major. A single row or column counts as K-major."""
        return self.m == 1 or self.layout[0] == "r", self.n == 1 or self.layout[1] == "c"


class Entry(Problem, frozen=True, kw_only=True):
    kernel: str | None  # None if the cost model's choice was the fastest
    split_k: Annotated[int, msgspec.Meta(ge=1, le=4096)]
    microseconds: float
    width: Size | None = None  # the tile's N after narrowing


_Problem = TypeVar("_Problem", bound=Problem)


class _Table(Strict, frozen=True):
    version: Literal[1]
    entries: list[Entry]


def default_path() -> Path:
    """Where `tune` writes, and builds read, unless they are told otherwise."""
    if named := os.environ.get("GEMMSMITH_TUNED"):
        return Path(named)
    home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(home, "gemmsmith", "tuned.yaml")


def default_if_present() -> Path | None:
    try:
        return default_path() if default_path().exists() else None
    except (RuntimeError, OSError):  # the user has no home folder, or may not enter it
        return None


def load_all(paths: Iterable[Path]) -> tuple[Entry, ...]:
    """Merges the tables. If several have the same problem, the last one wins."""
    return tuple({key: each for path in paths for key, each in load(path).items()}.values())


def load(path: Path) -> dict[Problem, Entry]:
    content = yaml_file.read(path)
    try:
        entries = [normalised(entry) for entry in yaml_file.convert(content, _Table).entries]
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return {_problem_of(entry): entry for entry in entries}


def load_if_present(path: Path) -> dict[Problem, Entry]:
    return load(path) if path.exists() else {}


def save(path: Path, entries: dict[Problem, Entry]) -> None:
    table = msgspec.to_builtins(_Table(version=1, entries=list(entries.values())))
    text = yaml.safe_dump(table, sort_keys=False, default_flow_style=None, width=1000)
    if len(text) > yaml_file.MAX_FILE_BYTES:
        raise ConfigError(f"{path} would pass the limit of {yaml_file.MAX_FILE_BYTES} bytes")
    write_atomically(path.resolve(), text.encode(), durable=True)  # through a symlink, not over it


def normalised(entry: _Problem) -> _Problem:
    dtype, m, n = names.parse_dtype(entry.dtype), entry.m, entry.n
    layout = names.spelled("layout", entry.layout, names.LAYOUTS[:-1])
    if layout[2] == "c" and min(m, n) > 1 and entry.grouping != "ragged_m" and not entry.activation:
        (dtype, layout), m, n = names.row_major_output(dtype, layout), n, m
    architecture = entry.architecture
    with contextlib.suppress(ConfigError):  # the table still opens, and builds report the entry
        architecture = hardware.architecture(architecture).name
    return msgspec.structs.replace(
        entry,
        architecture=architecture,
        m=m,
        n=n,
        dtype=dtype.name,
        out_dtype=names.spelled("output type", entry.out_dtype, names.STORED),
        layout=layout,
        scales=None if dtype.own_scales else entry.scales,
        weights=entry.weights and names.parse_weights(entry.weights),
    )


def _problem_of(entry: Entry) -> Problem:
    return Problem(**{field: getattr(entry, field) for field in Problem.__struct_fields__})
