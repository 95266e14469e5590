"""Builds each AMD target with each compiler, and prints the manual's table. Needs no GPU.

For example: python benchmarks/compilers.py --out DIR clang++-22 clang++-23 --whole gfx942
"""

import argparse
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tabulate import tabulate

from gemmsmith.inspection import code_object, errata
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.errors import BuildError
from gemmsmith_codegen.plan import planner


def sample(library: planner.Library) -> frozenset[str]:
    """For each pipeline and loader, the kernel nearest its register limit; and one helper."""
    by_pressure = sorted(library.plans, key=lambda each: each.registers / each.register_limit)
    heaviest = {(each.kernel.pipeline, each.loader): each.kernel.name for each in by_pressure}
    return frozenset((*heaviest.values(), library.helpers[0].name))


def faults(path: Path, architecture: str) -> Iterator[str]:
    if not path.stat().st_size:
        yield "left out"
        return
    if code_object.metadata(path)["private_segment_fixed_size"]:
        yield "with scratch"
    try:
        code = code_object.disassemble(path)
    except BuildError:  # llvm-objdump is older than the compiler
        yield "not disassembled"
        return
    if errata.violations(code, hardware.architecture(architecture).family):
        yield "with errata"


def cell(architecture: str, whole: bool, folder: Path) -> str:
    try:
        build.compiler(architecture)
    except BuildError as error:
        if needed := re.search(r"needs clang \d+", str(error)):
            return needed[0]
        raise
    request = planner.Request((architecture,))
    [library] = planner.libraries(request)
    names = frozenset(library.names) if whole else sample(library)
    emit.generate(replace(request, only=names), folder)
    build.compile_folder(folder, runtime=False)
    extent = f"**all {len(names)}**" if whole else f"sample of {len(names)}"
    objects = (folder / architecture / f"{name}.hsaco" for name in sorted(names))
    counts = Counter(fault for path in objects for fault in faults(path, architecture))
    return ", ".join((extent, *(f"{count} {fault}" for fault, count in counts.items())))


def main() -> None:
    amd = [x for x in hardware.architecture_names() if hardware.architecture(x).vendor == "amd"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compilers", nargs="+", help="names or paths of clang")
    parser.add_argument(
        "--out", type=Path, required=True, help="keeps the builds, so a run resumes"
    )
    parser.add_argument("--arch", nargs="+", choices=amd, default=amd, metavar="ARCH")
    parser.add_argument("--whole", nargs="+", default=(), metavar="ARCH", help="not just a sample")
    arguments = parser.parse_args()

    rows = []
    for architecture in arguments.arch:
        row = {"Target": architecture}
        for compiler in arguments.compilers:
            os.environ["GEMMSMITH_HIP_COMPILER"] = compiler
            name, whole = Path(compiler).name, architecture in arguments.whole
            folder = arguments.out / name / f"{architecture}{'' if whole else '-sample'}"
            row[name] = cell(architecture, whole, folder)
            print(architecture, name, row[name], file=sys.stderr, flush=True)
        rows.append(row)
    print(tabulate(rows, headers="keys", tablefmt="github"))


if __name__ == "__main__":
    main()
