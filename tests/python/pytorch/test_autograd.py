"""PyTorch's view of a call: gradients, compilation and repeats. Without a GPU, on the simulator."""

import copy
import functools
import random
import subprocess
import sys

import pytest

import gemmsmith
import harness
from gemmsmith.calls.prepared import Options, Prepared

torch = pytest.importorskip("torch")
from moe import MixtureOfExperts, sorted_experts  # noqa: E402

PLACE = "cuda" if torch.cuda.is_available() else "cpu"
BACKEND = "inductor" if PLACE == "cuda" else "aot_eager"  # Inductor's CPU code is slow to compile
ENDS = [5, 5, 17]  # an empty group, and rows past the last


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def tensor(*shape):
    return torch.randn(shape, device=PLACE)


def offsets():
    return torch.tensor(ENDS, dtype=torch.int32, device=PLACE)


def ragged_m(a, b, ends, bias=None):
    """In plain PyTorch."""
    bounds = [0, *ends.tolist()]
    parts = [a[bounds[g] : bounds[g + 1]] @ b[g] for g in range(len(b))]
    parts[-1] = torch.cat([parts[-1], a.new_zeros(len(a) - bounds[-1], b.shape[2])])
    return torch.cat(parts if bias is None else [x + y for x, y in zip(parts, bias, strict=True)])


def ragged_k(a, b):
    return torch.stack([a[:, i:j] @ b[i:j] for i, j in zip([0, *ENDS], ENDS, strict=False)])


def swiglu(x):
    gate, up = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def outputs_and_gradients(function, inputs):
    leaves = [each.detach().requires_grad_() for each in inputs]
    y = function(*leaves)
    return y, *torch.autograd.grad(y, leaves, torch.arange(y.numel()).sin().view(y.shape).to(y))


def products(function):
    """The shape of A in each call that the function launches."""
    with torch.profiler.profile(record_shapes=True) as profile:
        function()

    def is_ours(event):
        return event.name.startswith("gemmsmith::")

    def has_ours(event):
        return any(is_ours(each) or has_ours(each) for each in event.cpu_children)

    return [x.input_shapes[0] for x in profile.events() if is_ours(x) and not has_ours(x)]


def activated(name):
    function = getattr(torch.nn.functional, name, torch.nn.GELU("tanh"))
    return (
        [(20, 12), (12, 9), (20, 9), (9,)],
        lambda a, b, c, bias: gemmsmith.gemm(
            a, b, c, alpha=0.5, beta=2, bias=bias, activation=name
        ),
        lambda a, b, c, bias: function(0.5 * a @ b + 2 * c + bias),
    )


