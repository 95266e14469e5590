"""`moe` with fp8 weights and activations, against a float64 layer that rounds likewise."""

import ml_dtypes
import numpy as np
import pytest
from test_experts import GATES, TYPES, layer

import gemmsmith
import harness

BLOCK = 128
ARCHITECTURES = [
    pytest.param(x, marks=harness.needs(x)) for x in ("gfx942", "gfx950", "gfx1250", "sm_90")
]


def fp8_of(architecture):
    return ml_dtypes.float8_e4m3fnuz if architecture == "gfx942" else ml_dtypes.float8_e4m3fn


def fp8_layer(sizes, kind, fp8, dtype=np.float16):
    """Neighbouring scales differ widely, and so do the blocks of x."""
    given, random = layer(*sizes, dtype), np.random.default_rng(2)
    given["x"][:, BLOCK : 2 * BLOCK] /= 8
    for name in ("up", "down"):
        experts, n, k = given[f"w_{name}"].shape
        shape = {"tensor": (1, 1), "rows": (n, 1), "blocks": (-(-n // BLOCK), -(-k // BLOCK))}[kind]
        scale = np.exp2(random.uniform(-1.5, 1.5, (experts, *shape))) / 16 / max(k, 1) ** 0.5
        given[f"scale_{name}"] = scale.astype(np.float32)
        given[f"w_{name}"] = (16 * random.normal(size=(experts, n, k))).astype(fp8)
    return given


def dequantised(weights, scales, block):
    for axis in (1, 2):
        scales = scales.repeat(block, axis) if scales.shape[axis] > 1 else scales
    return weights.astype(float) * scales[:, : weights.shape[1], : weights.shape[2]]


def rounded(row, fp8, block, error=0):
    """The lowest and highest that a row can round to, if it is known to within `error`."""
    largest, bounds = float(ml_dtypes.finfo(fp8).max), [row - error, row + error]
    for first in range(0, len(row), block):
        own = slice(first, first + block)
        scale = max(abs(row[own]).max(), 1e-30) / largest
        for each in bounds:
            each[own] = (each[own] / scale).clip(-largest, largest).astype(fp8).astype(
                float
            ) * scale
    return bounds


def assert_right(result, given, kind, activation="swiglu"):
    fp8, block = given["w_up"].dtype, BLOCK if kind == "blocks" else 2**30
    up, down = (
        dequantised(given[f"w_{x}"], given[f"scale_{x}"], BLOCK if kind == "blocks" else 1)
        for x in ("up", "down")
    )
    epsilon = max(float(ml_dtypes.finfo(result.dtype).eps), 2**-10)  # Hopper's fp8 sums are short
    expected, slack = np.zeros((2, *result.shape))
    for (token, choice), expert in np.ndenumerate(given["topk_ids"]):
        if expert < 0:
            continue
        x = given["x"][token].astype(float)
        low, high = rounded(x, fp8, block, 1e-6 * abs(x))  # a tie may go either way
        both = up[expert] @ (low + high) / 2 + (
            given["bias_up"][expert] if "bias_up" in given else 0
        )
        moved = abs(up[expert]) @ (high - low) / 2 + epsilon * (abs(both) + both.std())
        (gate, value), (by_gate, by_value) = np.split(both, 2), np.split(moved, 2)
        hidden = GATES[activation](gate, value)
        error = 1.2 * (by_gate * abs(value) + by_value * abs(gate)) + epsilon * abs(hidden)
        low, high = rounded(hidden, fp8, block, error)
        weight = given["topk_weights"][token, choice]
        expected[token] += weight * down[expert] @ (low + high) / 2
        # Roundings that may go either way are independent.
        slack[token] += weight * np.sqrt(down[expert] ** 2 @ (2 * (high - low)) ** 2)
        slack[token] += weight * 8 * epsilon * np.sqrt(down[expert] ** 2 @ hidden**2)
    assert result.dtype == given["x"].dtype
    assert (abs(result.astype(float) - expected) <= slack + epsilon * abs(expected)).all()


@pytest.mark.parametrize("kind", ["tensor", "rows", "blocks"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_kind_of_scale(architecture, kind):
    given = fp8_layer((9, 2, 3, 1152, 256), kind, fp8_of(architecture))
    given["topk_ids"][::4, 1] = -1
    given["x"][1] = 0
    result = gemmsmith.moe(**given, device=harness.device(architecture))
    assert_right(result, given, kind)
    prepared = {
        f"w_{x}": gemmsmith.prepare(given.pop(f"w_{x}"), scales=given.pop(f"scale_{x}"))
        for x in ("up", "down")
    }
    again = gemmsmith.moe(**given, **prepared, device=harness.device(architecture))
    np.testing.assert_array_equal(again, result)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(("kind", "activation"), [("rows", "geglu"), ("blocks", "swiglu")])
@pytest.mark.parametrize("architecture", [ARCHITECTURES[0], ARCHITECTURES[-1]])
def test_odd_sizes_with_a_bias(architecture, kind, activation, dtype):
    given = fp8_layer((5, 2, 2, 261, 133), kind, fp8_of(architecture), TYPES[dtype])
    given["bias_up"] = np.random.default_rng(3).normal(size=(2, 266)).astype(np.float32)
    given["scale_up"] = np.asfortranarray(given["scale_up"]).astype(np.float16)
    result = gemmsmith.moe(**given, activation=activation, device=harness.device(architecture))
    assert_right(result, given, kind, activation)


@harness.needs("gfx942")
@pytest.mark.parametrize("kind", ["rows", "blocks"])
def test_a_token_that_is_not_finite_spoils_only_its_own_result(kind):
    given = fp8_layer((4, 2, 2, 256, 128), kind, fp8_of("gfx942"))
    clean = gemmsmith.moe(**given, batch_invariant=True)
    given["x"][:2, 200] = np.nan, np.inf
    result = gemmsmith.moe(**given, batch_invariant=True)
    assert np.isnan(result[:2]).all()
    np.testing.assert_array_equal(result[2:], clean[2:])


@harness.needs("gfx942")
@pytest.mark.parametrize("empty", range(5))
def test_an_empty_axis(empty):
    given = fp8_layer([3 * (i != empty) for i in range(5)], "rows", fp8_of("gfx942"))
    np.testing.assert_array_equal(gemmsmith.moe(**given), np.zeros_like(given["x"]), strict=True)


@harness.needs("gfx942")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: {"scale_up": np.ones((2, 3, 3), "f")}, r"or \[2, 4, 2\] for blocks"),
        (lambda x: {"scale_up": np.ones((2, 512), "f")}, "both be for rows, or both for blocks"),
        (lambda x: {"arch": "gfx950"}, "up is fp8 in the fnuz encoding, but gfx950 reads OCP"),
        (lambda x: {"scale_up": 2.0}, "scale_up must be an array"),
        (lambda x: {"w_up": x["w_up"].astype("e")}, "w_up is float16, but must be float8"),
        (lambda x: {w: x[w].astype("e") for w in ("w_up", "w_down")}, "w_up plain fp8"),
        (lambda x: {"w_up": gemmsmith.prepare(x["w_up"], scales=x["scale_up"])}, "its own scales"),
    ],
)
def test_bad_scales_name_their_cause(change, message):
    given = fp8_layer((2, 2, 2, 256, 256), "blocks", fp8_of("gfx942"))
    with pytest.raises((ValueError, TypeError), match=message):
        gemmsmith.moe(**given | change(given))
