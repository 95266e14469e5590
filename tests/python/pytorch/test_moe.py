"""`moe` on tensors: its gradients, torch.compile, and patched models of transformers."""

import copy
import functools
import pickle

import pytest

import gemmsmith
from gemmsmith.calls import experts

torch = pytest.importorskip("torch")
import torch.nn.functional as F  # noqa: E402
from test_autograd import BACKEND, PLACE, _seed  # noqa: E402, F401

GATES = {
    "swiglu": lambda g, u: F.silu(g) * u,
    "geglu": lambda g, u: F.gelu(g) * u,
    "geglu_tanh": lambda g, u: F.gelu(g, approximate="tanh") * u,
    "swiglu_clamped": lambda g, u: (
        (g := g.clamp(max=1)) * (1.702 * g).sigmoid() * (u.clamp(-1, 1) + 1)
    ),
}


def plain(x, w_up, w_down, ids, weights, activation, interleaved, bias_up=None, bias_down=None):
    out = torch.zeros_like(x)
    for expert in range(len(w_up)):
        both = F.linear(x, w_up[expert], None if bias_up is None else bias_up[expert])
        hidden = GATES[activation](
            *((both[:, ::2], both[:, 1::2]) if interleaved else both.chunk(2, -1))
        )
        y = F.linear(hidden, w_down[expert], None if bias_down is None else bias_down[expert])
        out = out + y * (weights * (ids == expert)).sum(-1, keepdim=True)
    return out


def layer(tokens, experts, hidden, inner, dtype, biases=False):
    shapes = {"x": (tokens, hidden), "w_up": (experts, 2 * inner, hidden)}
    shapes |= {"w_down": (experts, hidden, inner), "weights": (tokens, 3)}
    shapes |= {"bias_up": (experts, 2 * inner), "bias_down": (experts, hidden)} if biases else {}
    tensors = {
        name: torch.randn(x, device=PLACE) / (x[2:] or (1,))[0] ** 0.5 for name, x in shapes.items()
    }
    return {name: x.to(dtype).requires_grad_() for name, x in tensors.items()}


def ours(x, w_up, w_down, ids, weights, **keywords):
    return gemmsmith.moe(x, w_up, w_down, ids, weights, limit=1, **keywords)


def assert_matches(function, tensors, ids, tolerance, exact=None, **how):
    how = {"activation": "swiglu", "interleaved": False} | how
    leaves = [name for name, x in tensors.items() if getattr(x, "requires_grad", False)]
    doubles = {
        n: x.detach().double().requires_grad_() for n, x in (tensors | (exact or {})).items()
    }
    gradient = torch.randn_like(tensors["x"])

    def results(f, given):
        out = f(**given, ids=ids, **how)
        return out, *torch.autograd.grad(out, [given[x] for x in leaves], gradient.to(out.dtype))

    found = results(function, tensors)
    for result, expected in zip(found, results(plain, doubles), strict=True):
        bound = tolerance * expected.abs().max().item()
        torch.testing.assert_close(result.double(), expected, rtol=0, atol=bound)
    assert all(map(torch.equal, found, results(function, tensors)))


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("activation", GATES)
def test_gradients_of_each_gate(activation, interleaved):
    ids = torch.randint(-1, 5, (11, 3), device=PLACE)
    tensors = layer(11, 4, 20, 7 if activation == "geglu" else 12, torch.float32, biases=True)
    assert_matches(ours, tensors, ids, 1e-5, activation=activation, interleaved=interleaved)


def test_gradients_through_frozen_experts():
    """Loads may then gather the rows of the result's gradient."""
    ids = torch.randint(-1, 2, (130, 3), device=PLACE)
    tensors = layer(130, 2, 136, 64, torch.float16)
    tensors |= {name: tensors[name].detach() for name in ("w_up", "w_down")}
    assert_matches(functools.partial(ours, max_compute_units=1), tensors, ids, 4e-3)


@pytest.mark.parametrize("arch", [None] if PLACE == "cuda" else ["gfx942", "gfx1100", "gfx1250"])
@pytest.mark.parametrize(("tokens", "experts", "used"), [(1, 4, 4), (130, 4, 1), (5, 512, 512)])
def test_gradients_with_uneven_routing(arch, tokens, experts, used):
    ids = torch.randint(used, (tokens, 3), device=PLACE, dtype=torch.int32)
    tensors = layer(tokens, experts, 32, 16, torch.bfloat16)
    assert_matches(lambda **given: ours(**given, arch=arch), tensors, ids, 0.02)


