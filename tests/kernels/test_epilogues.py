"""Fused epilogues and scales, through the kernel that each call chooses."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmsmith
import harness
from gemmsmith import Epilogue, reference
from gemmsmith_codegen.config import epilogues, expressions
from gemmsmith_codegen.errors import ConfigError

# Keywords of harness.operands, and of the call.
FORMS = {
    "plain": ({}, {}),
    "batched": ({"batch": 3}, {}),
    "split-K": ({}, {"split_k": 3}),
    "ragged M": ({"rows": [5, 5, 70, 131]}, {}),
    "ragged K": ({"depths": [3, 3, 150, 290], "layout": "crr"}, {}),
    "column-major": ({"layout": "rcc"}, {}),
    "unaligned": ({"pad": 1, "offset": 1, "layout": "rrr"}, {}),
}
forms = pytest.mark.parametrize(("placement", "how"), FORMS.values(), ids=FORMS)
EVERY_FUNCTION = Epilogue(
    "everything",
    "clamp(gelu(acc * s) - tanh(r / 8), -2, 9) + sigmoid(m) * exp(-abs(c))"
    " + max(min(acc, 1.5), relu(silu(c))) / (2 + abs(acc))",
    {"s": "scalar", "r": "row", "c": "column", "m": "matrix"},
)


def needs_type(device, dtype):
    if dtype not in harness.supported_dtypes(device):
        pytest.skip(f"{device.architecture} has no {dtype}")


def group_axis(placement):
    ends = placement.get("rows") or placement.get("depths")
    return (len(ends),) if ends else (placement["batch"],) if "batch" in placement else ()


def check_close(device, a, b, out, offsets, **options):
    exact, error = harness.expected(a, b, offsets, options | {"device": device})
    before = harness.snapshot(out)
    harness.run(device, a, b, offsets, out=out, **options)
    assert not reference.wrong_elements(out, exact, error).any()
    assert np.median(error) < 0.02 * np.abs(exact).mean()  # the bound must mean something
    harness.assert_written_only(out, before)


@forms
@pytest.mark.parametrize("activation", ["gelu", "swiglu"])
def test_activation_after_bias_and_addend(device, placement, how, activation):
    a, b, c, offsets = harness.operands(device, 140, 144, 300, "bf16", output="f32", **placement)
    random = np.random.default_rng(2)
    c[...] = random.normal(size=c.shape)
    bias = random.normal(size=(*group_axis(placement), 144)).astype(a.dtype)
    columns = 72 if activation == "swiglu" else 144
    order = placement.get("layout", "r")[-1]
    out = harness.guarded((*c.shape[:-1], columns), np.float32, order)
    options = {"c": c, "beta": 0.5, "alpha": 1 / 32, "bias": bias, "activation": activation}
    check_close(device, a, b, out, offsets, **options, **how)


@forms
def test_custom_epilogue(device, placement, how):
    a, b, out, offsets = harness.operands(device, 140, 72, 300, "f16", output="f32", **placement)
    inputs = harness.epilogue_inputs(np.random.default_rng(3), EVERY_FUNCTION, out.shape, a.dtype)
    check_close(
        device, a, b, out, offsets, alpha=1 / 64, epilogue=EVERY_FUNCTION, inputs=inputs, **how
    )


def test_functions_are_accurate_over_their_whole_range(device):
    values = np.concatenate([np.linspace(-20, 20, 4001), np.geomspace(1e-30, 1e30, 95)])
    x = np.stack([values, -values]).astype(np.float32)
    identity = np.eye(2, dtype=np.float32)
    for activation in ("gelu", "silu"):
        result = gemmsmith.gemm(identity, x, activation=activation, device=device)
        exact, _ = reference.expected(identity, x, activation=activation)
        assert (np.abs(result - exact) <= 2.0**-21 * np.abs(x)).all()
    x[0, :3] = np.nan, np.inf, -np.inf
    result = gemmsmith.gemm(
        np.ones((1, 1), np.float32), x[:1, :3], activation="gelu", device=device
    )
    np.testing.assert_allclose(result, [[np.nan, np.inf, 0]], atol=1e-30)


def test_epilogue_may_update_its_input_in_place(device):
    a, b, _, _ = harness.operands(device, 70, 72, 64)
    out = harness.integers(np.random.default_rng(4), (70, 72), np.float16)
    epilogue = Epilogue("update", "old * keep + acc", {"old": "matrix", "keep": "scalar"})
    harness.check(device, a, b, out, epilogue=epilogue, inputs={"old": out, "keep": 0.5})


def test_gated_list(device):
    problems = [harness.operands(device, *size) for size in ((33, 66, 40), (0, 8, 8), (16, 2, 0))]
    problems = [(a, b, out[:, : out.shape[1] // 2]) for a, b, out, _ in problems]
    biases = [{"bias": np.arange(b.shape[1], dtype=np.float32)} for _, b, _ in problems]
    harness.check_list(device, problems, biases, epilogue=Epilogue("reglu", "relu(gate) * up"))


@forms
@pytest.mark.parametrize("dtype", ["fp8", "i8"])
def test_row_and_column_scales(device, placement, how, dtype):
    needs_type(device, dtype)
    a, b, out, offsets = harness.operands(device, 140, 144, 304, dtype, output="bf16", **placement)
    random = np.random.default_rng(5)
    scale_a = (2.0 ** random.integers(-2, 3, (140, 1))).astype(np.float32)
    scale_b = (2.0 ** random.integers(-2, 3, (*group_axis(placement), 1, 144))).astype(np.float32)
    harness.check(device, a, b, out, offsets, scale_a=scale_a, scale_b=scale_b, **how)


@forms
@pytest.mark.parametrize("dtype", ["fp8", "i8"])
def test_block_scales_with_ragged_last_blocks(device, placement, how, dtype):
    needs_type(device, dtype)
    a, b, out, offsets = harness.operands(device, 140, 272, 304, dtype, output="f32", **placement)
    scales = harness.block_scales(np.random.default_rng(6), a, b)
    harness.check(device, a, b, out, offsets, **scales, **how)


@pytest.mark.parametrize(
    "shapes", [((2, 3), (3, 272)), ((), (3, 3)), ((140, 3), (1, 272)), ((140, 1), (1, 3))], ids=str
)
def test_other_forms_of_block_scales(device, shapes):
    needs_type(device, "fp8")
    a, b, out, _ = harness.operands(device, 140, 272, 304, "fp8", output="f32")
    random = np.random.default_rng(7)
    scale_a, scale_b = (
        np.asarray(2.0 ** random.integers(-1, 2, x), np.float32, order="F") for x in shapes
    )
    harness.check(device, a, b, out, scale_a=scale_a, scale_b=scale_b)


@forms
@pytest.mark.parametrize("output", ["fp8", "bf8"])
def test_fp8_output_is_scaled_and_saturates(device, placement, how, output):
    needs_type(device, output)
    a, b, out, offsets = harness.operands(device, 140, 144, 300, "bf16", output=output, **placement)
    scale = np.full((*group_axis(placement), 1, 1), 4 if output == "fp8" else 512, np.float32)
    harness.check(device, a, b, out, offsets, scale_out=scale, **how)
    largest = reference.rounded(np.array(1e9), out.dtype)
    assert (out == largest).any()
    assert (out == -largest).any()


@pytest.mark.parametrize("output", ["fp8", "bf8"])
def test_fp8_output_rounds_every_bf16_to_nearest_even(device, output):
    needs_type(device, output)
    values = (
        np.arange(1 << 16, dtype=np.uint16).view(harness.dtype_on(device, "bf16")).reshape(256, 256)
    )
    empty, dtype = np.zeros((256, 0), values.dtype), harness.dtype_on(device, output)
    result = gemmsmith.gemm(empty, empty.T, values, beta=1, out_dtype=dtype, device=device)
    with np.errstate(invalid="ignore"):
        expected = reference.rounded(values.astype(np.float64), dtype)
    np.testing.assert_array_equal(result.astype(np.float32), expected.astype(np.float32))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"activation": "swiglu", "n": 15}, ValueError, "15 columns, but a gated"),
        ({"epilogue": EVERY_FUNCTION}, ValueError, "but the epilogue takes"),
        ({"epilogue": "swiglu"}, TypeError, "must be a gemmsmith.Epilogue"),
        ({"epilogue": epilogues.SWIGLU, "activation": "relu"}, ValueError, "takes no activation"),
        ({"inputs": {"x": 1}}, ValueError, r"inputs has \['x'\]"),
        (
            {"scale_a": np.ones((16, 2), np.float32)},
            ValueError,
            r"\[16, 1\], or \[16, 3\] for blocks",
        ),
        ({"scale_a": np.ones((16, 3), np.float32)}, TypeError, "block scales need 8-bit inputs"),
        ({"scale_out": np.ones(16, np.float32)}, ValueError, "scale_out is"),
    ],
)
@harness.needs("gfx942")
def test_bad_calls_name_their_cause(options, error, message):
    device = harness.device("gfx942")
    options = dict(options)
    a, b, _, _ = harness.operands(device, 16, options.pop("n", 16), 300)
    with pytest.raises(error, match=message):
        gemmsmith.gemm(a, b, device=device, **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("f", "acc ** 2"), "may use numbers, names"),
        (("f", "acc; }"), "cannot hold ';'"),
        (("f", "acc.real"), "may use numbers, names"),
        (("f", "__import__(acc)"), "unknown function"),
        (("f", "sigmod(acc)"), "did you mean sigmoid"),
        (("f", "max(acc)"), "max takes 2"),
        (("f", "acc + gate"), "unknown name in the expression 'acc'"),
        (("f", "(acc"), "check its brackets"),
        (("f", "acc * 1e99"), "outside the range of f32"),
        (("f", "-" * 40 + "acc"), "deeper than the limit"),
        (("f", "acc + " * 200), "longer than the limit"),
        (("f", "acc", {"x": "row"}), "does not use the input x"),
        (("f", "acc * x", {"x": "colum"}), "did you mean column"),
        (("f", "acc * up", {"up": "row"}), "reserved"),
        (("f", "a + b + c + d + e", dict.fromkeys("abcde", "row")), "limit of 4"),
        (('f"); int x; //', "acc"), "cannot name an epilogue"),
    ],
)
def test_bad_epilogues_name_their_cause(arguments, message):
    with pytest.raises(ConfigError, match=message):
        Epilogue(*arguments)


def test_case_and_spacing_mean_nothing():
    clean = Epilogue("mix", "silu(acc) * gain", {"gain": "column"})
    assert Epilogue(" Mix", "SiLU( ACC )\r\n\t*Gain\n", {"GAIN": "Column "}) == clean


TOKENS = (
    *expressions.FUNCTIONS,
    *"()(),+-*/. _",
    "acc",
    "gate",
    "x",
    "1",
    "0.5",
    "1e3",
    "0x1f",
    "2j",
    "if",
    "not",
    "*/",
    "//",
)


@settings(max_examples=400)
@given(st.lists(st.sampled_from(TOKENS), max_size=9).map(" ".join) | st.text(max_size=20))
def test_any_text_is_refused_or_survives_its_own_definition(text):
    try:
        epilogue = Epilogue("fuzzed", f"x * ({text})", {"x": "row"})
    except ConfigError:
        return
    assert epilogues.defined_by(epilogue.definition).tree == epilogue.tree
    assert not set(epilogue.definition) & set('"\\\n#;{}')


@pytest.mark.parametrize("layout", ["rcr", "crc"])
@pytest.mark.parametrize("split_k", [1, 2])
def test_zero_points_of_int8_activations(device, layout, split_k):
    a, b, out, _ = harness.operands(device, 40, 48, 300, "i8", layout)
    a[...], b[...] = (harness.reals(np.random.default_rng(0), x.shape, x.dtype) for x in (a, b))
    zeros, sums = np.arange(-20, 20, dtype=np.int32), b.sum(0, dtype=np.int32)
    how = {"device": device, "split_k": split_k}
    for zero_a, sums_b, meant in ((zeros, sums, zeros[:, None]), (7, sums, 7), (None, 7 * sums, 7)):
        exact = (a.astype(np.int64) - meant) @ b
        gemmsmith.gemm(a, b, out=out, zero_a=zero_a, sums_b=sums_b, **how)
        np.testing.assert_array_equal(out, exact)
    scales = 2.0 ** -(np.arange(40, dtype=np.float32) % 3 + 8)
    result = gemmsmith.gemm(a, b, scale_a=scales, zero_a=7, sums_b=sums, out_dtype="bf16", **how)
    harness.assert_exact(result, exact * scales[:, None].astype(float))
    with pytest.raises(ValueError, match="zero_a needs sums_b"):
        gemmsmith.gemm(a, b, zero_a=1, **how)
