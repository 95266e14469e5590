"""Builds a set of AMD kernels, and reports on each one's code object."""

import math
from dataclasses import dataclass
from pathlib import Path

import gemmsmith
from gemmsmith.inspection import banks, code_object, flow
from gemmsmith.libraries import replan
from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.config.hardware import SIMDS_PER_CU
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.plan import planner
from gemmsmith_codegen.plan.kernel import Kernel


@dataclass(frozen=True)
class Report:
    name: str
    vgprs: int  # with the AGPRs, where they share one budget
    agprs: int
    sgprs: int
    scratch_bytes: int
    lds_bytes: int
    waves_per_simd: float
    bank_conflicts: int  # cycles that a block loses in one K tile
    loop: flow.MainLoop


def inspect(request: planner.Request, folder: Path) -> dict[str, list[Report]]:
    """Returns the reports by architecture. What `folder` already holds is not built again."""
    for architecture in map(hardware.architecture, request.architectures):
        if architecture.vendor != "amd":
            raise ConfigError(f"inspect reads AMD code objects; for {architecture.name}, use ncu")
    manifest = replan.build_without_spills(request, folder, simulator=True, runtime=False)
    spilled = frozenset(map(tuple, manifest["spilled"]))
    reports = {}
    for library in planner.libraries(request, spilled):
        name = library.architecture.name
        simulator = gemmsmith.Device(name, folder)
        reports[name] = [
            _report(each.kernel, folder / name / f"{each.kernel.name}.hsaco", simulator)
            for each in library.plans
            if request.only is None or each.kernel.name in request.only
        ]
    return reports


def _report(kernel: Kernel, path: Path, simulator: gemmsmith.Device) -> Report:
    metadata, code = code_object.metadata(path), code_object.disassemble(path)
    vgprs, lds_bytes = metadata["vgpr_count"], metadata["group_segment_fixed_size"]
    return Report(
        name=kernel.name,
        vgprs=vgprs,
        agprs=metadata.get("agpr_count", 0),
        sgprs=metadata["sgpr_count"],
        scratch_bytes=metadata["private_segment_fixed_size"],
        lds_bytes=lds_bytes,
        waves_per_simd=_waves_per_simd(kernel, vgprs, lds_bytes),
        bank_conflicts=banks.conflicts_in_k_tile(simulator, kernel),
        loop=flow.main_loop(code),
    )


def _waves_per_simd(kernel: Kernel, vgprs: int, lds_bytes: int) -> float:
    registers = kernel.architecture.registers
    taken = math.ceil(vgprs / registers.granule) * registers.granule
    if registers.agprs == "required":  # a wave takes as many of each of the two files
        taken *= 2
    return kernel.resident_blocks(taken, lds_bytes) * kernel.wave_count / SIMDS_PER_CU
