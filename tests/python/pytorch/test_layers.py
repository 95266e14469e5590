"""A patched model behaves like the original, and runs on our kernels."""

import copy
import io
import pickle

import pytest

import gemmsmith

torch = pytest.importorskip("torch")
from test_autograd import BACKEND, PLACE, _seed, products, tensor  # noqa: E402, F401
from torch import nn  # noqa: E402

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def models(**keywords):
    stock = nn.Sequential(nn.Linear(12, 20), nn.GELU(), nn.Linear(20, 9, bias=False)).to(PLACE)
    return gemmsmith.patch(copy.deepcopy(stock), **keywords), stock


def step(model, x):
    y = model(x)
    return y.detach(), *torch.autograd.grad(y.square().sum(), list(model.parameters()))


def saved(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


def test_patch_changes_no_parameter_and_no_hook():
    _, model = models()
    before, seen = model.state_dict(keep_vars=True), []
    model[0].register_forward_hook(lambda *_: seen.append(1))
    assert gemmsmith.patch(gemmsmith.patch(model)) is model
    after = model.state_dict(keep_vars=True)
    assert [(name, id(x)) for name, x in after.items()] == [(n, id(x)) for n, x in before.items()]
    model(tensor(12))
    assert (seen, isinstance(model[0], nn.Linear)) == ([1], True)
    with pytest.raises(TypeError, match="patch takes no activation"):
        gemmsmith.patch(model, activation="relu")


COPIES = {
    "itself": lambda model, x: model,
    "copied": lambda model, x: copy.deepcopy(model),
    "pickled": lambda model, x: pickle.loads(pickle.dumps(model)),
    "saved": lambda model, x: saved(model),
    "compiled": lambda model, x: torch.compile(model, fullgraph=True, backend=BACKEND),
    "exported": lambda model, x: torch.export.export(model, (x,)).module(),
    "symbolic": lambda model, x: torch.fx.symbolic_trace(model),
}


@pytest.mark.parametrize("way", COPIES)
def test_a_copy_trains_on_our_kernels_with_one_product_for_each_gradient(way):
    (ours, stock), x = models(), tensor(3, 5, 12)
    ours = COPIES[way](ours, x)
    torch.testing.assert_close(step(ours, x), step(stock, x), **CLOSE)
    forward, backward = [[3, 5, 12], [3, 5, 20]], [[3, 5, 9], [9, 15], [20, 15]]
    assert sorted(products(lambda: step(ours, x))) == sorted(forward + backward)


def test_inductor_calls_each_operator():
    """With no other operators, since their code for the CPU is slow to compile."""
    layer, weight = gemmsmith.patch(nn.Linear(12, 20).to(PLACE)), tensor(6, 20).requires_grad_()

    def forward(x):
        return gemmsmith.linear(
            gemmsmith.linear(layer(x), weight, alpha=2), weight.T, activation="relu"
        )

    x = tensor(3, 5, 12)
    assert torch.equal(torch.compile(forward, fullgraph=True)(x), forward(x))


@pytest.mark.skipif(PLACE == "cpu", reason="needs a GPU")
def test_a_step_is_captured():
    (ours, stock), x = models(), tensor(3, 5, 12)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = step(ours, x)
    x.normal_()
    graph.replay()
    torch.testing.assert_close(results, step(stock, x), **CLOSE)


@pytest.mark.parametrize("compiled", [False, True])
def test_autocast_and_checkpoints(compiled):
    (ours, stock), x = models(), tensor(3, 5, 12)

    def trained(model):
        def forward(x):
            with torch.autocast(PLACE, torch.bfloat16):
                return torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False)

        y = (torch.compile(forward, fullgraph=True, backend=BACKEND) if compiled else forward)(x)
        return y, *torch.autograd.grad(y.sum(), list(model.parameters()))

    torch.testing.assert_close(trained(ours), trained(stock), atol=0.05, rtol=0.03)


def test_a_checkpoint_is_recomputed_by_a_shorter_way_than_it_first_ran():
    """Square, so that a saved weight would pass for its transpose."""
    stock, x = nn.Linear(7, 7).to(PLACE), tensor(2, 1, 1, 3, 7).requires_grad_()
    ours = gemmsmith.patch(copy.deepcopy(stock))
    with torch.profiler.profile():
        y = torch.utils.checkpoint.checkpoint(ours, x, use_reentrant=False)
    torch.testing.assert_close(*(torch.autograd.grad(z.sum(), x) for z in (y, stock(x))), **CLOSE)


def test_compiled_autograd():
    (ours, stock), x = models(), tensor(2, 3, 12)
    for _ in range(2):
        y = ours(x).square().sum()
        with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
            results = torch.autograd.grad(y, list(ours.parameters()))
        torch.testing.assert_close(results, step(stock, x)[1:], **CLOSE)


def test_gradients_in_a_batch():
    (ours, stock), x = models(), tensor(2, 3, 12)
    expected = torch.autograd.functional.jacobian(stock, x)
    for _ in range(2):
        result = torch.autograd.functional.jacobian(ours, x, vectorize=True)
        torch.testing.assert_close(result, expected, **CLOSE)
    _, pull_back = torch.func.vjp(ours, x)
    torch.testing.assert_close(pull_back(torch.ones_like(ours(x)))[0], expected.sum((0, 1, 2)))


def test_what_has_no_kernel_stays_with_pytorch():
    class Doubled(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    assert type(gemmsmith.patch(Doubled(2, 2))) is Doubled
    (ours, stock), x = models(), tensor(3, 12).double()
    assert torch.equal(ours.double()(x), stock.double()(x))
    invariant = gemmsmith.patch(ours, batch_invariant=True)
    torch.testing.assert_close(invariant(x), stock(x), rtol=0, atol=1e-14)
    with pytest.raises(TypeError, match="complex64"):
        invariant.to(torch.complex64)(x.to(torch.complex64))


@pytest.mark.parametrize("way", ["itself", "saved", "compiled"])
def test_a_batch_invariant_model_gives_a_row_the_same_bits_in_training_and_alone(way):
    stock = nn.Sequential(nn.Linear(2048, 24), nn.ReLU(), nn.Linear(24, 8)).to(PLACE)
    x = tensor(3, 50 if PLACE == "cpu" else 2000, 2048)
    model = COPIES[way](gemmsmith.patch(stock, batch_invariant=True), x)
    whole = model(x)
    with torch.no_grad():
        assert torch.equal(model(x[1:2, 7:8]), whole[1:2, 7:8])
        assert not torch.equal(gemmsmith.patch(stock)(x[1:2, 7:8]), whole[1:2, 7:8])


def test_gpt2(tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(vocab_size=37, n_positions=8, n_embd=16, n_layer=1, n_head=2)
    stock = transformers.GPT2LMHeadModel(config).to(PLACE).eval()
    ours = saved(gemmsmith.patch(copy.deepcopy(stock)))
    ours.save_pretrained(tmp_path)
    loaded = transformers.GPT2LMHeadModel.from_pretrained(tmp_path).to(PLACE)
    tokens = torch.randint(37, (2, 8), device=PLACE)

    def trained(model):
        loss = model(tokens, labels=tokens).loss
        return loss, *torch.autograd.grad(loss, list(model.parameters()))

    torch.testing.assert_close(trained(ours), trained(loaded), **CLOSE)
    assert len(products(lambda: trained(ours))) == 3 * 5
