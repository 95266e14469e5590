"""--shapes: reads a CSV file of problems, and finds the kernels that they select."""

import csv
import difflib
import io
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmsmith import build
from gemmsmith.calls.device import Device
from gemmsmith.cli.operands import Operands, Shape
from gemmsmith.errors import ConfigError, unknown
from gemmsmith.generator import hardware, names, plan, render, yaml_file

_COLUMNS = ("m", "n", "k", "op", "count", "dtype", "out_dtype", "layout")
_COUNTED = {"gemm": "batch", "batched": "batch", "grouped_m": "ragged_m", "grouped_k": "ragged_k"}


def narrowed(request: plan.Request, paths: list[Path]) -> plan.Request:
    """Asks the runtime itself, through tables that list the kernels without their code."""
    shapes = {f"{path}: line {n}": shape for path in paths for n, shape in read(path).items()}
    selected = set()
    with tempfile.TemporaryDirectory() as folder:
        manifest = render.generate(replace(request, only=frozenset()), Path(folder))
        build.compile_folder(Path(folder), code_objects=False, simulator=True, runtime=False)
        for name in manifest["architectures"]:
            device, architecture = Device(name, folder), hardware.architecture(name)
            for line, shape in shapes.items():
                if not hardware.instructions_for(architecture, names.parse_dtype(shape.dtype)):
                    continue
                try:
                    choices = Operands.of(shape, name).prepare(device).choices()
                except (ValueError, TypeError, RuntimeError, MemoryError) as error:
                    cause = str(error).split(". Run: ")[0]  # it names the temporary folder
                    raise ConfigError(f"{line}: {cause}") from None
                selected |= {(name, kernel) for choice in choices[:1] for kernel in choice.launched}
    return replace(request, selected=frozenset(selected))


def read(path: Path) -> dict[int, Shape]:
    """By line number. Columns that mean nothing here, such as a name, are passed over."""
    shapes, header, where = {}, list[str](), str(path)
    try:
        for number, cells in _rows(yaml_file.content(path).decode("utf-8-sig")):
            where = f"{path}: line {number}"
            if not header:
                header = _checked_header(cells)
            elif any(cells[len(header) :]):
                raise ConfigError(f"there are {len(cells)} values for {len(header)} columns")
            else:
                shapes[number] = _shape({k: v for k, v in zip(header, cells, strict=False) if v})
        if not shapes:
            raise ConfigError("there is no shape; write a header m,n,k and a line for each")
    except UnicodeError as error:
        raise ConfigError(f"{path}: {error}; save it as UTF-8") from None
    except csv.Error as error:
        raise ConfigError(f"{where}: in the next row, {error}; check its quotes") from None
    except ValueError as error:
        raise ConfigError(f"{where}: {error}") from None
    return shapes


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """Those that hold something, with their line numbers."""
    lines = [
        "" if line.lstrip().startswith(("#", "sep=")) or not line.strip(",; \t\n") else line
        for line in io.StringIO(re.sub('" +', '"', text), newline=None)
    ]
    delimiter = max(",;\t", key=next(filter(None, lines), "").count)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    for row in filter(None, reader):
        yield reader.line_num, [cell.strip().lower() for cell in row]


def _checked_header(cells: list[str]) -> list[str]:
    if not {"m", "n", "k"} <= set(cells):
        raise ConfigError("the first line must name the columns, with at least m, n and k")
    for cell in cells:
        if cell in _COLUMNS and cells.count(cell) > 1:
            raise ConfigError(f"duplicate column {cell!r}; remove one")
        if cell not in _COLUMNS and difflib.get_close_matches(cell, _COLUMNS, cutoff=0.75):
            raise unknown("column", cell, _COLUMNS)
    return cells


def _shape(cells: dict[str, str]) -> Shape:
    def size(column: str, default: str = "") -> int:
        text = cells.get(column, default).removesuffix(".0")  # pandas, in a column with gaps
        if not (text.isdecimal() and int(text) < 2**31):
            raise ConfigError(f"{column} is {text!r}, but must be a plain number below 2^31")
        return int(text)

    op = names.spelled("operation", cells.get("op", "gemm"), tuple(_COUNTED))
    count: dict[str, Any] = {_COUNTED[op]: size("count", "1" if op == "gemm" else "")}
    return Shape(
        size("m"),
        size("n"),
        size("k"),
        dtype=names.parse_dtype(cells.get("dtype", "f16")).name,
        out_dtype=cells.get("out_dtype"),
        layout=names.spelled("layout", cells.get("layout", "rcr"), names.LAYOUTS[:-1]),
        **count,
    )
