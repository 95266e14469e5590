"""Writes the pages that come from the configs: python docs/generate.py."""

import json
import re
from pathlib import Path

from tabulate import tabulate

from gemmsmith_codegen.config import hardware, kernel_sets, names
from gemmsmith_codegen.plan import planner

_VERIFIED = {"amd": "simulated, compiled", "nvidia": "simulated, run on an H100"}
# The types and scales that each column promises.
_COLUMNS = {
    **{name: [(name, None)] for name in ("f16", "bf16", "f32", "f64")},
    **{name: [(name, None), (name, "blocks")] for name in ("i8", "fp8")},
    "MX": [("fp8", "mx"), ("fp4", "mx")],
}


def _row(library: planner.Library) -> dict[str, str]:
    architecture = library.architecture
    row = {"Architecture": architecture.name, "Family": architecture.family}
    general = [each.kernel for each in library.plans if each.kernel.layout == "any"]
    for name, kinds in _COLUMNS.items():
        for element, scales in kinds:
            dtype = names.DTYPES[element]
            own = (each for each in general if (each.dtype, each.scales) == (dtype, scales))
            forms = {(each.op, each.memory_op) for each in own}
            instructions = hardware.instructions_for(architecture, dtype, scales)
            assert len(forms) == (4 if instructions else 0), f"{architecture.name} lacks {name}"
        encoding = f" ({architecture.fp8})" if name == "fp8" else ""
        row[name] = instructions[0].name + encoding if instructions else "-"
    return row | {"Verified": _VERIFIED[architecture.vendor]}


def pages() -> dict[Path, str]:
    rows = map(_row, planner.libraries(planner.Request(hardware.architecture_names())))
    folder = Path(__file__).parent
    table = f"<!-- generated -->\n\n{tabulate(rows, 'keys', 'github')}\n\n<!-- end -->"
    support = folder / "support.md"
    return {
        support: re.sub("(?s)<!-- generated -->.*<!-- end -->", table, support.read_text()),
        folder / "config.schema.json": json.dumps(kernel_sets.schema(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
