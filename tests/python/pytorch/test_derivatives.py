"""Derivatives of every order and mode, and the types that they pass through."""

import itertools

import pytest

import gemmsmith
import harness

torch = pytest.importorskip("torch")
from test_autograd import FORMS, PLACE, _seed, tensor  # noqa: E402, F401
from torch.autograd import forward_ad  # noqa: E402

CLOSE = {"check_dtype": False, "atol": 2e-4, "rtol": 2e-4}
modes = pytest.mark.parametrize("compiled", [False, True])


def maybe_compiled(function, compiled):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager") if compiled else function


def assert_matches(derivative, form):
    shapes, ours, theirs = FORMS[form]
    inputs, directions = ([tensor(*shape) for shape in shapes] for _ in range(2))
    ours(*inputs)  # so that it could be replayed
    exact = derivative(theirs, [x.double() for x in inputs], [x.double() for x in directions])
    result = derivative(ours, inputs, directions)
    for one, other in zip(result, exact, strict=True):
        torch.testing.assert_close(one, other, **CLOSE | {"atol": 1e-5 * other.abs().max().item()})


@pytest.mark.parametrize("form", FORMS)
def test_tangents(form):
    def tangents(function, inputs, directions):
        with forward_ad.dual_level():
            duals = list(map(forward_ad.make_dual, inputs, directions))
            results = [function(*duals), function(*inputs[:-1], duals[-1])]
            return [forward_ad.unpack_dual(each).tangent for each in results]

    assert_matches(tangents, form)


@pytest.mark.parametrize("form", FORMS)
def test_second_derivatives(form):
    def hessian_times(function, inputs, directions):
        def loss(*x):
            return function(*x).square().sum()

        return torch.autograd.functional.vhp(loss, tuple(inputs), tuple(directions))[1]

    assert_matches(hessian_times, form)


@pytest.mark.parametrize("form", ["gelu", "swiglu", "factors", "scales"])
def test_nested_transforms(form):
    def nested(function, inputs, directions):
        def loss(*x):
            return function(*x).square().sum()

        def along(f):
            return lambda *x: torch.func.jvp(f, x, tuple(directions))[1]

        every = tuple(range(len(inputs)))
        return [
            along(along(function))(*inputs),
            *along(torch.func.grad(loss, every))(*inputs),
            *torch.func.grad(along(loss), every)(*inputs),
        ]

    assert_matches(nested, form)


