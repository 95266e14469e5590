"""The commands that work on sets of kernels: generate, build, list and schema."""

import json
import shutil
import sys
from argparse import Namespace
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from gemmsmith.libraries import replan
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import epilogues, kernel_sets, names, targets, tuned
from gemmsmith_codegen.paths import PROJECT
from gemmsmith_codegen.plan import planner


def request(arguments: Namespace) -> planner.Request:
    found = targets.resolve(arguments.arch, getattr(arguments, "inherited", False))
    for warning in found.warnings:
        print(f"warning: {warning}", file=sys.stderr)
    scales = [names.spelled("scales", x, ("rows", *names.SCALES)) for x in arguments.scales or ()]
    wanted = planner.Request(
        architectures=found.names,
        config=tuple(arguments.config or ()),
        ops=tuple(arguments.op or ()),
        dtypes=tuple(arguments.dtype or ()),
        layouts=tuple(arguments.layout or ()),
        atomic=arguments.atomic,
        epilogues=(epilogues.SWIGLU,) if arguments.swiglu else (),
        scales=tuple(x for x in scales if x in names.SCALES),  # every kernel takes row scales
        weights=tuple(map(names.parse_weights, arguments.weights or ())),
        with_defaults=arguments.with_defaults,
        tuned=tuned.load_all(arguments.tuned or filter(None, [tuned.default_if_present()])),
        options=tuple(_options(arguments)),
    )
    if arguments.shapes is None or not found.names:
        return wanted
    from gemmsmith.cli import shapes  # only this option needs NumPy and the compiled module

    return shapes.narrowed(wanted, arguments.shapes, scales)


def _options(arguments: Namespace) -> Iterator[str]:
    """The options that chose the kernels, with absolute paths so that they work anywhere."""
    for name in ("config", "shapes", "tuned"):
        for path in getattr(arguments, name) or ():
            yield from (f"--{name}", str(path.absolute()))
    for name in ("op", "dtype", "layout", "scales", "weights"):
        if values := getattr(arguments, name):
            yield from (f"--{name}", ",".join(values))
    for name in ("with-defaults", "atomic", "swiglu"):
        if getattr(arguments, name.replace("-", "_")):
            yield f"--{name}"


def run_generate(arguments: Namespace) -> None:
    _summarise(emit.generate(request(arguments), arguments.out), arguments, "generated")


def run_build(arguments: Namespace) -> None:
    manifest = replan.build_without_spills(
        request(arguments), arguments.out, simulator=arguments.simulator
    )
    # Programs include <gemmsmith/gemmsmith.h>, and loaders of other languages look beside the .so.
    header = PROJECT / "runtime" / "include" / "gemmsmith" / "gemmsmith.h"
    for folder in (arguments.out, arguments.out / "gemmsmith"):
        folder.mkdir(exist_ok=True)
        copy = folder / header.name
        if not copy.exists() or copy.read_bytes() != header.read_bytes():
            shutil.copyfile(header, copy)
    _summarise(manifest, arguments, "built")


def run_list(arguments: Namespace) -> None:
    described = emit.describe(planner.libraries(request(arguments)))
    if arguments.json:
        print(json.dumps(described, indent=1))
        return
    for name, library in described["architectures"].items():
        print(f"{name}: {len(library['kernels'])} kernels")
        for kernel in library["kernels"]:
            print(f"  {kernel['name']}")
        print(f"{name}: {len(library['pruned'])} pruned")
        alike = groupby(library["pruned"], lambda row: (row["source"], row["entry"], row["reason"]))
        for (source, entry, reason), rows in alike:
            first, *others = rows
            more = f" and {len(others)} more" if others else ""
            print(f"  {source} entry {entry}, {first['description']}{more}: {reason}")


def run_schema(arguments: Namespace) -> None:
    print(json.dumps(kernel_sets.schema(), indent=1))


def _summarise(manifest: dict[str, Any], arguments: Namespace, done: str) -> None:
    if arguments.json:
        print(json.dumps(manifest, indent=1))
        return
    for name, library in manifest["architectures"].items():
        kept, pruned = len(library["kernels"]), len(library["pruned"])
        print(f"{name}: {done} {kept} kernels in {arguments.out} ({pruned} pruned; see `list`)")
