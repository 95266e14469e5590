"""vLLM's Machete, for int4 weights: its own choice of schedule, and each of the others."""

from collections.abc import Iterable
from functools import partial

import torch
from vllm import _custom_ops
from vllm.scalar_type import scalar_types

from measure import Way
from peers.marlin import packed, version
from workloads import BLOCK, Inputs, Workload

__all__ = ["version", "ways"]
_TYPE = scalar_types.uint4b8


def ways(w: Workload) -> Iterable[Way]:
    schedules = _custom_ops.machete_supported_schedules(w.out_dtype, _TYPE, w.out_dtype)
    return [Way(x or "default", partial(_call, schedule=x), _prepare) for x in (None, *schedules)]


def _prepare(x: Inputs) -> tuple:
    return x.a, _custom_ops.machete_prepack_B(packed(x.b), x.a.dtype, _TYPE, x.a.dtype), x.scales


def _call(operands: tuple, schedule: str | None) -> torch.Tensor:
    a, weights, scales = operands
    return _custom_ops.machete_mm(
        a, weights, _TYPE, b_group_scales=scales, b_group_size=BLOCK, schedule=schedule
    )
