"""Operands of any rank, by torch.matmul's rules, which are also NumPy's."""

import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith.calls.prepared import Options, Prepared

pytestmark = harness.needs("gfx942")


def integers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(np.float32)


def assert_equal(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


BATCHES = [None, (), (1,), (3,), (0,), (2, 3), (2, 1), (1, 3), (4, 1, 1)]


@pytest.mark.parametrize("left", BATCHES, ids=str)
@pytest.mark.parametrize("right", BATCHES, ids=str)
def test_every_pair_of_ranks(left, right):
    """None stands for a vector."""
    a = integers(5) if left is None else integers(*left, 6, 5)
    b = integers(5) if right is None else integers(*right, 5, 7)
    try:
        product = np.asarray(a @ b)
    except ValueError:
        with pytest.raises(ValueError, match="a has a batch of"):
            gemmsmith.gemm(a, b)
        return
    assert_equal(gemmsmith.gemm(a, b), product)
    c, out = integers(*product.shape[-2:]), np.empty(product.shape[::-1], np.float32).T
    assert gemmsmith.gemm(a, b, c, beta=2, out=out) is out
    assert_equal(out, np.asarray(product + 2 * c))


def test_terms_broadcast_over_several_batch_axes():
    a, b = integers(2, 4, 3, 5).transpose(0, 2, 1, 3), integers(3, 5, 6)
    bias, rows, columns = integers(3, 6), integers(2, 1, 4, 1), integers(6)
    result = gemmsmith.gemm(a, b, bias=bias, scale_a=rows, scale_b=columns, scale_out=integers(1))
    assert_equal(result, integers(1) * (rows * a @ b * columns + bias[:, None]))
    with pytest.raises(ValueError, match=r"bias is \[2, 6\], which does not broadcast"):
        gemmsmith.gemm(a, b, bias=integers(2, 6))


def test_an_epilogues_matrix_lines_up_with_a_vector_result():
    a, b, x = integers(4, 5), integers(5), integers(4)
    residual = gemmsmith.Epilogue("mix", "x - y * acc", {"x": "matrix", "y": "matrix"})
    assert_equal(gemmsmith.gemm(a, b, epilogue=residual, inputs={"x": x, "y": 2}), x - 2 * a @ b)


def test_linear():
    x, weight = integers(2, 3, 5), integers(4, 5)
    for bias in (integers(4), integers(3, 4), integers(2, 1, 4)):
        assert_equal(gemmsmith.linear(x, weight, bias), x @ weight.T + bias)
    assert_equal(gemmsmith.linear(x, weight[0], activation="relu"), (x @ weight[0]).clip(0))
    with pytest.raises(ValueError, match=r"weight must be an array of \[N, K\]"):
        gemmsmith.linear(x, x)


@pytest.mark.parametrize("shape", [(8, 64), (2, 4, 64), (512, 1)], ids=str)
def test_axes_over_which_b_does_not_vary_are_folded_into_m(device, shape):
    x, weight = np.zeros((512, 1024), np.float16), np.zeros((2048, 1024), np.float16)
    options = Options(device=device, bias=weight[0, :1], activation="gelu")
    flat, folded = (
        Prepared(a, weight.T, None, None, options).choices()[0] for a in (x, x.reshape(*shape, -1))
    )
    assert folded == flat
