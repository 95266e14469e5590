"""Custom epilogues: a named expression over the accumulator and a few inputs."""

import ast
import functools
import keyword
import re
from collections.abc import Mapping

from gemmsmith_codegen.config import expressions, names
from gemmsmith_codegen.errors import ConfigError

KINDS = ("scalar", "row", "column", "matrix")
MAX_INPUTS = 4  # must equal kMaxInputs in arguments.hpp
STORES = ("lds", "direct")  # what an entry's `epilogue` may name besides a custom one
_PLAIN, _GATED = ("acc",), ("gate", "up")


class Epilogue:
    """`inputs` maps names to kinds: a `scalar`, a value for each `row` or `column`, a `matrix`.

    The expression has `acc`, the GEMM's result. One that has `gate` and `up` instead is gated: they
    are the left and right half of that result, and the output has half its columns.
    """

    def __init__(self, name: str, expression: str, inputs: Mapping[str, str] | None = None) -> None:
        self.name = _identifier("an epilogue", name, STORES)
        reserved = (*_PLAIN, *_GATED, *expressions.FUNCTIONS)
        self.inputs = {
            _identifier("an input", key, reserved): names.spelled("kind of input", kind, KINDS)
            for key, kind in (inputs or {}).items()
        }
        if len(self.inputs) != len(inputs or {}):
            raise ConfigError(f"two of the inputs {list(inputs or {})} differ only in letter case")
        if len(self.inputs) > MAX_INPUTS:
            raise ConfigError(f"{len(self.inputs)} inputs are more than the limit of {MAX_INPUTS}")
        syntax = expressions.syntax(expression)
        used = expressions.names_in(syntax)
        results = _GATED if used & set(_GATED) else _PLAIN
        self.gated_parts = len(results)
        self.tree = expressions.tree(syntax, (*results, *self.inputs))
        for unused in self.inputs.keys() - used:
            raise ConfigError(f"the expression does not use the input {unused}; remove it")
        parameters = ", ".join(f"{key}: {kind}" for key, kind in self.inputs.items())
        self.definition = f"{self.name}({parameters}) = {ast.unparse(syntax)}"

    def __repr__(self) -> str:
        return self.definition

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Epilogue) and self.definition == other.definition

    def __hash__(self) -> int:
        return hash(self.definition)


@functools.cache
def defined_by(definition: str) -> Epilogue:
    """The inverse of `Epilogue.definition`."""
    head, _, expression = definition.partition(" = ")
    return Epilogue(head.partition("(")[0], expression, dict(re.findall(r"(\w+): (\w+)", head)))


def normalised(name: str) -> str:
    """Names of epilogues and inputs are case-insensitive."""
    return name.strip().lower()


def _identifier(what: str, text: str, reserved: tuple[str, ...]) -> str:
    name = normalised(text)
    if not re.fullmatch("[a-z][a-z0-9_]{0,31}", name):
        raise ConfigError(
            f"{text!r} cannot name {what}: use a letter, then up to 31 letters, digits or _"
        )
    if name in reserved or keyword.iskeyword(name):
        raise ConfigError(f"{name} cannot name {what}, since it is reserved; choose another name")
    return name


SWIGLU = Epilogue("swiglu", "silu(gate) * up")
