"""PyTorch's own sample inputs for its matrix products, forward and backward."""

import pytest

import gemmsmith

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")  # which PyTorch's samples import
from test_autograd import PLACE, _seed  # noqa: E402, F401


def added(c, a, b, **factors):
    return gemmsmith.gemm(a, b, c, **factors)


OURS = {
    **dict.fromkeys(("mm", "bmm", "matmul"), gemmsmith.gemm),
    **dict.fromkeys(("addmm", "baddbmm"), added),
    "nn.functional.linear": gemmsmith.linear,
}


@pytest.mark.parametrize("name", OURS)
def test_samples(name):
    with torch.backends.__allow_nonbracketed_mutation():  # the import freezes PyTorch's settings
        from torch.testing._internal.common_methods_invocations import op_db

    samples = [
        (operator, sample)
        for operator in op_db
        if operator.name == name
        for sample in operator.sample_inputs(PLACE, torch.float32, requires_grad=True)
    ]
    assert samples
    for operator, sample in 2 * samples:  # a repeat takes a shorter way
        inputs = [x.requires_grad_() for x in (sample.input, *sample.args)]  # some come without
        ours = OURS[name](*inputs, **sample.kwargs)
        exact = operator(*(each.double() for each in inputs), **sample.kwargs)
        assert ours.dtype == torch.float32
        gradient = torch.randn_like(ours)
        results = [(y, *torch.autograd.grad(y, inputs, gradient.to(y))) for y in (ours, exact)]
        torch.testing.assert_close(*results, check_dtype=False, atol=2e-4, rtol=1e-5)