FORMS = {
    **{name: activated(name) for name in ("relu", "gelu", "gelu_tanh", "silu")},
    "swiglu": (
        [(20, 12), (3, 12, 10), (3, 10)],
        lambda a, w, bias: gemmsmith.grouped_gemm(a, w, offsets(), bias=bias, activation="swiglu"),
        lambda a, w, bias: swiglu(ragged_m(a, w, offsets(), bias)),
    ),
    "linear": (
        [(3, 20, 12), (9, 12), (3, 9), (9,)],
        lambda a, w, bias, c: gemmsmith.gemm(a, w.T, c, beta=1, bias=bias, scale_a=3),
        lambda a, w, bias, c: 3 * a @ w.T + bias[:, None] + c,
    ),
    "broadcast": (
        [(2, 1, 4, 5), (3, 5, 6), (1, 1, 6, 2)],
        lambda a, b, w: gemmsmith.gemm(gemmsmith.gemm(a, b), w),
        lambda a, b, w: a @ b @ w,
    ),
    "vectors": (
        [(5,), (3, 5, 6), (6,), (3,)],
        lambda a, b, x, c: gemmsmith.gemm(gemmsmith.gemm(a, b), x, c),
        lambda a, b, x, c: a @ b @ x + c,
    ),
    "scales": (
        [(3, 7, 5), (5, 4), (3, 7), (4,), (1,)],
        lambda a, b, x, y, z: gemmsmith.gemm(
            a, b, scale_a=x, scale_b=y, scale_out=z, activation="silu"
        ),
        lambda a, b, x, y, z: z * torch.nn.functional.silu(x[..., None] * a @ b * y),
    ),
    "ragged_scales": (
        [(20, 5), (3, 5, 4), (3, 20, 1), (3, 4), (3, 1, 1)],
        lambda a, b, x, y, z: gemmsmith.grouped_gemm(
            a, b, offsets(), scale_a=x, scale_b=y, scale_out=z
        ),
        lambda a, b, x, y, z: ragged_m(
            a * torch.cat([x[0, :5], x[2, 5:]]), b * y[:, None] * z, offsets()
        ),
    ),
    "ragged_m": (
        [(20, 12), (3, 9, 12), (3, 9)],
        lambda a, w, bias: gemmsmith.grouped_gemm(a, w.mT, offsets(), bias=bias),
        lambda a, w, bias: ragged_m(a, w.mT, offsets(), bias),
    ),
    "factors": (
        [(6, 5), (5, 4), (6, 4), (), (1,)],
        lambda a, b, c, x, y: gemmsmith.gemm(a, b, c, alpha=x, beta=y, scale_a=3),
        lambda a, b, c, x, y: 3 * x * a @ b + y * c,
    ),
    "ragged_k": (
        [(7, 20), (20, 9)],
        lambda a, b: gemmsmith.grouped_gemm(a, b, offsets()),
        ragged_k,
    ),
    "lists": (
        [(7, 5), (5, 9), (3, 5)],
        lambda a, b, c: torch.cat(gemmsmith.grouped_gemm([a, c], [b, b])),
        lambda a, b, c: torch.cat([a @ b, c @ b]),
    ),
    "out": ([(7, 5), (5, 9)], lambda a, b: gemmsmith.gemm(a, b, out=a.new_empty(7, 9)), torch.mm),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("form", FORMS)
def test_gradients_match_pytorch(form, compiled):
    shapes, ours, theirs = FORMS[form]
    inputs = [tensor(*shape) for shape in shapes]
    if compiled:
        ours = torch.compile(ours, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        outputs_and_gradients(ours, inputs),
        outputs_and_gradients(theirs, [each.double() for each in inputs]),
        check_dtype=False,
        atol=1e-4,
        rtol=1e-4,
    )


def test_the_first_call_of_a_process_is_compiled_with_dynamic_shapes():
    program = f"""
import torch, gemmsmith
square = lambda a: gemmsmith.gemm(a, a.mT)
f = torch.compile(square, fullgraph=True, dynamic=True, backend="aot_eager")
assert (f(torch.ones(2, 5, 7, device="{PLACE}")) == 7).all()
with torch.compiler.set_stance("fail_on_recompile"):
    assert (f(torch.ones(3, 6, 9, device="{PLACE}")) == 9).all()
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=harness.ROOT)


def test_gradients_that_do_not_exist_are_refused():
    a = tensor(8, 8).requires_grad_()
    mix = gemmsmith.Epilogue("mix", "x - y * acc", {"x": "matrix", "y": "matrix"})
    with pytest.raises(TypeError, match="no custom epilogue"):
        gemmsmith.gemm(a.detach(), a.detach(), epilogue=mix, inputs={"x": a, "y": 1})
    with pytest.raises(TypeError, match="derivatives need f16"):
        gemmsmith.gemm(a.detach().char(), a.detach().char(), scale_a=a[:, :1])


@pytest.mark.parametrize("compiled", [False, True])
def test_an_activation_costs_no_second_product_and_changes_no_bit(compiled):
    x, weight = (tensor(*shape).bfloat16().requires_grad_() for shape in ((2, 5, 16), (8, 16)))

    def layer():
        return gemmsmith.linear(x, weight, activation="gelu")

    layer = torch.compile(layer, fullgraph=True, backend="aot_eager") if compiled else layer
    y = layer()
    y.sum().backward()
    assert sorted(products(lambda: layer().sum().backward())) == [[2, 5, 8], [2, 5, 16], [8, 10]]
    assert torch.equal(y, gemmsmith.linear(x.detach(), weight.detach(), activation="gelu"))


def test_a_repeat_keeps_the_graph_that_an_earlier_call_had_no_need_of():
    a = tensor(8, 8).requires_grad_()
    with torch.no_grad():
        assert [gemmsmith.gemm(a, a).grad_fn for _ in range(2)] == [None, None]
    assert gemmsmith.gemm(a, a).grad_fn is not None


def test_autograd_notices_an_overwritten_output():
    for _ in range(2):
        saved = tensor(8, 8)
        y = (tensor(8, 8).requires_grad_() * saved).sum()
        gemmsmith.gemm(tensor(8, 8), tensor(8, 8), out=saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.backward()


def test_repeats_skip_python_and_follow_every_argument(monkeypatch):
    from gemmsmith.calls.pytorch import eager

    checked = []
    monkeypatch.setattr(
        eager, "_run_first", lambda *given, run=eager._run_first: checked.append(1) or run(*given)
    )
    for alpha in (0.25, 0.75, 0.25, 0.75):
        a, b, c, bias = tensor(21, 64), tensor(3, 64, 10), tensor(21, 10), tensor(10)
        rows, columns, ends = tensor(21, 1), tensor(10), offsets() + len(checked)
        result = gemmsmith.grouped_gemm(
            a,
            b,
            ends,
            c=c,
            alpha=alpha,
            beta=1,
            bias=bias,
            scale_a=rows,
            scale_b=columns,
            split_k=2,
        )
        expected = alpha * rows * ragged_m(a, b, ends) * columns + c + bias
        torch.testing.assert_close(result, expected, atol=1e-4, rtol=1e-4)
    assert len(checked) == 2


def test_new_sizes_and_strides_skip_python_but_mean_the_same(monkeypatch):
    """Each call has the outcome that it has when Python checks it, be that an error."""
    from gemmsmith.calls.pytorch import eager

    draw, run_first, checked = random.Random(0), eager._run_first, []
    monkeypatch.setattr(eager, "_run_first", lambda *x: checked.append(1) or run_first(*x))

    def strided(*shape):
        x = torch.randint(-3, 4, [2 * size for size in shape], device=PLACE).float()
        x = x.mT.contiguous().mT if x.ndim > 1 and draw.random() < 0.3 else x
        step = 2 if draw.random() < 0.1 else 1
        return x[tuple(slice(0, step * size, step) for size in shape)]

    def outcome(function, *arguments, **keywords):
        try:
            return function(*arguments, **keywords).tolist()
        except ValueError as error:
            return str(error)

    for _ in range(600):
        g, m, n, k, other = (draw.choice([1, 2, 3, 4, 5, 6]) for _ in range(5))
        a, b = strided(g, m, k), strided(g, other if draw.random() < 0.1 else k, n)
        name, shape = draw.choice(
            [("bias", [n]), ("bias", [other, n]), ("scale_a", [other]), ("scale_b", [g, other])]
        )
        options = {name: strided(*shape)}
        result = outcome(gemmsmith.gemm, a, b, **options)
        assert result == outcome(
            lambda *x: Prepared(*x).run(), a, b, None, None, Options(**options)
        )
    assert len(checked) < 550


@pytest.mark.parametrize("compiled", [False, True])
def test_repeats_follow_an_epilogues_inputs(compiled):
    epilogue = gemmsmith.Epilogue("mix", "x - y * acc", {"x": "matrix", "y": "matrix"})

    def mix(a, inputs, scale):
        return gemmsmith.gemm(a, a, epilogue=epilogue, inputs=inputs, scale_out=scale)

    mix = torch.compile(mix, fullgraph=True, backend="aot_eager") if compiled else mix
    for names in ("xy", "xy", "yx", "yx"):
        a, inputs, scale = tensor(8, 8), {name: tensor(8, 8) for name in names}, tensor(1)
        expected = scale * (inputs["x"] - inputs["y"] * (a @ a))
        torch.testing.assert_close(mix(a, inputs, scale), expected)
    torch.testing.assert_close(mix(a, {"x": 3, "y": 0.5}, 2), 6 - a @ a)


def test_repeats_follow_block_scales():
    a = torch.ones(16, 256, device=PLACE).to(torch.float8_e4m3fn)
    for _ in range(3):
        rows, blocks = tensor(16, 2), tensor(2, 1)
        result = gemmsmith.gemm(a, a.T, scale_a=rows, scale_b=blocks, out_dtype=torch.float32)
        torch.testing.assert_close(
            result, 128 * (rows @ blocks).expand(16, 16), atol=1e-4, rtol=1e-4
        )


def test_repeats_of_calls_that_python_must_prepare():
    alpha = torch.tensor(1.0)
    for _ in range(2):
        a, b = tensor(8, 16), tensor(8, 8)
        torch.testing.assert_close(gemmsmith.gemm(a[:, ::2], b), a[:, ::2] @ b)
        torch.testing.assert_close(gemmsmith.gemm(b, b, a[0, :8], beta=1), b @ b + a[0, :8])
        torch.testing.assert_close(gemmsmith.gemm(b, b, out=a[:, ::2]), b @ b)
        torch.testing.assert_close(gemmsmith.gemm(b, b, alpha=alpha.add_(1)), alpha * (b @ b))


def test_a_repeat_is_still_checked():
    a, b = tensor(8, 8), tensor(8, 8)
    gemmsmith.gemm(a, b, out=tensor(8, 8))
    with pytest.raises(ValueError, match="the output overlaps a"):
        gemmsmith.gemm(a, b, out=a)
    with pytest.raises(ValueError, match="negated"):
        gemmsmith.gemm(torch._neg_view(a), b, out=tensor(8, 8))


@pytest.mark.parametrize("mode", ["eager", "compiled", "captured"])
@pytest.mark.parametrize("whole", [True, False])
def test_mixture_of_experts_example(mode, whole):
    if mode == "captured" and PLACE == "cpu":
        pytest.skip("needs a GPU")
    ours = MixtureOfExperts(32, 48, experts=6, top_k=2).to(PLACE)
    theirs = copy.deepcopy(ours)
    theirs.experts = functools.partial(sorted_experts, grouped_gemm=ragged_m)
    if not whole:
        ours.experts = functools.partial(sorted_experts, grouped_gemm=gemmsmith.grouped_gemm)
    x = tensor(50, 32).requires_grad_()

    def step(layer):
        y = layer(x)
        return y.detach(), *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])

    if mode == "captured":
        with torch.cuda.stream(torch.cuda.Stream()):
            step(ours)  # PyTorch's own libraries must be warm
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            results = step(ours)
        x.detach().normal_()  # other tokens, and so other offsets
        graph.replay()
    else:
        compiled = torch.compile(ours, fullgraph=True, backend=BACKEND)
        results = step(compiled if mode == "compiled" else ours)
    torch.testing.assert_close(results, step(theirs), atol=1e-4, rtol=1e-4)
