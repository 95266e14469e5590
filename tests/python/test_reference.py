"""The reference must pass what f32 really computes, and nothing that has lost a K tile."""

import ast
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import harness
from gemmsmith import Epilogue, reference
from gemmsmith_codegen.config import expressions

DATA = {
    "normal": lambda random, shape: random.normal(size=shape),
    "positive": lambda random, shape: random.uniform(size=shape),
    "constant": lambda random, shape: np.full(shape, random.uniform(0.1, 1)),
    "two values": lambda random, shape: random.choice([0.3, -0.3], shape, p=[0.7, 0.3]),
    "wide": lambda random, shape: random.lognormal(-3, 2, shape).clip(max=200),
    "outliers": lambda random, shape: random.standard_cauchy(shape).clip(-200, 200),
}


def gpu(architecture):
    return SimpleNamespace(architecture=architecture, simulated=False)


def drawn(data, k, dtype, size=8):
    random = np.random.default_rng(k)
    return (DATA[data](random, shape).astype(dtype) for shape in ((size, k), (k, size)))


@pytest.mark.parametrize(
    ("data", "k", "on"),
    [
        *(("normal", 2**power, None) for power in (7, 12, 16, 18, 20)),
        ("positive", 2**16, None),
        ("normal", 2**18, gpu("sm_90")),
        ("normal", 2**18, gpu("gfx942")),
        ("normal", 2**16, gpu("gfx1100")),
    ],
    ids=str,
)
def test_a_lost_k_tile_is_flagged(data, k, on):
    a, b = drawn(data, k, np.float16)
    exact, error = reference.expected(a, b, device=on)
    lost = exact - a[:, 64:128].astype(float) @ b[64:128].astype(float)
    assert reference.wrong_elements(lost.astype(np.float32), exact, error).mean() > 0.5
    assert reference.wrong_elements(np.zeros(exact.shape, np.float16), exact, error).mean() > 0.9


@pytest.mark.parametrize("k", [1, 2, 7, 40, 300, 5000, 70000])
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("second_half", [1, -1])
def test_f32_sums_pass_in_either_order(data, k, second_half):
    a, b = drawn(data, k, np.float32)
    b[k // 2 :] *= second_half
    products = a[:, None] * b.T
    bound = reference.expected(a, b)
    for sums in (products.cumsum(-1)[..., -1], products[..., ::-1].cumsum(-1)[..., -1], a @ b):
        assert not reference.wrong_elements(sums, *bound).any()


@pytest.mark.parametrize("dtype", ["f16", "f32", "fp8"])
@pytest.mark.parametrize("data", DATA)
@pytest.mark.parametrize("k", [96, 4096, pytest.param(2**18, marks=pytest.mark.full)])
def test_kernels_pass_at_any_depth(device, k, data, dtype):
    if dtype not in harness.supported_dtypes(device):
        pytest.skip("no fp8")
    a, b, out, _ = harness.operands(device, 16, 16, k, dtype, output="f32")
    a[...], b[...] = drawn(data, k, a.dtype, 16)
    harness.check(device, a, b, out, exactly=False, split_k=1)


@pytest.mark.parametrize(
    ("on", "flagged"), [(None, True), (gpu("gfx950"), True), (gpu("sm_90"), False)], ids=str
)
def test_only_hopper_may_add_fp8_with_fewer_bits(on, flagged):
    a, b = drawn("positive", 128, ml_dtypes.float8_e4m3fn)
    exact, error = reference.expected(a, b, device=on)
    short = (exact * (1 - 2.0**-12)).astype(np.float32)
    assert (reference.wrong_elements(short, exact, error) == flagged).all()


def test_an_epilogue_is_read_from_its_text(monkeypatch):
    monkeypatch.setitem(expressions._OPERATORS, ast.Sub, "+")  # a fault in the generator's parser
    epilogue = Epilogue("e", "x - acc / y * -2 - -y", {"y": "scalar", "x": "scalar"})
    a = np.full((1, 1), 3, np.float32)
    exact, _ = reference.expected(a, a, epilogue=epilogue, inputs={"x": 100, "y": 4})
    assert exact.tolist() == [[100 + 9 / 4 * 2 + 4]]
