"""The libraries that gemmsmith is compared with, and gemmsmith itself."""

from typing import Any

import torch

import gemmsmith
from measure import Contender, swiglu
from workloads import Inputs, Workload


def ours(**options: Any) -> Contender:
    def call(x: Inputs) -> torch.Tensor:
        if x.offsets is not None:
            return gemmsmith.grouped_gemm(x.a, x.b, x.offsets, **x.keywords, **options)
        return gemmsmith.gemm(x.a, x.b, **x.keywords, **options)

    return call


def pytorch(workload: Workload) -> Contender:
    """cuBLAS or hipBLASLt, and CUTLASS or CK for groups."""
    if workload.fusion == "swiglu":
        activation = torch.compile(swiglu, dynamic=False)
        return lambda x: activation(torch._grouped_mm(x.a, x.b, x.offsets))
    if workload.fusion == "gelu":  # the fused form, which approximates GELU with tanh
        return lambda x: torch._addmm_activation(x.keywords["bias"], x.a, x.b, use_gelu=True)
    if workload.op.startswith("grouped"):
        return lambda x: torch._grouped_mm(x.a, x.b, x.offsets)
    if workload.dtype == "fp8":
        return lambda x: torch._scaled_mm(x.a, x.b, **x.keywords, out_dtype=torch.bfloat16)
    if workload.dtype == "i8":
        return lambda x: torch._int_mm(x.a, x.b)
    return lambda x: x.a @ x.b


def padded(x: Inputs) -> torch.Tensor:
    """Pads every size to 16 bytes first. Its result is a view of the padded one."""

    def pad(matrix: torch.Tensor) -> torch.Tensor:
        if matrix.stride(-1) != 1:
            return pad(matrix.mT).mT
        rows, columns = (-size % 8 for size in matrix.shape[-2:])
        return torch.nn.functional.pad(matrix, (0, columns, 0, rows)) if rows or columns else matrix

    return (pad(x.a) @ pad(x.b))[..., : x.a.shape[-2], : x.b.shape[-1]]


def loop(x: Inputs) -> torch.Tensor:
    """One call for each group, with the sizes known on the host."""
    by_rows = x.b.ndim == 3
    sizes = (x.a.shape[0], x.b.shape[-1])
    out = x.a.new_empty(sizes if by_rows else (len(x.ends), *sizes))
    for group, (i, j) in enumerate(zip([0, *x.ends], x.ends, strict=False)):
        if not by_rows:
            torch.mm(x.a[:, i:j], x.b[i:j], out=out[group])
        elif j > i:
            torch.mm(x.a[i:j], x.b[group], out=out[i:j])
    return out


def peers(workload: Workload, with_triton: bool) -> dict[str, Contender]:
    found = {"pytorch": pytorch(workload)}
    if workload.op.startswith("grouped") and not workload.fusion:
        found["loop"] = loop
    unaligned = any(size % 8 for size in (workload.m, workload.n, workload.k))
    if unaligned and workload.dtype == "bf16" and workload.suite in ("odd", "batched"):
        found["padded"] = padded
    if with_triton and workload.suite in ("odd", "batched"):
        import triton_peer

        found["triton"] = lambda x: triton_peer.matmul(x.a, x.b)
    return found
