"""f64 against a wider reference, on data that any rounding to f32 would spoil."""

import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith import reference

WIDE = np.longdouble


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def assert_close(result, a, b, alpha=1, addend=0):
    """The textbook bound: a roundoff for each addition, of the sum of the terms' magnitudes."""
    assert np.finfo(WIDE).eps < 2.0**-60
    a, b = a.astype(WIDE), b.astype(WIDE)
    magnitude = abs(alpha) * (abs(a) @ abs(b)) + abs(addend)
    assert result.dtype == np.float64
    error = abs(result - (alpha * (a @ b) + addend))
    assert (error <= (a.shape[-1] + 4) * 2.0**-53 * magnitude).all()


@pytest.mark.parametrize("split_k", [1, 3])
@pytest.mark.parametrize("sizes", [(70, 66, 50), (5, 3, 41)])
def test_every_term_keeps_its_bits(device, sizes, split_k):
    m, n, k = sizes
    a, b, c, bias = normal(m, k), normal(n, k).T, normal(m, n), normal(n)
    how = {"alpha": 1 / 3, "split_k": split_k, "device": device}
    assert_close(gemmsmith.gemm(a, b, **how), a, b, 1 / 3)
    result = gemmsmith.gemm(a, b, c, beta=0.7, bias=bias, **how)
    assert_close(result, a, b, 1 / 3, 0.7 * c.astype(WIDE) + bias)
    clipped = gemmsmith.gemm(a, b, c, beta=0.7, bias=bias, activation="relu", **how)
    np.testing.assert_array_equal(clipped, np.maximum(result, 0))


def test_the_range_is_that_of_f64(device):
    a, b = normal(9, 12) * 1e200, normal(12, 7) * 1e-290
    assert_close(gemmsmith.gemm(a, b, alpha=1e250, device=device), a, b, WIDE(1e250))
    assert_close(gemmsmith.gemm(a, b, bias=0.1, device=device), a, b, 1, 0.1)


def test_batches_and_groups(device):
    a, b, ends = normal(3, 10, 18), normal(3, 18, 6), np.array([4, 4, 10], np.int32)
    assert_close(gemmsmith.gemm(a, b, device=device), a, b)
    result = gemmsmith.grouped_gemm(a[0], b, ends, device=device)
    assert_close(result[:4], a[0, :4], b[0])
    assert_close(result[4:], a[0, 4:], b[2])


@harness.needs("gfx942")
def test_the_bound_flags_one_rounding_to_f32():
    a, b = normal(16, 64), normal(64, 16)
    exact, error = reference.expected(a, b)
    result = gemmsmith.gemm(a, b)
    assert not reference.wrong_elements(result, exact, error).any()
    assert reference.wrong_elements(result.astype(np.float32).astype(float), exact, error).all()


@harness.needs("gfx942")
@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"activation": "gelu"}, "no activation but ReLU"),
        ({"activation": "swiglu"}, "no activation but ReLU"),
        ({"epilogue": gemmsmith.Epilogue("twice", "2 * acc")}, "no custom epilogue"),
        ({"scale_a": np.ones((4, 1))}, "no scale_a, since scales are f32"),
        ({"scale_out": 0.1}, "no scale_d"),
        ({"bias": np.ones(4, np.float32)}, "bias cannot be f32 with f64 inputs: use f64"),
        ({"out_dtype": "f32"}, "cannot be f32 with f64 inputs"),
    ],
)
def test_nothing_is_computed_in_f32_unnoticed(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gemmsmith.gemm(normal(4, 4), normal(4, 4), **keywords)


@harness.needs("gfx942")
def test_other_types_take_no_f64_term():
    a = np.ones((4, 4), np.float32)
    with pytest.raises((TypeError, ValueError), match="cannot be f64 with f32 inputs"):
        gemmsmith.gemm(a, a, bias=np.ones(4))
