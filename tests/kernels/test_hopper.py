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
