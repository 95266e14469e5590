"""The element types and weight formats, from the tables that C++ includes too."""

import re
from dataclasses import dataclass

from gemmsmith_codegen.paths import CONFIGS


@dataclass(frozen=True)
class Type:
    """A row of configs/types.def, which explains the fields."""

    name: str
    size: int
    values: int
    uses: frozenset[str]
    accumulator: str
    output: str
    ocp_name: str
    fnuz_name: str

    @property
    def takes_formulas(self) -> bool:
        """Custom epilogues compute in f32, which would lose the bits of a wider type."""
        return "kDouble" not in self.uses

    def array_name(self, fp8: str | None) -> str:
        """Its name in NumPy and PyTorch, for an architecture's fp8 encoding."""
        return self.fnuz_name if fp8 == "fnuz" else self.ocp_name


def _rows(macro: str, table: str = "types.def") -> list[list[str]]:
    rows = re.findall(rf"(?m)^{macro}\((.*)\)", (CONFIGS / table).read_text())
    return [row.replace(" ", "").split(",") for row in rows]


def _type(row: list[str]) -> Type:
    name, size, values, uses, acc, out, _, ocp = row
    fnuz = {each: array for each, _, array in _rows("FNUZ")}.get(name, ocp)
    return Type(name, int(size), int(values), frozenset(uses.split("|")), acc, out, ocp, fnuz)


TYPES = {each.name: each for each in map(_type, _rows("TYPE"))}
ARRAY_TYPES = {name: each for name, each in TYPES.items() if "kCompute" not in each.uses}
WEIGHT_BITS = {name: int(bits) for name, bits, _ in _rows("FORMAT", "weights.def")}


def with_uses(*uses: str) -> tuple[str, ...]:
    """The names of the types that have all of these uses."""
    return tuple(name for name, each in TYPES.items() if each.uses >= set(uses))
