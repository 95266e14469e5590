"""The inspect command."""

import json
import sys
import tempfile
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from tabulate import tabulate

from gemmsmith.cli import kernels
from gemmsmith.inspection import errata, report

_LEGEND = """waves: on one SIMD. conflicts: LDS cycles that a block loses in one K tile.
From matrix on: one wave's instructions in one trip of the main loop. other: VALU, accumulator
moves and scratch. cover: the fewest matrix instructions between a load and the wait for it."""


def run_inspect(arguments: Namespace) -> int:
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.out or Path(temporary)
        found = report.inspect(kernels.request(arguments), folder)
        violations = [
            (f"{name}/{kernel}", each)
            for name in found
            for kernel, broken in errata.check_folder(folder, name).items()
            for each in broken
        ]
    if arguments.json:
        described = {name: list(map(asdict, reports)) for name, reports in found.items()}
        broken = [{"kernel": kernel, **asdict(each)} for kernel, each in violations]
        print(json.dumps({"architectures": described, "violations": broken}, indent=1))
    else:
        for name, reports in found.items():
            print(tabulate([_row(name, each) for each in reports], headers="keys"), end="\n\n")
        print(_LEGEND)
    for kernel, each in violations:
        print(f"gemmsmith: {kernel} breaks the rule {each}", file=sys.stderr)
    return 1 if violations else 0


def _row(architecture: str, each: report.Report) -> dict[str, object]:
    loop = each.loop
    return {
        architecture: each.name,
        "VGPR": each.vgprs,
        "AGPR": each.agprs,
        "SGPR": each.sgprs,
        "scratch": each.scratch_bytes,
        "LDS": each.lds_bytes,
        "waves": each.waves_per_simd,
        "conflicts": each.bank_conflicts,
        "matrix": loop.matrix,
        "reads": loop.lds_reads,
        "writes": loop.lds_writes,
        "loads": loop.loads,
        "other": loop.other_vector,
        "cover": loop.load_cover,
    }
