"""Chooses the kernels of each architecture's library, and prunes with reasons."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, product
from pathlib import Path

from gemmsmith_codegen.config import hardware, kernel_sets, names
from gemmsmith_codegen.config.epilogues import STORES, SWIGLU, Epilogue
from gemmsmith_codegen.config.hardware import Architecture, Instruction
from gemmsmith_codegen.config.names import PREFERRED_PIPELINES
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.plan import direct_to_lds, rules, tuned_kernels
from gemmsmith_codegen.plan.helpers import Helper, helpers_for
from gemmsmith_codegen.plan.kernel import Kernel
from gemmsmith_codegen.plan.rules import Plan
from gemmsmith_codegen.plan.tuned_kernels import Tuning
from gemmsmith_codegen.plan.variants import Request, Variant, expand, is_general

__all__ = ["Library", "Request", "libraries"]

Spilled = frozenset[tuple[str, str]]  # (architecture, kernel) that a build found to need scratch


@dataclass(frozen=True)
class Pruned:
    source: str
    entry: int
    description: str
    reason: str

    @classmethod
    def of(cls, variant: Variant, reason: str) -> "Pruned":
        tile = "x".join(map(str, variant.entry.tile))
        description = f"{variant.op} {variant.dtype.name} {variant.layout} {tile}"
        description += f" {variant.weights}" * bool(variant.weights)
        return cls(variant.source, variant.number, description, reason)


@dataclass(frozen=True)
class Library:
    architecture: Architecture
    plans: tuple[Plan, ...]
    formulas: tuple[Epilogue, ...]
    helpers: tuple[Helper, ...]
    pruned: tuple[Pruned, ...]
    tunings: tuple[Tuning, ...]
    unused_tuning: tuple[str, ...]  # a message for each tuned entry that no kernel can serve
    essential: frozenset[str]  # general kernels and helpers: some calls have no other

    @property
    def names(self) -> list[str]:
        return [plan.kernel.name for plan in self.plans] + [each.name for each in self.helpers]


def libraries(request: Request, spilled: Spilled = frozenset()) -> list[Library]:
    configs = kernel_sets.load_all(request.configs)
    named = {entry.epilogue for each in configs for entry in each.entries}
    unnamed = (x for each in configs for name, x in each.epilogues.items() if name not in named)
    request = replace(request, epilogues=tuple(dict.fromkeys((*request.epilogues, *unnamed))))
    own = {each.path: list(expand(each, request)) for each in configs if each.entries}
    variants = [variant for each in own.values() for variant in each]
    if request.with_defaults or not own:
        variants += _default_variants(request)
    targets = {found.name: found for found in map(hardware.architecture, request.architectures)}
    planned = [_library(each, variants, request, spilled) for each in targets.values()]
    if request.only is None and not spilled:
        for path, each in own.items():
            _warn_of_unusable_entries(list(targets.values()), each, path)
        warn_of_unused_tuning(planned)
    return planned


def _default_variants(request: Request) -> Iterator[Variant]:
    """The default variants. Those with scales or quantised weights are included only on request."""
    asked = (None, *request.scales, *(names.parse_dtype(x).own_scales for x in request.dtypes))
    for each in kernel_sets.defaults():
        for x in expand(each, request):
            is_asked = x.scales in asked or is_general(x.entry)
            if x.weights in request.weights if x.weights else is_asked:
                yield x


def _warn_of_unusable_entries(
    architectures: list[Architecture], variants: list[Variant], path: Path
) -> None:
    """An entry that is meant for these architectures, yet fits none, is likely a mistake."""
    for number, group in groupby(variants, lambda variant: variant.number):
        meant = [x for x in product(architectures, group) if not isinstance(_instructions(*x), str)]
        if meant and all(isinstance(_choose(*each), str) for each in meant):
            reason = _choose(*meant[0])
            print(f"gemmsmith: {path}: entry {number} is left out: {reason}", file=sys.stderr)


def warn_of_unused_tuning(planned: list[Library]) -> None:
    for library in planned:
        for message in library.unused_tuning:
            print(f"gemmsmith: {message}", file=sys.stderr)


def _library(
    architecture: Architecture, variants: list[Variant], request: Request, spilled: Spilled
) -> Library:
    plans: dict[str, Plan] = {}
    origins: dict[str, Variant] = {}
    pruned, general = [], set()
    for variant in variants:
        plan = _choose(architecture, variant)
        if isinstance(plan, str):
            pruned.append(Pruned.of(variant, plan))
        else:
            origins.setdefault(plan.kernel.name, variant)
            plans.setdefault(plan.kernel.name, plan)
            if is_general(variant.entry):
                general.add(plan.kernel.name)
    if not plans:
        reasons = dict.fromkeys(f"\n  {p.source}: entry {p.entry}: {p.reason}" for p in pruned)
        why = "".join(list(reasons)[-10:]) or " the filters match no entry"
        raise ConfigError(f"no kernel is left for {architecture.name}:{why}")
    tunings, unused = tuned_kernels.resolve(
        request, architecture.name, [*plans.values()], lambda each: _choose(architecture, each)
    )
    for tuning in tunings:
        plans.setdefault(tuning.plan.kernel.name, tuning.plan)
    if request.selected is not None:
        plans = {
            name: plan
            for name, plan in plans.items()
            if (architecture.name, name) in request.selected
        }
        if not plans:
            raise ConfigError(f"no kernel is left for {architecture.name}: no shape selects one")
    asked = (each.formula for each in variants if each.formula and not is_general(each.entry))
    formulas = tuple(dict.fromkeys((*request.epilogues, *asked)))
    if request.config or request.selected:
        for variant in _general_variants([*plans.values()], replace(request, epilogues=formulas)):
            plan = _choose(architecture, variant)
            if not isinstance(plan, str):
                plans.setdefault(plan.kernel.name, plan)
                general.add(plan.kernel.name)
                if plans[plan.kernel.name].kernel.source == tuned_kernels.SOURCE:
                    plans[plan.kernel.name] = plan  # it serves other problems too
    for name in [name for name in plans if (architecture.name, name) in spilled]:
        failed = plans.pop(name)
        if name not in origins:  # a tuned entry named it, with every choice made
            continue
        if lighter := _next_lighter(failed, origins[name], spilled):
            plans.setdefault(lighter.kernel.name, lighter)
        else:
            reason = "needs scratch memory; use a smaller tile or more waves"
            pruned.append(Pruned.of(origins[name], reason))
    kernels = [plan.kernel for plan in plans.values()]
    formulas = tuple(dict.fromkeys((SWIGLU, *formulas)))  # the reduction alone can apply one
    helpers = helpers_for(kernels, formulas)
    kept = tuple(each for each in tunings if each.plan.kernel.name in plans)
    return Library(
        architecture,
        tuple(plans.values()),
        formulas,
        helpers,
        tuple(pruned),
        kept,
        tuple(unused),
        essential=frozenset((*general, *(helper.name for helper in helpers))),
    )


def _general_variants(plans: list[Plan], request: Request) -> Iterator[Variant]:
    """The general kernels that cover what the chosen tiles cannot, in either operand order."""
    served = {
        (plan.kernel.op, dtype, scales, weights)
        for plan in plans
        for dtype in (plan.kernel.dtype.given, plan.kernel.dtype.given.swapped())
        for scales in (None, plan.kernel.scales, *request.scales)
        for weights in (None, plan.kernel.weights, *request.weights)
    }
    unfiltered = Request((), atomic=request.atomic, epilogues=request.epilogues)
    for variant in expand(kernel_sets.general(), unfiltered):
        is_asked = variant.formula in (None, *request.epilogues)
        if is_asked and (variant.op, variant.dtype, variant.scales, variant.weights) in served:
            yield variant


def _instructions(architecture: Architecture, variant: Variant) -> list[Instruction] | str:
    """The instructions that the entry allows, or why it is not meant for this architecture."""
    entry, dtype = variant.entry, variant.dtype
    instructions = hardware.instructions_for(architecture, dtype, variant.scales)
    if not instructions:
        scaled = " with MX scales" * (variant.scales == "mx")
        return f"{architecture.name} has no hardware support for {dtype.name}{scaled}"
    if entry.instruction:
        available = ", ".join(instruction.name for instruction in instructions)
        instructions = [found for found in instructions if found.name == entry.instruction]
        if not instructions:
            return (
                f"{architecture.name} has no {entry.instruction} for {dtype.name}, only {available}"
            )
    if entry.families and architecture.family not in entry.families:
        return f"meant for {', '.join(entry.families)}, not {architecture.family}"
    return instructions


def _choose(architecture: Architecture, variant: Variant) -> Plan | str:
    """The best kernel that the entry allows, or why the closest one cannot be built."""
    instructions = _instructions(architecture, variant)
    if isinstance(instructions, str):
        return instructions
    reasons = []
    for kernel in _candidates(architecture, variant, instructions):
        plan = rules.plan_or_reason(kernel)
        if not isinstance(plan, str):
            return plan
        reasons.append(plan)
    # Resource limits are checked last, so such a reason comes from the closest candidate.
    return next((reason for reason in reasons if reason.startswith("needs")), reasons[0])


def _next_lighter(failed: Plan, variant: Variant, spilled: Spilled) -> Plan | None:
    """The entry's best replacement for a kernel that spilled, with no more register pressure."""
    architecture = failed.kernel.architecture
    pressure = failed.registers / failed.register_limit
    instructions = _instructions(architecture, variant)
    assert not isinstance(instructions, str)
    for plan in map(rules.plan_or_reason, _candidates(architecture, variant, instructions)):
        if isinstance(plan, str) or plan.registers / plan.register_limit > pressure:
            continue
        if (architecture.name, plan.kernel.name) not in spilled:
            return plan
        pressure = plan.registers / plan.register_limit
    return None


