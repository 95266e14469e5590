"""Builds a request, and plans again the kernels that turn out to need scratch memory.

The planner only estimates registers. The compiler has the last word.
"""

import sys
from pathlib import Path
from typing import Any

from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.plan import planner


def build_without_spills(
    request: planner.Request, folder: Path, *, simulator: bool, runtime: bool = True
) -> dict[str, Any]:
    """Returns the manifest, which then lists no kernel that was left out."""
    spilled: planner.Spilled = frozenset()
    manifest = emit.generate(request, folder)
    while True:
        build.compile_folder(folder, simulator=simulator, runtime=runtime)
        kernels = _kernels(manifest)
        empty = {
            (arch, x) for arch in manifest["architectures"] for x in build.left_out(folder, arch)
        }
        if not (empty := empty & kernels):
            return manifest
        spilled |= empty
        manifest = emit.generate(request, folder, spilled)
        for arch, name in empty:
            (folder / arch / f"{name}.hsaco").unlink()
        for arch, name in sorted(_kernels(manifest) - kernels):
            print(f"gemmsmith: {arch}/{name} is planned instead.", file=sys.stderr)


def _kernels(manifest: dict[str, Any]) -> set[tuple[str, str]]:
    libraries = manifest["architectures"].items()
    return {(arch, kernel["name"]) for arch, library in libraries for kernel in library["kernels"]}
