"""The kernels that calls of one type and layout can select, whatever their sizes.

They are built together, so that a program pauses once and not at each new size.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gemmsmith.libraries.cache import Fusion
from gemmsmith_codegen.plan import planner
from gemmsmith_codegen.plan.kernel import Kernel

if TYPE_CHECKING:
    from gemmsmith.calls.device import Choice


def kernels(architecture: str, fusion: Fusion, choices: Sequence["Choice"]) -> set[str]:
    """`choices` are those of one such call, best first."""
    (library,) = planner.libraries(fusion.request((architecture,)))
    listed = {plan.kernel.name: plan.kernel for plan in library.plans}
    legal = [(listed[x.kernel], x.packs_a + x.packs_b) for x in choices if x.kernel in listed]
    kinds = {_kind(kernel) for kernel, _ in legal}
    layouts = {"any"}
    if tiled := [(kernel.layout, packs) for kernel, packs in legal if kernel.layout != "any"]:
        own, _ = min(tiled, key=lambda each: each[1])
        # At some sizes it pays to pack an operand so that K is contiguous, as in rcr.
        layouts |= {f"{a}{b}r" for a in (own[0], "r") for b in (own[1], "c")}
    if (
        library.architecture.vendor == "amd"
    ):  # these compile quickly, and not every layout has tiles
        layouts = {kernel.layout for kernel in listed.values()}
    return {
        *(name for name, x in listed.items() if _kind(x) in kinds and x.layout in layouts),
        *(name for choice in choices for name in choice.helpers),
        *(each.name for each in library.helpers if each.name.startswith("pack")),
    }


def _kind(kernel: Kernel) -> tuple[object, ...]:
    return kernel.op, kernel.dtype, kernel.scales, kernel.formula, kernel.memory_op
