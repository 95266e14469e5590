"""Reads a YAML file strictly, and checks its content against a typed schema."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from gemmsmith_codegen.errors import ConfigError, unknown

MAX_FILE_BYTES = 1 << 20
MAX_NODES = 200_000  # with aliases expanded
MAX_DEPTH = 16

Schema = TypeVar("Schema", bound=msgspec.Struct)


class Strict(msgspec.Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """The base of every schema."""


def content(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with path.open("rb") as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise ConfigError(f"larger than the limit of {limit} bytes; split it")
    return text


def read(path: Path) -> Any:
    """The file's content, with keys in lower case."""
    try:
        text = content(path)
        _check_events(text)
        loader = yaml.CSafeLoader(text)
        root = loader.get_single_node()
        if root is None:
            raise ConfigError("the file is empty")
        _check_nodes(root)
        return loader.construct_document(root)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        hint = "check its brackets and colons, and indent with plain spaces"
        raise ConfigError(f"{path}: {where}{error.problem}; {hint}") from None
    except yaml.reader.ReaderError as error:
        raise ConfigError(
            f"{path}: byte {error.position}: {error.reason}; save it as UTF-8"
        ) from None
    except ValueError as error:
        raise ConfigError(f"{path}: {' '.join(str(error).split())}") from None


def convert(value: Any, schema: type[Schema]) -> Schema:
    for key in value if isinstance(value, dict) else ():
        if key not in schema.__struct_fields__:
            raise unknown("key", str(key), schema.__struct_fields__)
    try:
        return msgspec.convert(value, schema)
    except msgspec.ValidationError as error:
        raise ConfigError(str(error).replace("$.", "")) from None


def _check_events(text: bytes) -> None:
    """The composer recurses in C, so depth is checked on the event stream."""
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if getattr(event, "tag", None):
            raise ConfigError("tags such as !!int are not allowed; remove them")
        if depth > MAX_DEPTH:
            raise ConfigError(f"nested deeper than the limit of {MAX_DEPTH} levels")


def _check_nodes(root: yaml.Node) -> None:
    pending = [root]
    for _ in range(MAX_NODES):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                line = key.start_mark.line + 1
                if not isinstance(key, yaml.ScalarNode):
                    raise ConfigError(f"line {line}: a key must be a name")
                key.value = key.value.lower()
                if key.value in seen:
                    raise ConfigError(f"line {line}: duplicate key {key.value!r}; remove one")
                seen.add(key.value)
                pending.append(value)
        if len(pending) > MAX_NODES:
            break
    raise ConfigError(f"more than the limit of {MAX_NODES} values with aliases expanded")
