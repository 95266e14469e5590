"""Finds the problems in a file: the rows of a table, or the calls in a library's log."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from gemmsmith.cli.operands import Shape
from gemmsmith.cli.shape_files import columns, logs
from gemmsmith.cli.shape_files.columns import Cells
from gemmsmith_codegen.config import yaml_file
from gemmsmith_codegen.errors import ConfigError

MAX_BYTES = 64 << 20  # a log has a line for every call
MAX_LINES = 100_000  # distinct lines
# A row that begins with a spreadsheet's error is no comment.
_COMMENT = re.compile(r"\s*(#(?![A-Z/0]+[!?]|N/A)|sep=|```)")
_SIZES = re.compile(r'\b\d+("?[,;\t| ]+"?\d+){2}')
_DELIMITERS = ",;\t| "


def read(path: Path, **defaults: list[str]) -> list[tuple[str, Shape]]:
    """Returns each distinct problem with its file and line.

    `defaults` has values for the columns that a row leaves open. The row takes each in turn.
    """
    choices = [[(key, x) for x in values] for key, values in defaults.items() if values]
    shapes: dict[Shape, str] = {}
    lacking: dict[str, str] = {}
    try:
        text = yaml_file.content(path, MAX_BYTES).decode("utf-8-sig")
        for number, cells, is_log in _records(text):
            where = f"{path}: line {number}"
            try:
                for chosen in product(*choices):
                    for shape in columns.shapes(cells, dict(chosen), is_log):
                        shapes.setdefault(shape, where)
            except ValueError as error:
                if not (is_log and isinstance(error, columns.NoSuchType)):
                    raise ConfigError(f"line {number}: {error}") from None
                lacking.setdefault(str(error), where)  # the program made other calls too
        for cause, where in lacking.items():
            print(f"gemmsmith: {where} and its like are left out: {cause}", file=sys.stderr)
        if not shapes:
            raise ConfigError("there is no shape; write a header m,n,k and a line for each")
    except UnicodeError as error:
        raise ConfigError(f"{path}: {error}; save it as UTF-8") from None
    except ValueError as error:
        raise ConfigError(f"{path}: {error}") from None
    return [(where, shape) for shape, where in shapes.items()]


def _records(text: str) -> Iterator[tuple[int, Cells, bool]]:
    """Yields each record's line number, its cells, and whether it came from a library's log."""
    lines = [
        "" if _COMMENT.match(line) or not line.strip(",;|:- \t\n") else line
        for line in io.StringIO(re.sub('" +(?=[,;\t\n])', '"', text), newline=None)
    ]
    if len(set(lines)) > MAX_LINES:
        raise ConfigError(f"more than the limit of {MAX_LINES} different lines; split it")
    log, is_log, first_text, first_sizes = logs.Log(), False, 0, 0
    for number, line in enumerate(lines, 1):
        try:
            calls = log.calls(line)
        except ValueError as error:
            raise ConfigError(f"line {number}: {error}") from None
        if calls is not None:
            is_log |= bool(line)
            yield from ((number, cells, True) for cells in calls)
        elif not (delimiter := _delimiter(line)):
            first_text = first_text or number
            first_sizes = first_sizes or number * bool(_SIZES.search(line))
        elif is_log or not first_sizes:  # a title may stand above the header, but a problem may not
            yield from _table(lines, number - 1, delimiter)
            return
    if first_text and not is_log:
        cause = "the first line must name the columns, with at least m, n and k"
        raise ConfigError(f"line {first_sizes or first_text}: {cause}")


def _delimiter(line: str) -> str | None:
    """The delimiter that makes this line a header, if any does."""
    for delimiter in _DELIMITERS:
        cells = [cell.strip('" \t\n') for cell in line.split(delimiter)]
        is_prose = delimiter == " " and not re.fullmatch(r"[\w\s]*", line)
        if columns.is_header(cells) and not is_prose:
            return delimiter
    return None


def _table(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, Cells, bool]]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    header, number, seen = list[str](), start, set[tuple[str, ...]]()
    try:
        for row in filter(None, reader):
            number, cells = start + reader.line_num, tuple(cell.strip() for cell in row)
            if columns.is_header(cells):  # files may have been joined
                header, seen = columns.header(cells), set()
            elif any(cells[len(header) :]):
                raise ConfigError(f"there are {len(cells)} values for {len(header)} columns")
            elif any(cells) and cells not in seen and cells[0].lower() != "total":
                seen.add(cells)
                yield number, dict(zip(header, cells, strict=False)), False
    except csv.Error as error:
        raise ConfigError(f"line {number}: in the next row, {error}; check its quotes") from None
    except ValueError as error:
        raise ConfigError(f"line {number}: {error}") from None
