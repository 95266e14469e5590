"""An autotuned, batched Triton GEMM."""

import torch
import triton
import triton.language as tl

_TILES = (  # M, N, K, warps, stages
    (16, 16, 16, 1, 2),
    (32, 32, 32, 1, 2),
    (32, 32, 32, 2, 2),
    (16, 128, 64, 4, 3),
    (64, 64, 32, 4, 3),
    (64, 64, 64, 4, 3),
    (64, 128, 64, 4, 3),
    (128, 128, 64, 8, 3),
    (128, 256, 64, 8, 3),
)


def _closest(configs, arguments, **_):
    """The four largest tiles that the problem fills at least half of, which keeps tuning short."""
    sizes = {"BM": arguments["m"], "BN": arguments["n"]}
    fits = [
        c for c in configs if all(c.kwargs[key] < 2 * max(size, 16) for key, size in sizes.items())
    ]
    return fits[-4:]


@triton.autotune(
    [
        triton.Config({"BM": m, "BN": n, "BK": k}, num_warps=w, num_stages=s)
        for m, n, k, w, s in _TILES
    ],
    key=["m", "n", "k", "a_row", "b_row"],
    prune_configs_by={"early_config_prune": _closest},
)
@triton.jit
def _kernel(
    a, b, d, m, n, k, a_batch, a_row, a_column, b_batch, b_row, b_column,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    tiles_m, tiles_n = tl.cdiv(m, BM), tl.cdiv(n, BN)
    batch = (tl.program_id(0) // (tiles_m * tiles_n)).to(tl.int64)
    tile = tl.program_id(0) % (tiles_m * tiles_n)
    top = tile // (8 * tiles_n) * 8
    band = tl.minimum(tiles_m - top, 8)
    rows = ((top + tile % (8 * tiles_n) % band) * BM + tl.arange(0, BM))[:, None]
    columns = (tile % (8 * tiles_n) // band * BN + tl.arange(0, BN))[None, :]
    depth = tl.arange(0, BK)
    a += batch * a_batch + rows * a_row + depth[None, :] * a_column
    b += batch * b_batch + depth[:, None] * b_row + columns * b_column
    sums = tl.zeros((BM, BN), tl.float32)
    for done in range(0, k, BK):
        left = tl.load(a, (rows < m) & (depth[None, :] < k - done), 0)
        right = tl.load(b, (depth[:, None] < k - done) & (columns < n), 0)
        sums = tl.dot(left, right, sums, input_precision="ieee")
        a += BK * a_column
        b += BK * b_row
    tl.store(d + batch * m * n + rows * n + columns, sums, (rows < m) & (columns < n))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.ndim == 2:
        return matmul(a[None], b[None])[0]
    (count, m, k), n = a.shape, b.shape[-1]
    d = a.new_empty((count, m, n))

    def grid(tile):
        return (count * triton.cdiv(m, tile["BM"]) * triton.cdiv(n, tile["BN"]),)

    _kernel[grid](a, b, d, m, n, k, *a.stride(), *b.stride())
    return d