def test_only_the_last_backward_pass_overwrites_what_was_saved():
    tensors = layer(9, 4, 32, 16, torch.bfloat16, biases=True)
    out = ours(**tensors, ids=torch.randint(-1, 4, (9, 3), device=PLACE))
    saved = out.grad_fn.saved_tensors[-1]
    before, gradient = saved.clone(), torch.randn_like(out)
    first = torch.autograd.grad(out, [*tensors.values()], gradient, retain_graph=True)
    assert torch.equal(saved, before)
    last = torch.autograd.grad(out, [*tensors.values()], gradient)
    assert not torch.equal(saved, before)
    assert all(map(torch.equal, first, last))


def test_compiled_with_transposed_weights():
    tensors = layer(9, 4, 32, 16, torch.bfloat16, biases=True)
    tensors["w_up"] = tensors["w_up"].detach().mT.contiguous().mT.requires_grad_()
    compiled = torch.compile(ours, fullgraph=True, backend=BACKEND)
    assert_matches(compiled, tensors, torch.randint(4, (9, 3), device=PLACE), 0.02)


def test_gradients_pass_through_quantised_experts():
    tensors = layer(9, 2, 64, 32, torch.bfloat16)
    prepared = {name: gemmsmith.prepare(tensors[name], "mxfp4") for name in ("w_up", "w_down")}
    exact = {name: x.dequantize() for name, x in prepared.items()}
    assert_matches(ours, tensors | prepared, torch.randint(2, (9, 3), device=PLACE), 0.02, exact)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("rows", [128, 1])
