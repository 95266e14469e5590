"""Quantised weights on tensors: gradients, torch.compile, and patched models."""

import copy
import io

import pytest

import gemmsmith
import harness

torch = pytest.importorskip("torch")
from test_autograd import BACKEND, PLACE, _seed  # noqa: E402, F401


def normal(*shape, **keywords):
    return torch.randn(shape, device=PLACE, dtype=torch.bfloat16, **keywords)


def assert_near(result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    torch.testing.assert_close(result, expected, rtol=0.02, atol=0.02 * expected.abs().max().item())


def test_repeated_calls_tell_their_weights_apart():
    weights = [
        gemmsmith.prepare(normal(n, k), "int4", group_size=size)
        for n, k, size in ((32, 128, 32), (32, 128, 64), (32, 128, 64), (48, 128, 64), (32, 64, 32))
    ]
    for weight in 2 * weights:
        x = normal(2, 3, weight.shape[1])
        assert_near(gemmsmith.linear(x, weight), x @ weight.dequantize().T)


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_reach_the_activations_and_the_bias(compiled):
    weight = gemmsmith.prepare(normal(48, 256) / 16, "int4")
    dense = weight.dequantize()

    def ours(x, bias):
        return gemmsmith.linear(x, weight, bias, activation="silu")

    def theirs(x, bias):
        return torch.nn.functional.silu(torch.nn.functional.linear(x, dense, bias))

    ours = torch.compile(ours, fullgraph=True, backend=BACKEND) if compiled else ours
    inputs, gradient = [normal(2, 5, 256), normal(48)], normal(2, 5, 48)
    inputs = [x.requires_grad_() for x in inputs]
    results = [(y := f(*inputs), *torch.autograd.grad(y, inputs, gradient)) for f in (ours, theirs)]
    for result, expected in zip(*results, strict=True):
        assert_near(result, expected)


def test_gradients_of_experts():
    weight = gemmsmith.prepare(normal(2, 32, 128), "int4", group_size=64)
    x, gradient = normal(7, 128, requires_grad=True), normal(7, 32)
    gemmsmith.grouped_gemm(x, weight, torch.tensor([3, 7], device=PLACE)).backward(gradient)
    dense = weight.dequantize()
    assert_near(x.grad, torch.cat([gradient[:3] @ dense[0], gradient[3:] @ dense[1]]))


def test_checkpoints_as_tensors():
    words = torch.randint(-(2**31), 2**31, (18, 16), dtype=torch.int32)
    scales, g_idx = torch.rand(2, 16).half(), (torch.randperm(128) // 64).int()
    blocks, exponents = (
        torch.randint(256, (4, 2, 16)).byte(),
        torch.randint(120, 130, (4, 2)).byte(),
    )
    for load, tensors in (
        (gemmsmith.Weight.from_gptq, (words[:16], words[16:, :2], scales, g_idx)),
        (gemmsmith.Weight.from_awq, (words.view(-1, 2)[:128], words[16:, :2], scales)),
        (gemmsmith.Weight.from_mxfp4, (blocks, exponents)),
    ):
        weight = load(*(x.to(PLACE) for x in tensors))
        device = harness.device(harness.gpu() or "gfx942")
        from_arrays = load(*(x.numpy() for x in tensors), device=device)
        expected = torch.from_numpy(from_arrays.dequantize("float16", device=device))
        assert torch.equal(weight.dequantize(torch.float16).cpu(), expected)


@pytest.mark.parametrize("format", ["int8", "fp8", "mxfp4"])
def test_tensors_are_rounded_to_each_format(format):
    dense = normal(16, 64)
    weight = copy.deepcopy(gemmsmith.prepare(dense, format))
    assert (weight.dequantize() - dense).norm() < 0.15 * dense.norm()


def test_a_patched_gpt2_is_its_dequantised_copy():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=99, n_embd=128, n_layer=1, n_head=2)
    stock = transformers.GPT2LMHeadModel(config).to(PLACE, torch.bfloat16).eval()
    original = copy.deepcopy(stock.state_dict())
    model = gemmsmith.patch(copy.deepcopy(stock), weights="int4")
    assert model.lm_head.weight is model.transformer.wte.weight
    assert sum(x.numel() for x in model.transformer.h.parameters()) < 2000

    stock.load_state_dict(model.state_dict())
    tokens = torch.randint(99, (2, 9), device=PLACE)
    logits = model(tokens).logits
    assert_near(logits, stock(tokens).logits)

    file = io.BytesIO()
    torch.save(model, file)
    file.seek(0)
    loaded = torch.load(file, weights_only=False)
    assert torch.equal(loaded(tokens).logits, logits)
    loaded.load_state_dict({name: 0 * x for name, x in original.items()})
    loaded.load_state_dict(original)
    assert torch.equal(loaded(tokens).logits, logits)


@pytest.mark.parametrize("way", ["eager", "compiled", "f32", "autocast"])
def test_an_adapter_trains_on_top(way):
    dtype = torch.float32 if way in ("f32", "autocast") else torch.bfloat16
    stock = torch.nn.Sequential(torch.nn.Linear(256, 32)).to(PLACE, dtype)
    model = gemmsmith.patch(copy.deepcopy(stock), weights="int4")
    stock.load_state_dict(model.state_dict())
    model = torch.compile(model, fullgraph=True, backend=BACKEND) if way == "compiled" else model
    adapter, x = normal(8, 256).to(dtype).requires_grad_(), normal(5, 8).to(dtype)
    with torch.autocast(PLACE, torch.bfloat16, enabled=way == "autocast"):
        losses = [each(x @ adapter).square().sum() for each in (model, stock)]
    assert_near(*(torch.autograd.grad(loss, adapter)[0] for loss in losses))
