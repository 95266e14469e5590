"""Pruning. A rule returns the reason why a kernel cannot be built, or None."""

from typing import Any

from gemmsmith_codegen.plan import direct_to_lds, flat, register_staged, skinny, tiled, wgmma
from gemmsmith_codegen.plan.kernel import Kernel

Plan = tiled.TiledPlan[Any] | wgmma.WgmmaPlan | skinny.SkinnyPlan | flat.FlatPlan
_MAX_THREADS = 1024
_MAX_PERMUTES = 512  # measured: with more, even 1,024 registers overflow


def family_of(pipeline: str) -> tuple[type[Plan], tuple[tiled.Rule, ...]]:
    """The planner of a pipeline's family, and its rules."""
    if pipeline == "wgmma":
        return wgmma.WgmmaPlan, wgmma.RULES
    if pipeline == "skinny":
        return skinny.SkinnyPlan, skinny.RULES
    if pipeline == "flat":
        return flat.FlatPlan, flat.RULES
    if pipeline in direct_to_lds.PIPELINES:
        return direct_to_lds.DirectToLdsPlan, direct_to_lds.RULES
    return register_staged.RegisterStagedPlan, register_staged.RULES


def plan_or_reason(kernel: Kernel) -> Plan | str:
    planner, own_rules = family_of(kernel.pipeline)
    common = (pipeline_takes_instruction, output_suits_type, scales_suit_type, weights_suit)
    for rule in (*common, compute_type_suits, waves_divide_tile, *own_rules):
        if reason := rule(kernel):
            return reason
    plan = planner(kernel)
    return threads_fit(plan) or lds_fits(plan) or registers_fit(plan) or permutes_fit(plan) or plan


def pipeline_takes_instruction(kernel: Kernel) -> str | None:
    if (kernel.pipeline == "wgmma") != (kernel.instruction.kind == "wgmma"):
        return f"the {kernel.pipeline} pipeline cannot use {kernel.instruction.name}"
    if kernel.k_waves > 1 and kernel.pipeline != "skinny":
        return "k_waves needs the skinny pipeline"
    if kernel.teams > 1 and (kernel.pipeline != "wgmma" or kernel.wave_count != 4):
        return "teams need the wgmma pipeline, and waves of [4, 1] or [1, 4]"
    return None


def output_suits_type(kernel: Kernel) -> str | None:
    if kernel.output == "i32" and kernel.accumulator != "i32":
        return (
            f"output i32 needs i8 inputs, not {'scaled ' * bool(kernel.scales)}{kernel.dtype.name}"
        )
    if (kernel.output == "f64") != (kernel.accumulator == "f64"):
        return f"output {kernel.output} does not go with {kernel.dtype.name} inputs"
    if kernel.accumulator == "f64" and (kernel.formula or kernel.pipeline == "skinny"):
        return "f64 takes neither custom epilogues nor the skinny pipeline, which compute in f32"
    return None


def scales_suit_type(kernel: Kernel) -> str | None:
    if kernel.scales and kernel.dtype.size != 1:
        return f"block scales need 8-bit inputs, not {kernel.dtype.name}"
    return None


def weights_suit(kernel: Kernel) -> str | None:
    if kernel.group != 128 and (kernel.weights in (None, "mxfp4") or kernel.pipeline != "wgmma"):
        return "group is only for int4, int8 and fp8 weights in the wgmma pipeline"
    if not kernel.weights:
        return None
    is_mx = (kernel.dtype.name, kernel.scales, kernel.weights) == ("fp8", "mx", "mxfp4")
    if kernel.dtype.name not in ("f16", "bf16") and not is_mx:
        return f"{kernel.weights} weights need f16 or bf16 activations, not {kernel.dtype.name}"
    if kernel.layout not in ("rcr", "any") or kernel.pipeline in direct_to_lds.PIPELINES:
        return "quantised weights need layout rcr, and a pipeline that has them in registers"
    if kernel.tile[2] < 32 or kernel.inputs[1].rows % 16:
        return "quantised weights need a tile K from 32, and a tile N of whole panels of 16"
    return None


def compute_type_suits(kernel: Kernel) -> str | None:
    if kernel.dtype.precision and kernel.pipeline in ("skinny", "flat"):
        return f"the {kernel.pipeline} pipeline takes f32 as it is, not as {kernel.dtype.name}"
    form = kernel.op, kernel.layout, kernel.memory_op, kernel.tile[2]
    if kernel.dtype.is_in_pieces and form != ("gemm", "rcr", "store", 64):
        return "bf16x3 needs the operation gemm, layout rcr, memory_ops [store] and a tile K of 64"
    return None


def waves_divide_tile(kernel: Kernel) -> str | None:
    if kernel.pipeline != "wgmma" and kernel.wave_count.bit_count() != 1:
        return f"waves {list(kernel.waves)} must multiply to a power of two"
    m, n = kernel.fragment_shape
    sizes = zip("MN", kernel.tile, kernel.waves, (m, n * kernel.gated_parts), strict=False)
    for axis, size, waves, unit in sizes:
        if size % (waves * unit):
            return (
                f"tile {axis} is {size}, but {waves} waves of {kernel.instruction.name} "
                f"need a multiple of {waves * unit}"
            )
    return None


def threads_fit(plan: Plan) -> str | None:
    if plan.threads > _MAX_THREADS:
        return f"needs {plan.threads} threads of {_MAX_THREADS}; use fewer waves"
    return None


def lds_fits(plan: Plan) -> str | None:
    if plan.lds_bytes > plan.kernel.lds_limit:
        return f"needs {plan.lds_bytes} bytes of LDS of {plan.kernel.lds_limit}; use a smaller tile"
    return None


def registers_fit(plan: Plan) -> str | None:
    if plan.registers > plan.register_limit:
        return (
            f"needs about {plan.registers} registers a lane of {plan.register_limit}; "
            "use a smaller tile or more waves"
        )
    return None


def permutes_fit(plan: Plan) -> str | None:
    if isinstance(plan, register_staged.RegisterStagedPlan) and plan.permutes > _MAX_PERMUTES:
        return (
            f"needs {plan.permutes} permutes a lane of {_MAX_PERMUTES} to transpose a K tile; "
            "use a smaller tile or more waves"
        )
    return None
