"""Autocast, meta tensors and vmap."""

import pytest

import gemmsmith

torch = pytest.importorskip("torch")
from test_autograd import FORMS, PLACE, _seed, outputs_and_gradients, products, tensor  # noqa: E402, F401
from test_derivatives import maybe_compiled, modes  # noqa: E402


@modes
def test_autocast(compiled):
    def ours(x, weight, bias):
        with torch.autocast(PLACE, torch.bfloat16):
            return gemmsmith.linear(x, weight, bias)

    def by_hand(x, weight, bias):
        return gemmsmith.linear(x.bfloat16(), weight.bfloat16(), bias)

    inputs = tensor(2, 5, 16), tensor(8, 16), tensor(8)
    gemmsmith.linear(*inputs)  # so that the call in f32 could be replayed
    assert ours(*inputs).dtype == torch.bfloat16
    results = [outputs_and_gradients(f, inputs) for f in (maybe_compiled(ours, compiled), by_hand)]
    torch.testing.assert_close(*results, atol=0, rtol=0)


def test_autocast_leaves_alone_calls_with_out_and_backward_passes():
    a = tensor(8, 8).requires_grad_()
    y = gemmsmith.gemm(a, a)
    with torch.autocast(PLACE, torch.bfloat16):
        results = gemmsmith.gemm(a, a, out=tensor(8, 8)), *torch.autograd.grad(y.sum(), a)
    torch.testing.assert_close(results, (a @ a, *torch.autograd.grad((a @ a).sum(), a)))


@pytest.mark.skipif(PLACE == "cpu", reason="needs a GPU")
def test_autocast_casts_a_weight_once():
    x, weight = tensor(1, 1024).bfloat16(), torch.nn.Parameter(tensor(1024, 1024))
    with torch.no_grad(), torch.autocast(PLACE, torch.bfloat16):
        first = gemmsmith.linear(x, weight)
        torch.cuda.reset_peak_memory_stats()
        assert torch.equal(gemmsmith.linear(x, weight), first)
        assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < weight.numel()


def test_meta_tensors():
    x, weight = (torch.empty(x, device="meta", requires_grad=True) for x in ((2, 3, 4, 5), (6, 5)))
    y = gemmsmith.linear(x, weight, activation="swiglu", out_dtype="bf16")
    results = (
        y,
        gemmsmith.gemm(weight.detach(), x[0, 0, 0]),
        *torch.autograd.grad(y.sum(), weight),
    )
    assert [(each.shape, each.is_meta) for each in results] == [
        (shape, True) for shape in ((2, 3, 4, 3), (6,), (6, 5))
    ]
    with pytest.raises(ValueError, match="b is on meta, but a is on"):
        gemmsmith.linear(tensor(4, 5), weight)


@pytest.mark.parametrize("form", ["gelu_tanh", "linear", "vectors", "ragged_m", "scales"])
def test_vmap_over_each_argument_and_over_all(form):
    shapes, ours, theirs = FORMS[form]
    for chosen in (*range(len(shapes)), None):
        axes = [len(x) if chosen in (i, None) else None for i, x in enumerate(shapes)]
        inputs = [
            tensor(*x, *[2] * (axis is not None)) for x, axis in zip(shapes, axes, strict=True)
        ]
        entries = [
            theirs(
                *(x if axis is None else x[..., i] for x, axis in zip(inputs, axes, strict=True))
            )
            for i in range(2)
        ]
        result = torch.vmap(ours, tuple(axes))(*inputs)
        torch.testing.assert_close(result, torch.stack(entries), atol=1e-4, rtol=1e-4)


def test_gradients_for_each_sample_take_one_call_for_each_product():
    x, weight = tensor(5, 3, 8), tensor(4, 8)

    def gradients(linear):
        loss = torch.func.grad(lambda weight, x: linear(x, weight).square().sum())
        return torch.vmap(loss, (None, 0))(weight, x)

    def ours():
        return gradients(lambda *x: gemmsmith.linear(*x, activation="silu"))

    torch.testing.assert_close(ours(), gradients(lambda x, w: torch.nn.functional.silu(x @ w.T)))
    assert len(products(ours)) == 2
