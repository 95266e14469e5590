"""Derivatives in f64, against PyTorch's finite differences."""

import pytest

import gemmsmith

torch = pytest.importorskip("torch")
from test_autograd import PLACE, _seed  # noqa: E402, F401


def grouped(a, b, **keywords):
    ends = torch.tensor([1, 3], dtype=torch.int32, device=PLACE)
    return gemmsmith.grouped_gemm(a, b, ends, **keywords)


CALLS = {
    "plain": (gemmsmith.gemm, (2, 3), (3, 2)),
    "broadcast": (gemmsmith.gemm, (1, 2, 3), (2, 3, 2)),
    "layer": (gemmsmith.linear, (2, 2, 3), (2, 3), (2,)),
    "relu": (lambda *x: gemmsmith.linear(*x, activation="relu"), (2, 3), (2, 3), (2,)),
    "factors": (
        lambda a, b, c, alpha, beta: gemmsmith.gemm(a, b, c, alpha=alpha, beta=beta),
        *((2, 3), (3, 2), (1, 2), (), ()),
    ),
    "ragged M": (lambda a, b, bias: grouped(a, b, bias=bias), (3, 2), (2, 2, 2), (2, 2)),
    "ragged K": (grouped, (2, 3), (3, 2)),
}


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_derivatives(name):
    function, *shapes = CALLS[name]
    inputs = [torch.randn(x, dtype=torch.float64, device=PLACE).requires_grad_() for x in shapes]
    strict = {"eps": 1e-4, "atol": 1e-9, "rtol": 0}  # one rounding to f32 would fail
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, **strict)
    assert torch.autograd.gradgradcheck(function, inputs, **strict)
