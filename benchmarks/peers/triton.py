"""A Triton GEMM with every size and stride a constant, as torch.compile writes it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch
import triton
import triton.language as tl

from measure import Way
from peers import UnfitError
from workloads import BLOCK, DTYPES, Inputs, Workload


class Tile(NamedTuple):
    m: int
    n: int
    k: int  # for 16-bit types
    warps: int
    stages: int


_BATCHED = (
    *((16, 16, 16, 1, 2), (16, 64, 32, 2, 2), (64, 16, 32, 2, 2)),
    *((32, 32, 16, 2, 1), (32, 32, 32, 1, 2), (32, 32, 64, 2, 2), (32, 32, 128, 4, 2)),
    *((32, 64, 32, 4, 3), (64, 32, 32, 4, 3)),
    *((64, 64, 16, 4, 2), (64, 64, 32, 2, 2), (64, 64, 32, 4, 3), (64, 64, 64, 4, 3)),
    *((64, 128, 32, 4, 3), (128, 64, 32, 4, 3), (128, 64, 64, 8, 2)),
    *((128, 128, 32, 4, 2), (128, 128, 64, 8, 3)),
)
_FEW_ROWS = (
    *((32, 16, 256, 2, 5), (32, 32, 256, 4, 4), (64, 32, 128, 4, 5), (64, 64, 128, 4, 5)),
    *((64, 128, 128, 4, 4), (128, 64, 64, 4, 5), (128, 128, 64, 4, 4)),
)
_MANY_ROWS = (
    *((64, 64, 64, 4, 5), (64, 128, 64, 4, 4)),
    *((128, 128, 32, 8, 3), (128, 128, 64, 4, 4), (128, 256, 64, 8, 3)),
)


def version() -> str:
    return triton.__version__


def ways(w: Workload) -> Iterator[Way]:
    if w.grouped:
        raise UnfitError("this kernel has no groups")
    if w.dtype in ("bf16x3", "tf32", "f64"):
        raise UnfitError("this kernel has no such precision")
    for tile in _tiles(w):
        name = f"{tile.m}x{tile.n}x{tile.k}, {tile.warps} warps, {tile.stages} stages"
        yield Way(name, partial(_call, w, tile))


def _tiles(w: Workload) -> list[Tile]:
    """Each cut down to the problem, as torch.compile does."""
    size = DTYPES[w.dtype].itemsize

    def cut(tile: int, problem: int, minimum: int = 16) -> int:
        return max(minimum, min(tile, triton.next_power_of_2(problem)))

    small = w.op == "batched" and max(w.m, w.n) <= 512
    tiles = []
    for m, n, k, warps, stages in _BATCHED if small else _FEW_ROWS if w.m <= 128 else _MANY_ROWS:
        m, n = cut(m, w.m), cut(n, w.n)
        k = BLOCK if w.fusion == "blocks" else cut(k * 2 // size, w.k, max(16, 32 // size))
        stages = min(stages, 2) if torch.version.hip else stages  # AMD has less LDS
        if m * n <= 128 * 128 or w.dtype not in ("f32", "fp8"):  # or it runs out of registers
            tiles.append(Tile(m, n, k, min(warps, m * n // 256), stages))
    return list(dict.fromkeys(tiles))


def _call(w: Workload, tile: Tile, x: Inputs) -> torch.Tensor:
    out = x.a.new_empty((*x.a.shape[:-1], w.n), dtype=w.out_dtype)
    blocks = w.count * triton.cdiv(w.m, tile.m) * triton.cdiv(w.n, tile.n)
    _kernel[(blocks,)](
        *(x.a, x.b, out, *map(x.keywords.get, ("scale_a", "scale_b", "bias"))),
        *(w.m, w.n, w.k, *x.a.stride()[-2:], *x.b.stride()[-2:], w.count > 1, w.fusion, *tile[:3]),
        num_warps=tile.warps,
        num_stages=tile.stages,
    )
    return out


@triton.jit
def _kernel(
    a, b, d, scale_a, scale_b, bias, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    A_ROW: tl.constexpr, A_COLUMN: tl.constexpr, B_ROW: tl.constexpr, B_COLUMN: tl.constexpr,
    BATCHED: tl.constexpr, FUSION: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    TILES_M: tl.constexpr = (M + BM - 1) // BM
    TILES_N: tl.constexpr = (N + BN - 1) // BN
    tile = tl.program_id(0)
    if BATCHED:
        batch, tile = tile // (TILES_M * TILES_N), tile % (TILES_M * TILES_N)
        a, b, d = a + batch * (M * K), b + batch * (K * N), d + batch * (M * N)
    top = tile // (8 * TILES_N) * 8  # eight rows of tiles run together, and share the L2
    height = tl.minimum(TILES_M - top, 8)
    rows = ((top + tile % (8 * TILES_N) % height) * BM + tl.arange(0, BM))[:, None]
    left = tile % (8 * TILES_N) // height * BN
    columns = (left + tl.arange(0, BN))[None, :]
    in_m, in_n = (rows < M) | (M % BM == 0), (columns < N) | (N % BN == 0)
    depth = tl.arange(0, BK)
    a += rows * A_ROW + depth[None, :] * A_COLUMN
    b += depth[:, None] * B_ROW + columns * B_COLUMN
    acc = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for step in range((K + BK - 1) // BK):
        in_k = (depth < K - step * BK) | (K % BK == 0)
        x, y = tl.load(a, in_m & in_k[None, :], 0.0), tl.load(b, in_k[:, None] & in_n, 0.0)
        if FUSION == "blocks":
            scale = tl.load(scale_b + left // BK * (K // BK) + step)
            acc += tl.dot(x, y) * (tl.load(scale_a + step * M + rows, in_m) * scale)
        else:  # fp8 sums move to f32 after each step, as cuBLAS's do
            acc = tl.dot(x, y, acc, "ieee", max_num_imprecise_acc=BK, out_dtype=acc.dtype)
        a += BK * A_COLUMN
        b += BK * B_ROW
    if FUSION == "rows":
        acc = acc * tl.load(scale_a + rows, in_m) * tl.load(scale_b + columns, in_n)
    elif FUSION == "gelu":
        acc += tl.load(bias + columns, in_n)
        acc *= tl.sigmoid(acc * (1.59576912 + 0.0713548163 * acc * acc))
    elif FUSION == "" and scale_a is not None:
        acc *= tl.load(scale_a) * tl.load(scale_b)
    tl.store(d + rows * N + columns, acc, in_m & in_n)