LAYERS = {
    "linear": lambda x, w, *bias: gemmsmith.linear(x, w, *bias),
    "gemm": lambda x, w, bias=None: gemmsmith.gemm(x, w.T, bias=bias),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("rows", [(5,), (3, 5), (2, 1, 5), (0, 5)], ids=str)
def test_a_repeated_layer_has_the_same_derivatives(layer, rows):
    """It takes a shorter way, here with each layout and each choice of what is frozen."""

    def derivatives(function, inputs):
        y, leaves = function(*inputs), [x for x in inputs if x.requires_grad]
        plain = torch.autograd.grad(y.sum(), leaves, retain_graph=True)
        first = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
        second = torch.autograd.grad(sum(x.square().sum() for x in first), leaves)
        return type(y.grad_fn).__name__, (y, *plain, *first, *second)

    for needs in itertools.product((False, True), repeat=5):
        *trained, by_columns, is_spaced = needs
        if not any(trained):
            continue
        x = (
            tensor(*rows[:-1], 2 * rows[-1], 6)[..., : rows[-1], :]
            if is_spaced
            else tensor(*rows, 6)
        )
        weight = tensor(6, 4).T if by_columns else tensor(4, 6)
        inputs = [y.requires_grad_(z) for y, z in zip((x, weight, tensor(4)), trained, strict=True)]
        inputs = inputs if trained[2] else inputs[:2]
        _, exact = derivatives(torch.nn.functional.linear, inputs)
        for _ in range(2):
            node, results = derivatives(LAYERS[layer], inputs)
            torch.testing.assert_close(results, exact, atol=2e-3, rtol=1e-4)
        assert node == "_LayerBackward"


@modes
def test_a_jacobian(compiled):
    a, b = tensor(2, 3), tensor(3, 2)
    jacobian = maybe_compiled(torch.func.jacfwd(lambda x: gemmsmith.gemm(x, b)), compiled)
    torch.testing.assert_close(jacobian(a), torch.func.jacfwd(lambda x: x @ b)(a))


def test_tangents_that_do_not_exist_are_refused():
    a, scale = torch.ones(8, 8, dtype=torch.int8, device=PLACE), tensor(8)
    with forward_ad.dual_level():
        assert (gemmsmith.gemm(a, a, scale_b=scale) == 8 * scale).all()
        with pytest.raises(TypeError, match="derivatives need f16"):
            gemmsmith.gemm(a, a, scale_b=forward_ad.make_dual(scale, scale))


@modes
def test_alpha_alone_as_a_parameter(compiled):
    ones, alpha = torch.ones(2, 2, device=PLACE), torch.nn.Parameter(torch.tensor(2.0))
    function = maybe_compiled(lambda: gemmsmith.gemm(ones, ones, alpha=alpha), compiled)
    for value in (2, 0):
        alpha.detach().fill_(value)
        total = function().sum()
        assert (total, *torch.autograd.grad(total, alpha)) == (8 * value, 8)


@modes
@pytest.mark.parametrize("activation", [None, "silu"])
@pytest.mark.parametrize("side", ["left", "right", "addend"])
def test_a_residual_added_in_place(side, activation, compiled):
    frozen = tensor(8, 8)

    def gradient(gemm, x):
        def step(x):
            h = 2 * x
            h += gemm(*{"left": (h, frozen), "right": (frozen, h)}.get(side, (x, frozen, h)))
            return h

        return torch.autograd.grad(maybe_compiled(step, compiled)(x).square().sum(), x)

    def theirs(a, b, c=0):
        return torch.nn.functional.silu(a @ b + c) if activation else a @ b + c

    x = tensor(8, 8).requires_grad_()
    ours = gradient(lambda *given: gemmsmith.gemm(*given, activation=activation), x)
    torch.testing.assert_close(ours, gradient(theirs, x), **CLOSE)


def full(shape, value, dtype):
    return torch.full(shape, value, dtype=dtype, device=PLACE, requires_grad=True)


@modes
@pytest.mark.parametrize(("out_dtype", "value"), [(torch.float32, 1e5), (torch.bfloat16, 2.0**17)])
def test_gradients_past_the_range_of_f16(out_dtype, value, compiled):
    a, b = full((3, 4), 2**-8, torch.float16), full((3, 4, 2), 2**-8, torch.float16)
    bias, ends = full((3, 2), 0, torch.float32), torch.arange(1, 4, device=PLACE).int()
    y = maybe_compiled(gemmsmith.grouped_gemm, compiled)(a, b, ends, bias=bias, out_dtype=out_dtype)
    results = torch.autograd.grad(y, (a, b, bias), torch.full_like(y, value))
    for result, factor in zip(results, (2**-7, 2**-8, 1), strict=True):
        assert torch.equal(result, torch.full_like(result, value * factor))


def test_sums_of_f16_gradients_are_in_f32():
    a, b = full((2, 3, 4), 1, torch.float16), full((4, 2), 0, torch.float16)
    c, bias, beta = (full(shape, 1, torch.float32) for shape in ((3, 2), (2,), ()))
    y = gemmsmith.gemm(
        a.detach() * a.new_tensor([1, -1])[:, None, None], b, c, beta=4 * beta, bias=bias
    )
    results = torch.autograd.grad(y, (b, c, bias, beta), torch.full_like(y, 2**15))
    assert [x.unique().item() / 2**15 for x in results] == [0, 8, 6, 48]


@harness.needs("gfx90a")
@modes
def test_gfx90a_keeps_subnormal_f16_gradients(compiled):
    a, b, bias = (
        torch.ones(shape, dtype=torch.float16, requires_grad=True)
        for shape in ((4, 8), (2, 8, 8), (2, 8))
    )
    ends = torch.tensor([2, 4], dtype=torch.int32)
    y = maybe_compiled(gemmsmith.grouped_gemm, compiled)(a, b, ends, bias=bias, arch="gfx90a")
    results = torch.autograd.grad(y, (a, b, bias), torch.full_like(y, 2**-22))
    assert [x.unique().item() * 2**22 for x in results] == [8, 2, 2]
