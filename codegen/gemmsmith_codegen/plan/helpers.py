"""The small kernels that a library needs beside its GEMM kernels."""

from dataclasses import dataclass

from gemmsmith_codegen.config.epilogues import Epilogue
from gemmsmith_codegen.config.types import TYPES
from gemmsmith_codegen.plan.kernel import Kernel


@dataclass(frozen=True)
class Helper:
    role: str
    name: str
    op: str = "gemm"
    element: str = "f32"  # a reduction's accumulator type, or any type of a packer's size
    threads: int = 256
    tile: tuple[int, int, int] = (1, 1, 1)
    formula: Epilogue | None = None
    lds_bytes: int = 0


# Their LDS has a few words for each wave and, in the router, one for each gathered row.
EXPERT_HELPERS = (
    Helper("route", "route_experts", threads=512, lds_bytes=2048),
    Helper("mix", "mix_experts", threads=128),
    Helper("gate", "gate_experts", threads=128, lds_bytes=16),
)


def helpers_for(kernels: list[Kernel], formulas: tuple[Epilogue, ...]) -> tuple[Helper, ...]:
    helpers = set()
    if any(each.dtype.is_in_pieces for each in kernels):
        helpers.add(Helper("split", "split_f32"))
    for size in {each.dtype.given.size for each in kernels}:
        element = next(name for name, each in TYPES.items() if each.size == size)
        helpers.add(Helper("pack", f"pack_{8 * size}bit", element=element))
    for op, acc in {(each.op, each.accumulator) for each in kernels}:
        helpers.add(Helper("reduce", f"reduce_{op}_{acc}", op, acc, 128, (8, 64, 1)))
        for each in formulas if TYPES[acc].takes_formulas else ():
            name, tile = (f"reduce_{op}_{acc}_with_{each.name}", (8, 64 * each.gated_parts, 1))
            helpers.add(Helper("reduce", name, op, acc, 128, tile, each))
        if op == "grouped":
            helpers.add(Helper("upload", "upload_list"))
            helpers.update(EXPERT_HELPERS)
    if any(each.op == "grouped" and each.dtype.name == "fp8" for each in kernels):
        helpers.add(Helper("quantise", "quantise_experts", threads=128, lds_bytes=16))
    if any(each.weights for each in kernels):
        helpers.add(Helper("arrange", "arrange_weights"))
    return tuple(sorted(helpers, key=lambda helper: helper.name))
