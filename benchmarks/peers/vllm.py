"""vLLM's CUTLASS kernels for 8-bit types, and the Triton kernel of its fused experts for groups."""

import importlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

import torch
import triton.language as tl
import vllm
from vllm import _custom_ops

from measure import Way
from peers import UnfitError, experts
from workloads import BLOCK, Inputs, Workload

fused_moe = importlib.import_module("vllm.model_executor.layers.fused_moe.fused_moe")

# Beside its default, tiles like those that its tuner picks: for decoding, and for prefill.
_KEYS = ("BLOCK_SIZE_M", "BLOCK_SIZE_N", "BLOCK_SIZE_K", "GROUP_SIZE_M", "num_warps", "num_stages")
_FEW_ROWS = ((16, 64, 256, 1, 4, 3), (16, 128, 128, 1, 4, 4), (64, 128, 128, 1, 4, 3))
_MANY_ROWS = ((64, 128, 128, 16, 4, 4), (128, 128, 64, 16, 8, 4), (128, 256, 64, 16, 8, 4))


def version() -> str:
    return vllm.__version__


def ways(w: Workload) -> Iterable[Way]:
    if w.op == "grouped_m":
        return experts.activated(w, [_grouped(w, config) for config in _configs(w)])
    if w.op != "gemm" or w.dtype not in ("fp8", "i8") or w.out_dtype != torch.bfloat16:
        raise UnfitError("it takes scaled 8-bit products, and groups along M")
    found = [Way("cutlass_scaled_mm", _scaled)]
    if w.fusion == "blocks" and w.m % 4:  # some versions leave this padding to their caller
        found.append(Way("cutlass_scaled_mm, padded", _scaled, _pad_rows, lambda out: out[: w.m]))
    return found


def _scaled(x: Inputs) -> torch.Tensor:
    return _custom_ops.cutlass_scaled_mm(x.a, x.b, **x.keywords)


def _pad_rows(x: Inputs) -> Inputs:
    pad, extra = torch.nn.functional.pad, -len(x.a) % 4
    a = pad(x.a.view(torch.uint8), (0, 0, 0, extra)).view(x.a.dtype)
    scale_a = pad(x.keywords["scale_a"].mT, (0, extra)).contiguous().mT
    return replace(x, a=a, keywords=x.keywords | {"scale_a": scale_a})


def _configs(w: Workload) -> Iterator[dict[str, int]]:
    dtype, block = ("fp8_w8a8", [BLOCK, BLOCK]) if w.fusion == "blocks" else (None, None)
    yield fused_moe.get_default_config(w.m, w.count, w.n, w.k, 1, dtype, block)
    for tile in _FEW_ROWS if w.m < 64 * w.count else _MANY_ROWS:
        config = dict(zip(_KEYS, tile, strict=True))
        if not block:
            yield config
        elif config["BLOCK_SIZE_N"] <= BLOCK:
            yield config | {"BLOCK_SIZE_K": BLOCK}


def _grouped(w: Workload, config: dict[str, int]) -> Way:
    """Each row is a token with one expert. Rows are assigned to tiles outside the timing."""
    tile_m, blocks = config["BLOCK_SIZE_M"], w.fusion == "blocks"
    rows = experts.PaddedRows(w, multiple=tile_m)
    tokens = rows.spread(rows.rows.int(), padding=w.m)
    tile_experts = rows.spread(rows.groups.int())[::tile_m].contiguous()
    total = tokens.new_tensor([rows.total])

    def prepare(x: Inputs) -> tuple:
        if not blocks:
            return x.a, x.b.mT, None, None
        return x.a, x.b.mT, x.keywords["scale_a"].contiguous(), x.keywords["scale_b"].mT

    invoke = partial(
        fused_moe.invoke_fused_moe_triton_kernel,
        topk_weights=None,
        sorted_token_ids=tokens,
        expert_ids=tile_experts,
        num_tokens_post_padded=total,
        mul_routed_weight=False,
        top_k=1,
        config=config,
        compute_type=tl.bfloat16,
        use_fp8_w8a8=blocks,
        use_int8_w8a8=False,
        use_int8_w8a16=False,
        use_int4_w4a16=False,
        per_channel_quant=False,
        block_shape=[BLOCK, BLOCK] if blocks else None,
    )

    def call(operands: tuple) -> torch.Tensor:
        a, b, *scales = operands
        out = a.new_empty((w.m, w.n), dtype=w.out_dtype)
        invoke(a, b, out[:, None], *scales)
        return out

    return Way("fused_moe " + ", ".join(str(config[key]) for key in _KEYS), call, prepare)
