"""f32 in a compute type: tf32, and emulation in three bf16 pieces."""

import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith.cli.operands import Operands, Shape

EMULATING = [pytest.param(x, marks=harness.needs(x)) for x in ("gfx950", "gfx1250", "sm_90")]
WITH_TF32 = [pytest.param(x, marks=harness.needs(x)) for x in ("gfx942", "sm_90")]
M, N, K = 120, 250, 530
RANDOM = np.random.default_rng
DATA = {
    "normal": lambda random, shape: random.normal(size=shape),
    "positive": lambda random, shape: random.random(shape),
    "wide": lambda random, shape: random.normal(size=shape) * 2 ** random.uniform(-30, 30, shape),
    "tiny products": lambda random, shape: random.normal(size=shape) * 2.0**-70,
}


def factors(kind="normal"):
    random = RANDOM(0)
    return (DATA[kind](random, shape).astype(np.float32) for shape in ((M, K), (K, N)))


def multiply(architecture, a, b, precision, **options):
    """One compute unit makes a small problem choose as a large one does."""
    device = harness.device(architecture)
    return gemmsmith.gemm(a, b, precision=precision, max_compute_units=1, device=device, **options)


def chosen_type(architecture, dtype, k=4096, **options):
    shape = Shape(4096, 4096, k, dtype, layout="rrr")
    call = Operands.described(shape, architecture).prepare(harness.device(architecture), **options)
    return call.choices()[0].kernel.split("_")[1]


@pytest.mark.parametrize("architecture", EMULATING)
def test_when_a_call_is_emulated(architecture):
    assert chosen_type(architecture, "bf16x3") == "bf16x3"
    assert chosen_type(architecture, "f32") == "f32"
    assert chosen_type(architecture, "bf16x3", k=500) == "f32"
    assert chosen_type(architecture, "bf16x3", batch_invariant=True) == "f32"


@harness.needs("gfx1100")
@pytest.mark.parametrize("dtype", ["tf32", "bf16x3"])
def test_a_chip_without_the_type_is_exact(dtype):
    assert chosen_type("gfx1100", dtype) == "f32"


@pytest.mark.parametrize("kind", DATA)
@pytest.mark.parametrize("architecture", EMULATING)
def test_emulation_loses_no_more_than_a_chain_of_fmas(architecture, kind):
    a, b = factors(kind)
    exact, chain = a.astype(float) @ b, np.zeros((M, N), np.float32)
    for k in range(K):
        chain = (chain + a[:, k, None].astype(float) * b[k]).astype(np.float32)
    result = multiply(architecture, a, b, "emulated")
    assert not np.array_equal(result, multiply(architecture, a, b, "exact"))
    size = abs(a.astype(float)) @ abs(b)
    assert np.linalg.norm((result - exact) / size) <= np.linalg.norm((chain - exact) / size)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan, 1e-40, 2.0**-109, 2.0**54, 3.4e38])
@pytest.mark.parametrize("architecture", EMULATING)
def test_a_value_that_cannot_be_split_makes_the_call_native(architecture, value):
    """C is the output too, so a call that ran both ways would add twice."""
    a, b = factors()
    (a if value > 1 else b)[-1, -1] = value
    results = [np.ones((M, N), np.float32) for _ in range(2)]
    multiply(architecture, a, b, "emulated", c=results[0], out=results[0])
    multiply(architecture, a, b, "exact", c=results[1], out=results[1], split_k=1)
    np.testing.assert_allclose(*results, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("architecture", EMULATING)
def test_the_ends_of_the_range_are_exact(architecture):
    a = np.zeros((M, K), np.float32)
    a[0, 0], a[1, 1] = np.nextafter(np.float32(2.0**54), 0), np.nextafter(np.float32(2.0**-108), 1)
    result = multiply(architecture, a, np.eye(K, N, dtype=np.float32), "emulated")
    np.testing.assert_array_equal(result, a[:, :N])


@pytest.mark.parametrize("layout", ["rcr", "rrr", "crr", "ccr", "rcc"])
@pytest.mark.parametrize("architecture", EMULATING)
def test_emulated_batches_in_any_layout(architecture, layout):
    device = harness.device(architecture)
    problem = harness.operands(device, 123, 127, 515, "f32", layout, batch=2, pad=1, offset=1)
    bias = harness.integers(RANDOM(1), (1, 127), np.float32)
    harness.check(device, *problem, bias=bias, precision="emulated", max_compute_units=1)


@pytest.mark.parametrize("architecture", WITH_TF32)
def test_tf32_keeps_eleven_bits(architecture):
    """Hopper's TMA rounds to nearest, and AMD's instruction truncates."""
    a, _ = factors()
    result = multiply(architecture, a, np.eye(K, N, dtype=np.float32), "tf32")
    assert not (result.view(np.uint32) & 0x1FFF).any()
    limit = 2.0**-11 if architecture == "sm_90" else 2.0**-10
    assert (abs(result - a[:, :N]) <= limit * abs(a[:, :N])).all()
    exact = multiply(architecture, a, np.eye(K, N, dtype=np.float32), None)
    np.testing.assert_array_equal(exact, a[:, :N])


def test_other_types_ignore_it(device):
    harness.check(device, *harness.operands(device, 16, 16, 32), precision="tf32")


def test_an_unknown_precision_is_named():
    with pytest.raises(ValueError, match="precision is 'high', but must be one of exact, emul"):
        gemmsmith.gemm(*factors(), precision="high")
