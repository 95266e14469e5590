"""Low tiles start at a K tile that depends on their column, unless the call is batch-invariant."""

import numpy as np
import pytest

import gemmsmith
import harness

LOW = "gemm_f16_rcr_64x64x64_w2x2_mfma_16x16x16_prefetch"
HIGH = "gemm_f16_rcr_128x128x64_w2x2_mfma_16x16x16_prefetch"


@harness.needs("gfx942")
@pytest.mark.parametrize("invariant", [False, True])
def test_only_an_invariant_call_adds_in_the_order_of_a_high_tile(invariant):
    random = np.random.default_rng(0)
    a, weights = (random.standard_normal((rows, 512)).astype(np.float16) for rows in (16, 256))
    options = {"device": harness.device("gfx942"), "out_dtype": "f32", "split_k": 1}
    low, high = (
        gemmsmith.gemm(a, weights.T, kernel=kernel, batch_invariant=invariant, **options)
        for kernel in (LOW, HIGH)
    )
    tiles_agree = [
        np.array_equal(low[:, x : x + 64], high[:, x : x + 64]) for x in range(0, 256, 64)
    ]
    assert tiles_agree == [True, invariant, invariant, invariant]