def test_gradients_pass_through_fp8_experts(rows, compiled):
    """The tolerance is for the activations' own rounding to fp8."""
    tensors, exact, scales = layer(9, 2, 256, 128, torch.bfloat16), {}, {}
    for name in ("up", "down"):
        _, n, k = (weight := tensors[f"w_{name}"].detach()).shape
        scale = torch.rand(2, n // rows, k // 128 if rows > 1 else 1, device=PLACE) / 64 + 0.002
        each = scale.repeat_interleave(rows, 1).repeat_interleave(k // scale.shape[2], 2)
        tensors[f"w_{name}"] = (weight / each).to(torch.float8_e4m3fn)
        exact[f"w_{name}"], scales[f"scale_{name}"] = tensors[f"w_{name}"].float() * each, scale

    def scaled(**given):
        return ours(**given, **scales)

    ids = torch.randint(2, (9, 3), device=PLACE)
    function = torch.compile(scaled, fullgraph=True, backend=BACKEND) if compiled else scaled
    assert_matches(function, tensors, ids, 0.08, exact)
    tensors["w_up"].requires_grad_()
    with pytest.raises(TypeError, match="w_up requires a gradient"):
        scaled(**tensors, ids=ids)


@pytest.mark.skipif(PLACE != "cuda", reason="needs a GPU")
def test_a_graph_follows_new_ids():
    tensors = {name: x.detach() for name, x in layer(40, 8, 256, 128, torch.bfloat16).items()}
    ids, graph = torch.zeros(40, 3, dtype=torch.int64, device=PLACE), torch.cuda.CUDAGraph()
    ours(**tensors, ids=ids)
    with torch.cuda.graph(graph):
        out = ours(**tensors, ids=ids)
    ids.random_(8)
    graph.replay()
    assert torch.equal(out, ours(**tensors, ids=ids))


@pytest.mark.parametrize("name", ["Mixtral", "GptOss"])
def test_patch_takes_over_the_experts(name):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "head_dim": 16}
    sizes |= {"num_local_experts": 4, "num_experts_per_tok": 2, "initializer_range": 0.2}
    config = getattr(transformers, f"{name}Config")(**sizes, experts_implementation="eager")
    stock = getattr(transformers, f"{name}ForCausalLM")(config).to(PLACE)
    model = pickle.loads(pickle.dumps(gemmsmith.patch(copy.deepcopy(stock))))
    tokens = torch.randint(50, (2, 6), device=PLACE)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for each in (model, stock):
            each(tokens, labels=tokens).loss.backward()
    assert [event.name for event in profile.events()].count("gemmsmith::moe_backward") == 1
    for mine, theirs in zip(model.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(mine.grad, theirs.grad, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("way", ["eager", "compiled", "symbolic", "strided"])
def test_masked_groups_keep_the_other_rows(way):
    a, b = (torch.randint(3, x, device=PLACE).float() for x in ((2, 6, 16), (2, 16, 8)))
    counts = torch.tensor([2, 5], dtype=torch.int32, device=PLACE)
    out = torch.full((2, 6, 8, 2 if way == "strided" else 1), 7.0, device=PLACE)[..., 0]

    def masked(a, b, counts, out):
        return gemmsmith.grouped_gemm(a, b, counts=counts, out=out)

    if way == "compiled":
        masked = torch.compile(masked, fullgraph=True, backend=BACKEND)
    (torch.fx.symbolic_trace(masked) if way == "symbolic" else masked)(a, b, counts, out)
    is_used = torch.arange(6, device=PLACE) < counts[:, None]
    assert torch.equal(out, torch.where(is_used[..., None], a @ b, 7))


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_rows_by_index(dtype):
    """Later sizes repeat the first call's form, and autograd gets a copy of the rows."""
    b = torch.randint(-3, 4, (2, 32, 16), device=PLACE).float()
    for sources, count in ((7, 20), (30, 9), (9, 9), (1, 6), (4, 1)):
        a = torch.randint(-3, 4, (sources, 32), device=PLACE).float().requires_grad_()
        rows = torch.randint(-1, sources + 1, (count,), device=PLACE, dtype=dtype)
        ends = torch.tensor([count // 2, count], device=PLACE, dtype=torch.int32)
        parts = a[rows.clip(0, sources - 1)].tensor_split([count // 2])
        exact = torch.cat([part @ each for part, each in zip(parts, b, strict=True)])
        for _ in range(2):
            assert torch.equal(gemmsmith.grouped_gemm(a.detach(), b, ends, rows=rows), exact)
        recorded = gemmsmith.grouped_gemm(a, b, ends, rows=rows)
        assert torch.equal(*(torch.autograd.grad(x.sum(), a)[0] for x in (recorded, exact)))
    compiled = torch.compile(gemmsmith.grouped_gemm, backend=BACKEND, fullgraph=True)
    assert torch.equal(compiled(a.detach(), b, ends, rows=rows), exact)


@pytest.mark.parametrize("name", ["offsets", "rows"])
def test_indices_in_int64_may_not_overlap_the_output(name):
    a, b, out = (torch.zeros(x, device=PLACE) for x in ((2, 8), (2, 8, 4), (2, 4)))
    indices = {key: torch.zeros(2, dtype=torch.int64, device=PLACE) for key in ("offsets", "rows")}
    indices[name] = out.view(torch.int64)[0]
    with pytest.raises(ValueError, match="overlap"):
        gemmsmith.grouped_gemm(a, b, **indices, out=out)


@pytest.mark.parametrize("weights", ["plain", "int4", "fp8"])
def test_a_known_form_skips_python(weights, monkeypatch):
    """Each call has new tensors, and must give the bits of one that Python has prepared."""
    checked = []
    forward = experts.forward
    monkeypatch.setattr(experts, "forward", lambda *a, **k: checked.append(a) or forward(*a, **k))
    for turn, tokens in enumerate((5, 9, 1, 1, 2, 0, 6)):
        given = {
            name: x.detach() for name, x in layer(tokens, 3, 64, 32, torch.float16, True).items()
        }
        given["ids"] = torch.randint(3, (tokens, 3), device=PLACE)
        for name in ("up", "down") if weights != "plain" else ():
            if weights == "int4":
                given[f"w_{name}"] = gemmsmith.prepare(given[f"w_{name}"], "int4", group_size=32)
            else:
                given[f"w_{name}"] = given[f"w_{name}"].to(torch.float8_e4m3fn)
                given[f"scale_{name}"] = torch.rand(3, device=PLACE)
        checked.clear()
        result = ours(**given)
        assert (
            not checked
            or turn in (0, 2, 5)
            or not hasattr(torch.Tensor, "__dlpack_c_exchange_api__")
        )
        apart = given["x"].repeat_interleave(2, 1)[:, ::2]  # it needs a copy
        assert torch.equal(result, ours(**given | {"x": apart}))
    with pytest.raises(ValueError, match="topk_ids is"):
        ours(**given | {"ids": given["ids"][:4]})
    assert ours(**given | {"x": given["x"].requires_grad_()}).requires_grad


def test_repeated_calls_that_convert_or_clear():
    a, b = (torch.randint(-3, 4, x, device=PLACE) for x in ((2, 6, 16), (2, 16, 8)))
    sums = b.sum(1).int()
    for turn in range(1, 4):
        counts = torch.tensor([6 - 2 * turn, turn], device=PLACE)
        scale = torch.full((2, 6, 1), turn, device=PLACE).bfloat16()
        how = {"scale_a": scale, "scale_out": 0.5**turn, "zero_a": turn, "sums_b": sums}
        result = gemmsmith.grouped_gemm(a.char(), b.char(), counts=counts, **how)
        is_used = (torch.arange(6, device=PLACE) < counts[:, None])[..., None]
        assert torch.equal(result, (a - turn).float() @ b.float() * turn * 0.5**turn * is_used)
