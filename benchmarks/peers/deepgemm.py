"""DeepGEMM. Scales are transposed, and groups padded, outside the timing."""

from collections.abc import Callable, Iterable
from typing import Any

import deep_gemm
import torch

from measure import Way
from peers import UnfitError, experts
from workloads import DEVICE, Inputs, Workload

_MASKED_ROWS = 512  # for each group, on average. The masked layout is meant for decoding.


def version() -> str:
    return deep_gemm.__version__


def ways(w: Workload) -> Iterable[Way]:
    if (w.dtype, w.fusion) not in (("bf16", ""), ("bf16", "swiglu"), ("fp8", "blocks")):
        raise UnfitError("it takes plain bf16, and fp8 with block scales")
    if w.op == "batched" or not w.aligned:
        raise UnfitError("it takes no batches, and no unaligned rows")
    if w.op == "grouped_k":
        raise UnfitError("its groups along K add into an f32 output")
    if w.grouped and w.k % 64:
        raise UnfitError("its groups need a K that is a multiple of 64")
    deep_gemm.set_pdl(True)
    if w.op == "gemm":
        return [_way(w, "{}_gemm_nt", (w.m,))]
    found = [_contiguous(w)]
    if w.layout == "rcr" and w.m <= _MASKED_ROWS * w.count:
        found.append(_masked(w))
    return experts.activated(w, found)


def _contiguous(w: Workload) -> Way:
    rows = experts.PaddedRows(w, multiple=deep_gemm.get_mk_alignment_for_contiguous_layout())
    groups = rows.spread(rows.groups.int(), padding=-1)
    name = "m_grouped_{}_gemm_nt_contiguous"
    return _way(w, name, (rows.total,), (groups,), rows.spread, rows.gather)


def _masked(w: Workload) -> Way:
    largest = max(end - start for start, end in w.groups())
    rows = experts.PaddedRows(w, capacity=largest + -largest % 128)
    shape, extras = (w.count, rows.total // w.count), (rows.sizes.int(), -(-w.m // w.count))
    return _way(w, "m_grouped_{}_gemm_nt_masked", shape, extras, rows.spread, rows.gather)


def _way(
    w: Workload,
    name: str,
    rows: tuple[int, ...],
    extras: tuple[Any, ...] = (),
    spread: Callable = torch.asarray,
    gather: Callable = torch.asarray,
) -> Way:
    name = name.format(w.dtype)

    def prepare(x: Inputs) -> tuple[Any, Any]:
        a = spread(x.a).unflatten(0, rows)
        if w.dtype == "bf16":
            return a, x.b.mT
        scale_a = spread(x.keywords["scale_a"]).unflatten(0, rows)
        scale_a = deep_gemm.get_mn_major_tma_aligned_tensor(scale_a)
        return (a, scale_a), (x.b.mT, x.keywords["scale_b"].mT)

    def call(operands: tuple[Any, Any]) -> torch.Tensor:
        out = torch.empty((*rows, w.n), dtype=w.out_dtype, device=DEVICE)
        getattr(deep_gemm, name)(*operands, out, *extras)
        return out

    return Way(name, call, prepare, gather)
