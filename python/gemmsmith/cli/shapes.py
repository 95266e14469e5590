"""--shapes: narrows a request to the kernels that some problems select."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from gemmsmith.calls.device import Device
from gemmsmith.cli.operands import Operands, Shape
from gemmsmith.cli.shape_files import read
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import hardware, kernel_sets, names
from gemmsmith_codegen.config.epilogues import SWIGLU, Epilogue
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.plan import planner
from gemmsmith_codegen.plan.variants import wanted_by

_REFUSALS = (ValueError, TypeError, RuntimeError)


def narrowed(request: planner.Request, paths: list[Path], scales: list[str]) -> planner.Request:
    """Asks the runtime itself, through tables that list the kernels without their code."""
    layouts = [each for each in request.layouts if each.lower() != "any"]
    is_wanted = wanted_by(request)
    rows = [
        (where, shape)
        for path in paths
        for where, shape in read(
            path, dtype=list(request.dtypes), layout=layouts, weights=list(request.weights)
        )
        if is_wanted(shape.op, names.DTYPES[shape.dtype], "any")
    ]
    fusions = _fusions(request, scales)
    request = _with_needs_of([shape for _, shape in rows], request)
    selected = set()
    with tempfile.TemporaryDirectory() as folder:
        manifest = emit.generate(replace(request, only=frozenset()), Path(folder))
        build.compile_folder(Path(folder), code_objects=False, simulator=True, runtime=False)
        for name in manifest["architectures"]:
            device, architecture = Device(name, folder), hardware.architecture(name)
            for where, shape in rows:
                if hardware.instructions_for(
                    architecture, names.DTYPES[shape.dtype], shape.scaling
                ):
                    try:
                        kernels = list(_selected(device, shape, fusions))
                    except _REFUSALS as error:
                        cause = str(error).split(". Run: ")[0]  # it names the temporary folder
                        raise ConfigError(f"{where}: {cause}") from None
                    selected |= {(name, kernel) for kernel in kernels}
    return replace(request, selected=frozenset(selected))


_Fusion = tuple[str | None, Epilogue | None, bool]  # scales, epilogue, atomic


def _fusions(request: planner.Request, asked: list[str]) -> list[_Fusion]:
    """Every fusion that the options and configs add kernels for. The first is the plain call."""
    configs = kernel_sets.load_all(request.configs)
    entries = [entry for each in configs for entry in each.entries]
    scales = (None, *asked, *(entry.scales for entry in entries))
    epilogues = (
        *(None, *request.epilogues),
        *(epilogue for each in configs for epilogue in each.epilogues.values()),
        *(SWIGLU for entry in entries if entry.epilogue == SWIGLU.name),
    )
    atomic = (False, request.atomic or any("atomic" in entry.memory_ops for entry in entries))
    return list(product(dict.fromkeys(scales), dict.fromkeys(epilogues), dict.fromkeys(atomic)))


def _with_needs_of(shapes: list[Shape], request: planner.Request) -> planner.Request:
    scales = [each.scaling for each in shapes if each.scaling]
    gated = [SWIGLU for each in shapes if each.activation == SWIGLU.name]
    return replace(
        request,
        scales=tuple(dict.fromkeys((*request.scales, *scales))),
        weights=tuple(dict.fromkeys((*request.weights, *(x.weights for x in shapes if x.weights)))),
        epilogues=tuple(dict.fromkeys((*request.epilogues, *gated))),
    )


def _selected(device: Device, shape: Shape, fusions: list[_Fusion]) -> Iterator[str]:
    """The kernels that a row selects, as given and with each fusion that it allows."""
    for scales, epilogue, atomic in fusions:
        if (scales and shape.scales) or (epilogue and shape.activation):
            continue
        is_plain = not (scales or epilogue or atomic)
        with contextlib.suppress(*(() if is_plain else _REFUSALS)):
            fused = replace(shape, scales=scales or shape.scales)
            operands = Operands.described(fused, device.architecture, epilogue)
            for choice in operands.prepare(device, atomic=atomic).choices()[:1]:
                yield from choice.launched
