"""PyTorch's own operators: cuBLAS or hipBLASLt, and CUTLASS or CK for groups."""

from collections.abc import Iterable
from functools import partial

import torch

from measure import Way
from peers import UnfitError, experts
from workloads import BLOCK, Inputs, Workload


def version() -> str:
    return torch.__version__


def ways(w: Workload) -> Iterable[Way]:
    if w.grouped:
        if w.fusion == "blocks":
            raise UnfitError("it has no grouped product with block scales")
        grouped = Way("_grouped_mm", lambda x: torch._grouped_mm(x.a, x.b, x.offsets))
        return experts.activated(w, [grouped, Way("loop", partial(_loop, w, w.groups()))])
    if w.fusion == "gelu":
        return [Way("_addmm_activation", _gelu)]
    if w.dtype == "fp8":
        if w.fusion == "blocks" and (w.m % 4 or w.k % (4 * BLOCK)):
            raise UnfitError("its block scales need M in fours, and K in fours of blocks")
        return [Way("_scaled_mm", lambda x: torch._scaled_mm(x.a, x.b, **x.keywords))]
    if w.dtype == "i8":
        if w.fusion or w.m <= 16:
            raise UnfitError("its int8 product takes no scales, and needs over 16 rows")
        return [Way("_int_mm", lambda x: torch._int_mm(x.a, x.b))]
    if w.dtype == "tf32":
        return [Way("matmul", _tf32)]
    plain = Way("matmul", lambda x: x.a @ x.b)
    return [plain] if w.aligned else [plain, Way("padded", _padded)]


def _tf32(x: Inputs) -> torch.Tensor:
    torch.set_float32_matmul_precision("high")
    try:
        return x.a @ x.b
    finally:
        torch.set_float32_matmul_precision("highest")


def _gelu(x: Inputs) -> torch.Tensor:
    """The fused form, which approximates GELU with tanh."""
    return torch._addmm_activation(x.keywords["bias"], x.a, x.b, use_gelu=True)


def _padded(x: Inputs) -> torch.Tensor:
    """Pads every size to a multiple of 8 first. Its result is a view of the padded one."""

    def pad(matrix: torch.Tensor) -> torch.Tensor:
        if matrix.stride(-1) != 1:
            return pad(matrix.mT).mT
        rows, columns = (-size % 8 for size in matrix.shape[-2:])
        return torch.nn.functional.pad(matrix, (0, columns, 0, rows)) if rows or columns else matrix

    return (pad(x.a) @ pad(x.b))[..., : x.a.shape[-2], : x.b.shape[-1]]


def _loop(w: Workload, groups: list[tuple[int, int]], x: Inputs) -> torch.Tensor:
    """One call for each group, with the sizes known on the host."""
    out = x.a.new_empty((w.m, w.n) if w.op == "grouped_m" else (w.count, w.m, w.n))
    for group, (i, j) in enumerate(groups):
        if w.op == "grouped_k":
            torch.mm(x.a[:, i:j], x.b[i:j], out=out[group])
        elif j > i:
            torch.mm(x.a[i:j], x.b[group], out=out[i:j])
    return out
