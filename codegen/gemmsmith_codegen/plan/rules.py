"""Pruning. A rule that a kernel breaks yields the reason, and the first reason is given.

So a rule may rely on those before it. Each family's own are in the `rules` of its plan.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from gemmsmith_codegen.plan import direct_to_lds, flat, register_staged, skinny, tiled, wgmma
from gemmsmith_codegen.plan.kernel import Kernel

Plan = tiled.TiledPlan[Any] | wgmma.WgmmaPlan | skinny.SkinnyPlan | flat.FlatPlan
_MAX_THREADS = 1024
_MAX_PERMUTES = 512  # measured: with more, even 1,024 registers overflow
_FAMILIES: dict[str, type[Plan]] = {
    "wgmma": wgmma.WgmmaPlan,
    "skinny": skinny.SkinnyPlan,
    "flat": flat.FlatPlan,
    **dict.fromkeys(direct_to_lds.PIPELINES, direct_to_lds.DirectToLdsPlan),
}


def family_of(pipeline: str) -> type[Plan]:
    return _FAMILIES.get(pipeline, register_staged.RegisterStagedPlan)


def plan_or_reason(kernel: Kernel) -> Plan | str:
    plan = family_of(kernel.pipeline)(kernel)
    common = chain(_of_pipelines(kernel), _of_types(kernel), of_waves(kernel))
    return next(chain(common, plan.rules(), _of_resources(plan)), plan)


def _of_pipelines(kernel: Kernel) -> Iterator[str]:
    if (kernel.pipeline == "wgmma") != (kernel.instruction.kind == "wgmma"):
        yield f"the {kernel.pipeline} pipeline cannot use {kernel.instruction.name}"
    if kernel.k_waves > 1 and kernel.pipeline != "skinny":
        yield "k_waves needs the skinny pipeline"
    if kernel.teams > 1 and (kernel.pipeline != "wgmma" or kernel.wave_count != 4):
        yield "teams need the wgmma pipeline, and waves of [4, 1] or [1, 4]"


def _of_types(kernel: Kernel) -> Iterator[str]:
    dtype, pipeline = kernel.dtype.name, kernel.pipeline
    if kernel.output == "i32" and kernel.accumulator != "i32":
        yield f"output i32 needs i8 inputs, not {'scaled ' * bool(kernel.scales)}{dtype}"
    if (kernel.output == "f64") != (kernel.accumulator == "f64"):
        yield f"output {kernel.output} does not go with {dtype} inputs"
    if kernel.accumulator == "f64" and (kernel.formula or pipeline == "skinny"):
        yield "f64 takes neither custom epilogues nor the skinny pipeline, which compute in f32"
    if kernel.scales and kernel.dtype.size != 1:
        yield f"block scales need 8-bit inputs, not {dtype}"

    if kernel.group != 128 and (kernel.weights in (None, "mxfp4") or pipeline != "wgmma"):
        yield "group is only for int4, int8 and fp8 weights in the wgmma pipeline"
    if kernel.weights:
        is_mx = (dtype, kernel.scales, kernel.weights) == ("fp8", "mx", "mxfp4")
        if dtype not in ("f16", "bf16") and not is_mx:
            yield f"{kernel.weights} weights need f16 or bf16 activations, not {dtype}"
        if kernel.layout not in ("rcr", "any") or pipeline in direct_to_lds.PIPELINES:
            yield "quantised weights need layout rcr, and a pipeline that has them in registers"
        if kernel.tile[2] < 32 or kernel.inputs[1].rows % 16:
            yield "quantised weights need a tile K from 32, and a tile N of whole panels of 16"

    if kernel.dtype.precision and pipeline in ("skinny", "flat"):
        yield f"the {pipeline} pipeline takes f32 as it is, not as {dtype}"
    form = kernel.op, kernel.layout, kernel.memory_op, kernel.tile[2]
    if kernel.dtype.is_in_pieces and form != ("gemm", "rcr", "store", 64):
        yield "bf16x3 needs the operation gemm, layout rcr, memory_ops [store] and a tile K of 64"


def of_waves(kernel: Kernel) -> Iterator[str]:
    if kernel.pipeline != "wgmma" and kernel.wave_count.bit_count() != 1:
        yield f"waves {list(kernel.waves)} must multiply to a power of two"
    m, n = kernel.fragment_shape
    sizes = zip("MN", kernel.tile, kernel.waves, (m, n * kernel.gated_parts), strict=False)
    for axis, size, waves, unit in sizes:
        if size % (waves * unit):
            yield (
                f"tile {axis} is {size}, but {waves} waves of {kernel.instruction.name} "
                f"need a multiple of {waves * unit}"
            )


def _of_resources(plan: Plan) -> Iterator[str]:
    advice = "use a smaller tile or more waves"
    if plan.threads > _MAX_THREADS:
        yield f"needs {plan.threads} threads of {_MAX_THREADS}; use fewer waves"
    if plan.lds_bytes > plan.kernel.lds_limit:
        yield f"needs {plan.lds_bytes} bytes of LDS of {plan.kernel.lds_limit}; use a smaller tile"
    if plan.registers > plan.register_limit:
        yield f"needs about {plan.registers} registers a lane of {plan.register_limit}; {advice}"
    if isinstance(plan, register_staged.RegisterStagedPlan) and plan.permutes > _MAX_PERMUTES:
        needs = f"needs {plan.permutes} permutes a lane of {_MAX_PERMUTES}"
        yield f"{needs} to transpose a K tile; {advice}"
