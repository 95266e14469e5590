"""GELU's tanh form, and the activation's input as a second output."""

import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith import reference


def test_gelu_tanh_over_its_whole_range(device):
    values = np.concatenate([np.linspace(0, 20, 2001), np.geomspace(1e-30, 1e30, 95)])
    x, identity = np.stack([values, -values]).astype(np.float32), np.eye(2, dtype=np.float32)
    exact, _ = reference.expected(identity, x, activation="gelu_tanh")
    assert exact[0, 100] == pytest.approx(0.8411919906)  # the exact form gives 0.84134
    result = gemmsmith.gemm(identity, x, activation="gelu_tanh", device=device)
    assert (np.abs(result - exact) <= 2.0**-21 * np.abs(x)).all()
    x = np.array([[np.nan, np.inf]], np.float32)
    result = gemmsmith.gemm(identity[:1, :1], x, activation="gelu_tanh", device=device)
    np.testing.assert_allclose(result, [[np.nan, np.inf]])


@pytest.mark.parametrize("split_k", [1, 2])
@pytest.mark.parametrize("activation", ["gelu_tanh", "swiglu"])
def test_the_preactivation_is_stored_beside_the_result(device, activation, split_k):
    random = np.random.default_rng(0)
    bf16 = harness.dtype_on(device, "bf16")
    m, n = (35, 80) if device.simulated else (1000, 2064)
    a, b = (harness.reals(random, x, bf16) for x in ((2, m, 136), (n, 136)))
    terms = {"bias": harness.reals(random, (n,), np.float32), "alpha": 1 / 16, "device": device}
    for dtype in (bf16, np.float32):
        kept = harness.guarded((2, m, n), dtype)
        before = harness.snapshot(kept)
        options = {"activation": activation, "preactivation": kept, "split_k": split_k}
        for result, name in (
            (gemmsmith.gemm(a, b.T, **options, **terms), activation),
            (kept, None),
        ):
            expected = reference.expected(a, b.T, activation=name, **terms)
            assert not reference.wrong_elements(result, *expected).any()
        harness.assert_written_only(kept, before)
