"""Gives each tuned entry its kernel, or the reason why it has none.

A kernel's name spells out its config entry, so one that has left the defaults can still be built.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from gemmsmith_codegen.config import hardware, kernel_sets, names
from gemmsmith_codegen.config.epilogues import SWIGLU
from gemmsmith_codegen.config.names import PIPELINES
from gemmsmith_codegen.config.tuned import Entry
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.plan.rules import Plan
from gemmsmith_codegen.plan.variants import Request, Variant, wanted_by

SOURCE = "the tuned table"
_NAME = re.compile(
    r"(?P<ops>gemm|grouped)_(?P<dtypes>\w+?)_(?P<layouts>[rc]{2}r|any)_(?P<tile>[\dx]+)"
    r"_w(?P<waves>[\dx]+)_(?P<instruction>[a-z]+(_[\dx]+)?)"
    rf"(_(?P<pipeline>{'|'.join(PIPELINES)}))?(_k(?P<k_waves>\d\d?))?"
    r"(_t(?P<teams>\d))?(_s(?P<stages>\d\d?))?"
    r"(_c(?P<cluster>[\dx]+))?(_b(?P<blocks_per_cu>\d\d?))?(_(?P<epilogue>direct))?"
    r"(_to_(?P<output>[a-z]+\d+))?(_(?P<memory_ops>partial|atomic))?(_(?P<scales>blocks|mx))?"
    rf"(_(?P<weights>{'|'.join(names.WEIGHTS)}))?(_g(?P<group>32))?"
    r"(?P<gated>_with_swiglu)?"
)


class Tuning(NamedTuple):
    entry: Entry
    plan: Plan
    width: int


def resolve(
    request: Request, architecture: str, plans: list[Plan], choose: Callable[[Variant], Plan | str]
) -> tuple[list[Tuning], list[str]]:
    """Returns the tunings that apply to this library, and a message for each unusable entry."""
    served = {(plan.kernel.op, plan.kernel.dtype) for plan in plans}
    is_wanted = wanted_by(request)
    entries = [
        entry
        for entry in request.tuned
        if entry.kernel
        and entry.architecture == architecture
        and {(entry.op, entry.types), (entry.op, entry.types.swapped())} & served
        and (not entry.weights or any(plan.kernel.weights == entry.weights for plan in plans))
        and is_wanted(entry.op, entry.types, entry.layout)
    ]
    known = _by_name(plans) if entries else {}
    tunings = []
    unused = [
        f"the tuned entry for {entry.description} is not used: there is no such architecture"
        for entry in request.tuned
        if entry.architecture not in hardware.architecture_names()
    ]
    for entry in entries:
        name = str(entry.kernel)
        if name not in known:
            variant = _variant(name)
            known[name] = (variant if isinstance(variant, str) else choose(variant)), None
        plan, width = known[name]
        if isinstance(plan, str):
            reason: str | None = plan
        else:
            tuning = Tuning(
                entry, plan, entry.width or width or plan.kernel.tile[plan.kernel.narrow_axis]
            )
            if not (reason := _mismatch(tuning)):
                tunings.append(tuning)
        if reason:
            unused.append(f"the tuned entry for {entry.description} is not used: {name}: {reason}")
    return tunings, unused


def _by_name(plans: list[Plan]) -> dict[str, tuple[Plan | str, int | None]]:
    """Maps the name of each tile width to the narrowest kernel that can be narrowed to it."""
    known: dict[str, tuple[Plan | str, int | None]] = {}
    for plan in sorted(plans, key=lambda plan: -plan.kernel.tile[1]):
        m, n, k = plan.kernel.tile
        known[plan.kernel.name] = plan, None
        for width in range(n, 0, -plan.width_step) if plan.kernel.narrow_axis == 1 else ():
            known[replace(plan.kernel, tile=(m, width, k)).name] = plan, width
    return known


def _variant(name: str) -> Variant | str:
    """The inverse of `Kernel.name`."""
    match = _NAME.fullmatch(name)
    if not match:
        return "this is not the name of a kernel"
    keys = {key: int(x) if x.isdecimal() else x for key, x in match.groupdict().items() if x}
    formula = SWIGLU if keys.pop("gated", None) else None
    try:
        entry = kernel_sets.parse_entry(keys)
    except ConfigError as error:
        return str(error)
    dtype = names.DTYPES[entry.dtypes[0]]
    choices = entry.ops[0], dtype, entry.layouts[0], entry.memory_ops[0]
    scales, weights = entry.scales or dtype.own_scales, entry.weights and entry.weights[0]
    return Variant(SOURCE, 0, entry, *choices, formula, scales, weights or None)


def _mismatch(tuning: Tuning) -> str | None:
    entry, plan, width = tuning
    kernel = plan.kernel
    if (kernel.op, kernel.dtype, kernel.scales) != (entry.op, entry.types, entry.scaling):
        return "it is for another operation, type or kind of scales"
    if kernel.weights != entry.weights:
        return "it is for other weights"
    if kernel.memory_op == "atomic":
        return "only calls that ask for atomics use it"
    if kernel.memory_op == "store" and entry.split_k > 1 and not kernel.combines:
        return f"split_k is {entry.split_k}, which needs a kernel whose name has _partial"
    if kernel.memory_op == "store" and kernel.formula != (SWIGLU if entry.activation else None):
        return "it has another epilogue"
    if width > kernel.tile[kernel.narrow_axis] or width % plan.width_step:
        return f"its tile cannot be narrowed to {width}"
    return None
