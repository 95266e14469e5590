"""gfx1250's copies of operands that end where a page does."""

import mmap

import numpy as np
import pytest

import gemmsmith
import harness

pytestmark = harness.needs("gfx1250")


def at_the_end_of_a_page(values):
    pages = np.frombuffer(mmap.mmap(-1, values.nbytes + -values.nbytes % 4096), values.dtype)
    copy = pages[-values.size :].reshape(values.shape)
    copy[...] = values
    return copy


@pytest.mark.parametrize(("m", "n", "k"), [(136, 152, 72), (8, 24, 8), (136, 152, 1)])
@pytest.mark.parametrize("layout", ["rcr", "crr"])
def test_the_last_lines_stay_within_their_page(layout, m, n, k):
    k = k if layout == "crr" else max(k, 16)
    random = np.random.default_rng(0)
    a, b = (random.integers(-3, 4, (rows, k)).astype("float16") for rows in (m, n))
    if layout == "rcr":
        left, right = at_the_end_of_a_page(a), at_the_end_of_a_page(b).T
    else:
        left, right = at_the_end_of_a_page(a.T).T, at_the_end_of_a_page(b.T)
    kernel = f"gemm_f16_{layout}_128x128x64_w2x2_wmma_16x16x32_ring"
    result = gemmsmith.gemm(left, right, kernel=kernel, device=harness.device("gfx1250"))
    np.testing.assert_array_equal(result, a.astype(float) @ b.astype(float).T)
