"""Paths of the wgmma pipeline that the sweep's small problems do not reach."""

import ml_dtypes
import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith.calls.prepared import Options, Prepared

pytestmark = harness.needs("sm_90")


def integers(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(np.float32)


@pytest.mark.parametrize(("width", "gated"), [(96, False), (160, False), (192, False), (192, True)])
def test_tiles_straddle_blocks_of_scales(width, gated):
    m, n, k = 20, 704, 256  # the gate's second half begins within a block
    a, b = integers(m, k), integers(n, k).T
    scale_b = 2.0 ** (np.arange(12, dtype=np.float32).reshape(2, 6) % 5)
    scale_a = 2.0 ** integers(m, 2)
    exact = (a * scale_a.repeat(128, 1)) @ (b * np.kron(scale_b, np.ones((128, 128)))[:, :n])
    epilogue = gemmsmith.Epilogue("apart", "gate - up") if gated else None
    name = f"gemm_fp8_rcr_128x192x128_w8x1_wgmma_blocks{'_with_apart' * gated}:{width}"
    result = gemmsmith.gemm(
        *(x.astype(ml_dtypes.float8_e4m3fn) for x in (a, b)),
        scale_a=scale_a,
        scale_b=scale_b,
        out_dtype="f32",
        epilogue=epilogue,
        kernel=name,
        device=harness.device("sm_90"),
    )
    np.testing.assert_array_equal(result, np.subtract(*np.hsplit(exact, 2)) if gated else exact)


@pytest.mark.parametrize("op", ["gemm", "grouped"])
def test_a_long_call_hands_out_its_tiles_by_a_counter(op):
    a, b = integers(3, 1024), integers(2, 1024, 1024)
    exact = np.concatenate([a[:1] @ b[0].T, a[1:] @ b[1].T]) if op == "grouped" else a @ b[0].T
    a, b = a.astype(np.float16), b.astype(np.float16).mT
    options = Options(
        kernel=f"{op}_f16_rcr_64x64x64_w4x1_wgmma_b2:8",
        split_k=1,
        max_compute_units=1,
        out_dtype="f32",
        device=harness.device("sm_90"),
    )
    b, ends = (b, np.array([1, 3], np.int32)) if op == "grouped" else (b[0], None)
    call = Prepared(a, b, None, ends, options)
    assert call.workspace_size > 0  # for the counter alone
    for _ in range(2):
        np.testing.assert_array_equal(call.run(), exact)


@pytest.mark.parametrize(
    "tile", ["128x256x64_w8x1_wgmma_c2x1", "192x192x64_w12x1_wgmma", "256x128x64_w1x8_wgmma"]
)
def test_warpgroups_take_the_last_k_tiles_in_turn(tile):
    """Some tiles have rows for only the first warpgroups."""
    a, b = integers(456, 328), integers(392, 328).T
    result = gemmsmith.gemm(
        *(x.astype(np.float16) for x in (a, b)),
        out_dtype="f32",
        kernel=f"gemm_f16_rcr_{tile}:{192 if tile.startswith('192') else 256}",
        split_k=1,
        max_compute_units=2,
        device=harness.device("sm_90"),
    )
    np.testing.assert_array_equal(result, a @ b)


def test_tiles_too_short_for_turns_lie_between_long_ones():
    ends = np.cumsum([328, 8, 0, 64, 256, 264], dtype=np.int32)
    a, b = integers(ends[-1], 384).T, integers(ends[-1], 392)
    result = gemmsmith.grouped_gemm(
        *(x.astype(np.float16) for x in (a, b)),
        ends,
        out_dtype="f32",
        kernel="grouped_f16_crr_192x192x64_w12x1_wgmma:192",
        max_compute_units=5,
        device=harness.device("sm_90"),
    )
    parts = zip(np.hsplit(a, ends[:-1]), np.vsplit(b, ends[:-1]), strict=True)
    np.testing.assert_array_equal(result, [x @ y for x, y in parts])


@pytest.mark.parametrize(
    ("m", "block", "order"), [(392, 1, "F"), (389, 1, "F"), (392, 1, "C"), (392, 128, "F")]
)
def test_row_scales_are_copied_in_chunks_or_words(m, block, order):
    a, b = integers(m, 384), integers(256, 384).T
    scale_a = np.asarray(2.0 ** integers(-(-m // block), 3), order=order)
    scale_b = 2.0 ** integers(3, 2)
    scaled_a = a * np.kron(scale_a, np.ones((block, 128)))[:m]
    result = gemmsmith.gemm(
        *(x.astype(ml_dtypes.float8_e4m3fn) for x in (a, b)),
        scale_a=scale_a,
        scale_b=scale_b,
        out_dtype="f32",
        kernel="gemm_fp8_rcr_256x128x128_w8x1_wgmma_c1x2_blocks:128",
        device=harness.device("sm_90"),
    )
    np.testing.assert_array_equal(result, scaled_a @ (b * np.kron(scale_b, np.ones((128, 128)))))
