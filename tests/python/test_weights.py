"""`prepare`, and calls that take its weights. The sweep covers their kernels."""

import pickle

import ml_dtypes
import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith import Weight, prepare, reference
from gemmsmith.verification import weights
from gemmsmith_codegen.config import names

BF16 = ml_dtypes.bfloat16
FP8 = ml_dtypes.float8_e4m3fn


def plain(format, shape, group_size, reals=True):
    size = 32 if format == "mxfp4" else group_size
    return *weights.plain(np.random.default_rng(0), shape, format, size, reals), size


def activations(*shape, dtype=np.float16):
    return np.random.default_rng(1).integers(-3, 4, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float16, BF16])
@pytest.mark.parametrize("format", names.WEIGHTS)
def test_every_weight_is_rounded_once(device, format, dtype):
    for shape, group_size in (((2, 33, 200), 64), ((17, 512), 256), ((5, 31), 31)):
        values, scales, zeros, size = plain(format, shape, group_size)
        weight = prepare(values, format, scales, zeros, group_size=size, device=device)
        expected = weights.as_multiplied(values, scales, zeros, size, dtype)
        expected = expected.astype(np.float32).astype(dtype)
        np.testing.assert_array_equal(weight.dequantize(dtype, device=device), expected)


def test_special_values(device):
    def dequantized(*arguments):
        return prepare(*arguments, device=device).dequantize(device=device).astype(np.float64)

    for dtype in (FP8, ml_dtypes.float8_e4m3fnuz):
        codes = np.arange(256, dtype=np.uint8)[:, None].repeat(64, 1).view(dtype)
        for scales in (None, np.ones((256, 2), np.float32)):
            np.testing.assert_array_equal(dequantized(codes, "fp8", scales), codes.astype(float))
    values = (np.arange(256 * 128) // 3 % 16).astype(np.uint8).reshape(256, 128)
    scales = np.add.outer(np.arange(256), np.arange(4)).astype(np.uint8)
    values, scales = values.view(ml_dtypes.float4_e2m1fn), scales.view(ml_dtypes.float8_e8m0fnu)
    expected = values.astype(float) * scales.astype(float).repeat(32, 1)
    expected[abs(expected) >= 2.0**128] *= np.inf
    np.testing.assert_array_equal(dequantized(values, "mxfp4", scales), expected)


@harness.needs("gfx942")
def test_signed_values_and_the_default_zero():
    q = np.random.default_rng(0).integers(-8, 8, (3, 64), np.int8)
    scales = np.array([1, 2, 4], np.float16)
    for weight in (
        prepare(q, "int4", scales),
        prepare((q + 8).view(np.uint8), "INT4", scales),
        prepare(q, "int8", scales[:, None].repeat(2, 1)),
        prepare(q + 3, "int8", scales, 3),
    ):
        np.testing.assert_array_equal(weight.dequantize(np.float16), q * scales[:, None])


@harness.needs("gfx942")
def test_fp8_takes_scales_for_blocks_of_rows():
    values, scales = activations(130, 256, dtype=FP8), np.array([[1, 2], [4, 8]], np.float32)
    expected = values.astype(float) * scales.repeat(128, 0)[:130].repeat(128, 1)
    np.testing.assert_array_equal(prepare(values, "fp8", scales).dequantize(np.float16), expected)


def test_each_form_of_call(device):
    values, scales, zeros, size = plain("int4", (3, 40, 192), 64, reals=False)
    stack = prepare(values, "int4", scales, zeros, device=device)
    each = [prepare(values[i], "int4", scales[i], zeros[i], device=device) for i in range(3)]
    b = weights.as_multiplied(values, scales, zeros, size, np.float16).astype(float).mT
    x, bias = activations(2, 3, 5, 192), activations(40)
    how = {"device": device, "out_dtype": "f32"}
    rows, ends = x[0].reshape(15, 192), np.array([4, 4, 15], np.int32)
    by_columns = np.empty((40, 15), np.float32).T
    for result, expected in (
        (gemmsmith.linear(x, each[0], bias, **how), x @ b[0] + bias),
        (gemmsmith.linear(x[0, 0, 0], each[0], **how), x[0, 0, 0] @ b[0]),
        (gemmsmith.gemm(x[0], stack.mT, **how), x[0] @ b),
        (gemmsmith.gemm(x, stack, **how), x @ b),
        (gemmsmith.gemm(np.asfortranarray(rows), each[1].T, out=by_columns, **how), rows @ b[1]),
        (gemmsmith.gemm(rows, each[1], split_k=3, **how), rows @ b[1]),
        (gemmsmith.gemm(rows[:0], each[1], **how), rows[:0] @ b[1]),
        (
            gemmsmith.grouped_gemm(rows, stack, ends, **how),
            np.vstack([rows[:4] @ b[0], rows[4:] @ b[2]]),
        ),
        (np.stack(gemmsmith.grouped_gemm(list(x[1]), each, **how)), x[1] @ b),
    ):
        np.testing.assert_array_equal(result, expected)
        assert result.shape == expected.shape


def test_batch_invariance(device):
    values, scales, zeros, _ = plain("int4", (64, 640), 128)
    weight = prepare(values, "int4", scales, zeros, device=device)
    x = np.random.default_rng(0).normal(size=(140, 640)).astype(BF16)
    how = {"device": device, "batch_invariant": True, "out_dtype": "f32"}
    whole = gemmsmith.linear(x, weight, **how)
    for rows in (slice(7, 8), slice(3, 43)):
        np.testing.assert_array_equal(gemmsmith.linear(x[rows], weight, **how), whole[rows])


@harness.needs("gfx942")
@pytest.mark.parametrize("format", names.WEIGHTS)
def test_a_weight_pickles_as_plain_values(format):
    for shape, group_size in (((2, 20, 512), 256), ((20, 70), 70)):
        values, scales, zeros, size = plain(format, shape, group_size)
        weight = prepare(values, format, scales, zeros, group_size=size)
        pickled = pickle.dumps(weight)
        assert values.tobytes() in pickled
        np.testing.assert_array_equal(pickle.loads(pickled).dequantize(), weight.dequantize())


@harness.needs("gfx942")
def test_int4_takes_four_and_a_quarter_bits():
    values, scales, zeros, _ = plain("int4", (64, 1024), 128)
    assert prepare(values, "int4", scales, zeros).nbytes * 8 == values.size * 4.25


@harness.needs("gfx942")
@pytest.mark.parametrize(
    ("format", "error"), [("int4", 0.12), ("int8", 0.01), ("fp8", 0.04), ("mxfp4", 0.13)]
)
def test_rounding_is_near_and_final(format, error):
    weight = np.random.default_rng(0).normal(size=(24, 200)).astype(np.float32)
    weight[3] = 0
    rounded = prepare(weight, format).dequantize()
    assert np.linalg.norm(rounded.astype(float) - weight) < error * np.linalg.norm(weight)
    again = prepare(rounded, format).dequantize().astype(float)
    np.testing.assert_allclose(again, rounded.astype(float), rtol=2**-6)


@harness.needs("gfx942")
def test_plain_weights_keep_their_values_and_scales():
    w, x = activations(24, 100), activations(5, 100)
    weight = pickle.loads(pickle.dumps(prepare(w)))
    assert weight.data.strides[0] % 128 == weight.data.ctypes.data % 128 == 0
    np.testing.assert_array_equal(gemmsmith.linear(x, weight), x.astype(float) @ w.T)
    scales = 2.0 ** np.arange(-12, 12, dtype=np.float32)
    result = gemmsmith.linear(x.astype(np.int8), prepare(w.astype(np.int8), scales=scales))
    np.testing.assert_array_equal(result, x.astype(float) @ w.T * scales)


@harness.needs("gfx942")
@pytest.mark.parametrize("format", [None, "int8"])
def test_a_scale_for_each_expert(format):
    """There are as many experts as blocks of 128 rows, and the one must not pass for the other."""
    w, x = activations(2, 256, 32, dtype=np.int8), activations(2, 3, 32)
    scales = np.float32([1, 4])
    result = gemmsmith.gemm(x if format else x.astype(np.int8), prepare(w, format, scales))
    np.testing.assert_array_equal(result, x.astype(float) @ w.mT * scales[:, None, None])
    with pytest.raises(ValueError, match=r"ambiguous.*\[2, 1, 1\] for experts"):
        prepare(w[:, :2], format, scales)


def pack(values, width=4, order=None):
    """Into int32 along the last axis, from the lowest bits, in an `order` within each word."""
    count = 32 // width
    fields = values.reshape(*values.shape[:-1], -1, count)[..., order or slice(None)]
    words = (fields.astype(np.uint32) << width * np.arange(count, dtype=np.uint32)).sum(-1)
    return words.astype(np.uint32).view(np.int32)


def checkpoint(format="int4"):
    values, scales, zeros, _ = plain(format, (16, 256), 64)
    scales = scales.astype(np.float16)
    return values, scales, zeros, weights.as_multiplied(values, scales, zeros, 64, np.float16)


@harness.needs("gfx942")
@pytest.mark.parametrize("width", [4, 8])
@pytest.mark.parametrize("order", ["none", "plain", "activations"])
def test_gptq(order, width):
    values, scales, zeros, expected = checkpoint(f"int{width}")
    columns = np.random.default_rng(0).permutation(256) if order[0] == "a" else np.arange(256)
    g_idx = None if order == "none" else (columns // 64).astype(np.int32)
    qweight, expected = pack(values[:, columns], width).T.copy(), expected[:, columns]
    first = Weight.from_gptq(qweight, pack((zeros.T - 1) % 2**width, width), scales.T, g_idx)
    second = Weight.from_gptq(
        qweight, pack(zeros.T, width), scales.T, g_idx, checkpoint_format="gptq_v2"
    )
    for weight in (first, second, pickle.loads(pickle.dumps(first))):
        np.testing.assert_array_equal(weight.dequantize(np.float16), expected)
    x = activations(3, 256)
    result = gemmsmith.linear(x, first)
    assert not reference.wrong_elements(result, *reference.expected(x, expected.T)).any()


@harness.needs("gfx942")
def test_awq():
    values, scales, zeros, expected = checkpoint()
    qweight, qzeros = (pack(x.T, order=[0, 2, 4, 6, 1, 3, 5, 7]) for x in (values, zeros))
    weight = Weight.from_awq(qweight, qzeros, scales.T)
    np.testing.assert_array_equal(weight.dequantize(np.float16), expected)


@harness.needs("gfx942")
@pytest.mark.parametrize("width", [4, 8])
def test_compressed_tensors(width):
    values, scales, zeros, expected = checkpoint(f"int{width}")
    stored = {"weight_packed": pack(values, width), "weight_scale": scales}
    weight = Weight.from_compressed_tensors(**stored, weight_zero_point=pack(zeros.T, width).T)
    np.testing.assert_array_equal(weight.dequantize(np.float16), expected)
    weight = Weight.from_compressed_tensors(**stored, weight_shape=np.array(values.shape))
    middle = np.full_like(zeros, 2 ** (width - 1))
    expected = weights.as_multiplied(values, scales, middle, 64, np.float16)
    np.testing.assert_array_equal(weight.dequantize(np.float16), expected)


@harness.needs("gfx942")
def test_mxfp4_as_gpt_oss_stores_it():
    values, scales, _, _ = plain("mxfp4", (2, 16, 96), 32)
    codes = values.view(np.uint8).reshape(2, 16, 3, 32)
    weight = Weight.from_mxfp4(codes[..., ::2] | codes[..., 1::2] << 4, scales.view(np.uint8))
    expected = values.astype(float) * scales.astype(float).repeat(32, -1)
    np.testing.assert_array_equal(weight.dequantize().astype(float), expected)


Q, S = np.ones((16, 256), np.uint8), np.ones((16, 2), np.float32)
WORDS = np.zeros((32, 16), np.int32)


@harness.needs("gfx942")
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: prepare(Q, "int5", S), "int5"),
        (lambda: prepare(Q), "needs a format"),
        (lambda: prepare(Q[0], "int4", S), r"must be \[N, K\]"),
        (lambda: prepare(Q, "int4"), "need scales"),
        (lambda: prepare(16 * Q, "int4", S), "from 0 to 15"),
        (lambda: prepare(Q, "fp8", S), "fp8 needs float8_e4m3fn"),
        (lambda: prepare(Q, "int4", S.T), r"must be \[16, groups\]"),
        (lambda: prepare(Q, "int4", np.ones((16, 3))), "3 groups for a K of 256"),
        (lambda: prepare(Q, "int4", np.ones((16, 16))), "multiple of 32"),
        (lambda: prepare(Q, "int4", S, group_size=64), "the group size is 64"),
        (lambda: prepare(Q, "int4", S.astype(int)), "scales is int64"),
        (lambda: prepare(Q, "int4", S, S / 2), "whole numbers"),
        (lambda: prepare(Q, "int4", S, S * 16), "zeros has values from 16"),
        (lambda: prepare(Q, "mxfp4", np.ones((16, 8), np.float32)), "needs float8_e8m0fnu"),
        (lambda: prepare(np.full((2, 2), np.nan), "int8"), "NaN"),
        (lambda: Weight.from_gptq(WORDS, WORDS[:2, :3], S.T), "not 4 or 8 bits"),
        (lambda: Weight.from_gptq(WORDS, WORDS[:2, :2], S.T, np.arange(256) % 3 * 2), "g_idx"),
        (lambda: Weight.from_awq(WORDS, WORDS[:2], S.T), r"the others need \[2, 128\]"),
        (lambda: Weight.from_mxfp4(Q, S), "K / 32, 16"),
        (lambda: gemmsmith.linear(activations(1, 128), prepare(Q, "int4", S)), "they must be"),
        (lambda: gemmsmith.linear(S.T @ Q, prepare(Q, "int4", S)), "need f16 or bf16"),
        (
            lambda: gemmsmith.linear(activations(1, 256), prepare(Q, "int4", S), scale_b=S[:, 0]),
            "their own scales",
        ),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@harness.needs("gfx942")
def test_the_command_line(tmp_path):
    problem = ("-m", 3, "-n", 40, "-k", 256, "--dtype", "bf16", "--weights", "int4")
    done = harness.cli("profile", "--arch", "gfx942", "--simulator", *problem)
    assert "_int4" in done.stdout, done.stderr
    assert "verified" in done.stdout
    shapes = tmp_path / "shapes.csv"
    shapes.write_text("M,N,K,dtype,Weights\n1,4096,4096,bf16,MXFP4\n1,4096,4096,bf16,\n")
    done = harness.cli("list", "--arch", "gfx942", "--shapes", shapes)
    skinny = [line for line in done.stdout.splitlines() if "_skinny_" in line]
    assert sorted(line.endswith("_mxfp4") for line in skinny) == [False, True], done.stderr