def _candidates(
    architecture: Architecture, variant: Variant, instructions: list[Instruction]
) -> Iterator[Kernel]:
    entry = variant.entry
    dtype, layout = names.row_major_output(variant.dtype, variant.layout)
    scaled, stores = dtype.scaled(variant.scales), variant.memory_op == "store"
    epilogue = entry.epilogue if entry.epilogue in STORES and not variant.formula else "lds"
    for instruction in instructions:
        is_wgmma = instruction.kind == "wgmma"
        pipelines = [name for name in PREFERRED_PIPELINES if (name == "wgmma") == is_wgmma]
        if architecture.vendor == "nvidia":  # only f64's rings are timed, and its entries name them
            pipelines = [name for name in pipelines if name not in direct_to_lds.PIPELINES]
        grids = rules.family_of(entry.pipeline or pipelines[0]).wave_grids
        for waves, pipeline in product(
            [entry.waves] if entry.waves else grids,
            [entry.pipeline] if entry.pipeline else pipelines,
        ):
            kernel = Kernel(
                architecture=architecture,
                source=variant.source,
                op=variant.op,
                dtype=dtype,
                layout=layout,
                tile=entry.tile,
                waves=waves,
                k_waves=entry.k_waves,
                instruction=instruction,
                pipeline=pipeline,
                epilogue=epilogue,
                formula=variant.formula,
                scales=variant.scales,
                weights=variant.weights,
                group=entry.group,
                memory_op=variant.memory_op,
                output=(entry.output or scaled.default_output) if stores else scaled.accumulator,
                blocks_per_cu=entry.blocks_per_cu,
                stages=entry.stages,
                cluster=entry.cluster,
                teams=entry.teams,
            )
            if layout != variant.layout:
                m, n, k = entry.tile
                kernel = replace(kernel, tile=(n, m, k), cluster=entry.cluster[::-1])
                kernel = kernel if is_wgmma else replace(kernel, waves=waves[::-1])
            yield kernel
