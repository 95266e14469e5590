"""vLLM's Marlin, for int4 weights."""

from collections.abc import Iterable
from functools import partial

import torch
import vllm
from vllm import _custom_ops
from vllm.model_executor.layers.quantization.utils import marlin_utils
from vllm.scalar_type import scalar_types

from measure import Way
from workloads import BLOCK, DEVICE, Inputs, Workload


def version() -> str:
    return vllm.__version__


def packed(values: torch.Tensor) -> torch.Tensor:
    """As GPTQ has them: eight along K in each word of [K / 8, N], with K contiguous."""
    rows = values.mT
    return (rows[:, ::2] | rows[:, 1::2] << 4).view(torch.int32).mT


def ways(w: Workload) -> Iterable[Way]:
    nothing = torch.empty(0, dtype=torch.int32, device=DEVICE)
    workspace = marlin_utils.marlin_make_workspace_new(nothing.device)

    def prepare(x: Inputs) -> tuple:
        weights = _custom_ops.gptq_marlin_repack(packed(x.b).contiguous(), nothing, w.k, w.n, 4)
        return x.a, weights, marlin_utils.marlin_permute_scales(x.scales, w.k, w.n, BLOCK)

    def call(operands: tuple, in_f32: bool) -> torch.Tensor:
        rest = nothing, nothing, nothing, workspace, scalar_types.uint4b8, w.n, w.k, True
        return marlin_utils.apply_gptq_marlin_linear(*operands, *rest, use_fp32_reduce=in_f32)

    return [
        Way(f"reduced in {'f32' if in_f32 else '16 bits'}", partial(call, in_f32=in_f32), prepare)
        for in_f32 in (True, False)
    ]
