"""The kernels that calls of one type and layout can select, whatever their sizes.

They are built together, so that a program pauses once and not at each new size.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gemmsmith.libraries.cache import Fusion
from gemmsmith_codegen.config import names
from gemmsmith_codegen.plan import planner
from gemmsmith_codegen.plan.kernel import Kernel

if TYPE_CHECKING:
    from gemmsmith.calls.device import Choice


def kernels(
    architecture: str, fusion: Fusion, layout: str, choices: Sequence["Choice"]
) -> set[str]:
    """`choices` are those of one such call, best first."""
    library, listed = _listed(architecture, fusion)
    legal = [listed[each.kernel] for each in choices if each.kernel in listed]
    kinds = {_kind(each) for each in legal}
    transposed = names.row_major_output(names.DTYPES["f32"], layout)[1]
    layouts = {"any", f"{layout[:2]}r", transposed, *(each.layout for each in legal[:1])}
    layouts |= {f"r{each[1]}r" for each in layouts - {"any"}}  # A may be packed K-major
    if library.architecture.vendor == "amd":
        # These compile quickly, and a layout with few tiles of its own borrows from any other.
        layouts = {kernel.layout for kernel in listed.values()}
    return {
        *(name for name, x in listed.items() if _kind(x) in kinds and x.layout in layouts),
        *(each.name for each in legal if each.dtype.precision),  # they may take any layout packed
        *(name for choice in choices for name in choice.helpers),
        *(each.name for each in library.helpers if each.name.startswith("pack")),
    }


def relatives(architecture: str, fusion: Fusion, chosen: Sequence[str]) -> set[str]:
    """The kernels of the same kinds and layouts as those that are named."""
    _, listed = _listed(architecture, fusion)
    kinds = {(_kind(listed[name]), listed[name].layout) for name in chosen if name in listed}
    return {name for name, each in listed.items() if (_kind(each), each.layout) in kinds}


def _listed(architecture: str, fusion: Fusion) -> tuple[planner.Library, dict[str, Kernel]]:
    (library,) = planner.libraries(fusion.request((architecture,)))
    return library, {plan.kernel.name: plan.kernel for plan in library.plans}


def _kind(kernel: Kernel) -> tuple[object, ...]:
    fusion = kernel.scales, kernel.weights, kernel.group, kernel.formula
    return kernel.op, kernel.dtype, *fusion, kernel.memory_op
