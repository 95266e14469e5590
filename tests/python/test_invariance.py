"""With batch_invariant, a row's bits depend on that row and the weights alone."""

import numpy as np
import pytest

import gemmsmith
import harness

CASES = {  # the type, and how much N and K exceed a multiple of 8
    "bf16": ("bf16", 0, 0),
    "odd": ("bf16", 1, 3),
    "f32": ("f32", 0, 0),
    "i8": ("i8", 0, 0),
    "fp8": ("fp8", 0, 0),
}


def problem(device, case, groups=()):
    """Outputs are f32, whose last bits a narrower type would mostly hide."""
    dtype, more_n, more_k = CASES[case]
    if dtype not in harness.supported_dtypes(device):
        pytest.skip(f"no {dtype}")
    m, n, k = (140, 24, 2048) if device.simulated else (8192, 1024, 4096)
    random, element = np.random.default_rng(0), harness.dtype_on(device, dtype)
    x = harness.reals(random, (m, k + more_k), element)
    weight = harness.reals(random, (*groups, n + more_n, k + more_k), element)
    if dtype == "fp8":  # Hopper's sums of 14 bits add exactly in f32, unless their sizes differ
        sizes = np.exp2(np.arange(k, dtype=np.float32) // 128 % 8 - 4)
        x, weight = ((each.astype(np.float32) * sizes).astype(element) for each in (x, weight))
    scales, bias = (harness.reals(random, x, np.float32) for x in ((m, 1), (n + more_n,)))
    return x, weight.mT, scales, {"bias": bias, "out_dtype": "f32", "device": device}


@pytest.mark.parametrize(
    "case", [x if x == "bf16" else pytest.param(x, marks=pytest.mark.full) for x in CASES]
)
def test_a_row_among_any_others(device, case):
    x, b, scales, options = problem(device, case)

    def rows(index, order="C", **changes):
        a = np.asarray(x[index], order=order)
        keywords = {"batch_invariant": True, "activation": "gelu_tanh"} | options | changes
        return gemmsmith.gemm(a, b, scale_a=scales[index], **keywords).view(np.uint32)

    whole, random = rows(slice(None)), np.random.default_rng(1)
    counts = (1, 17) if device.simulated else (1, 2, 7, 16, 33, 64, 100, 129, 500, 1025, 3000)
    for index in (random.integers(len(x), size=count) for count in counts):
        np.testing.assert_array_equal(rows(index), whole[index])
    np.testing.assert_array_equal(rows(index, order="F"), whole[index])
    np.testing.assert_array_equal(rows(index[:, None]), whole[index[:, None]])
    np.testing.assert_array_equal(rows(index, max_compute_units=3), whole[index])
    if case != "i8":  # the data tells orders of addition apart
        assert (rows(index, batch_invariant=False, split_k=4) != whole[index]).any()


@pytest.mark.parametrize(
    "case", [x if x == "bf16" else pytest.param(x, marks=pytest.mark.full) for x in CASES]
)
def test_a_row_in_any_group(device, case):
    x, b, _, options = problem(device, case, groups=(3,))
    b[2] = b[0]

    def rows(a, *ends):
        result = gemmsmith.grouped_gemm(a, b, np.array(ends), batch_invariant=True, **options)
        return result.view(np.uint32)

    whole = rows(x, *3 * [len(x)])
    for count in (1, 19) if device.simulated else (1, 19, 100, 700, 3000):
        np.testing.assert_array_equal(rows(x[: count + 5], 2, 5, count + 5)[5:], whole[5:][:count])


def test_atomic_sums_have_no_fixed_order(device):
    a = np.ones((4, 4), np.float16)
    with pytest.raises(ValueError, match="atomic"):
        gemmsmith.gemm(a, a, batch_invariant=True, atomic=True, device=device)
