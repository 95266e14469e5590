"""What the arguments of a call mean, whatever their sizes, types and strides."""

import ml_dtypes
import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith import Epilogue

pytestmark = harness.needs("gfx942", "gfx950")
FP8, OCP, E8M0 = ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu


def powers(*shape, dtype=np.float32):
    """Of two, so that every sum is exact. Neighbours differ."""
    return (2.0 ** (np.arange(np.prod(shape, dtype=int)) * 3 % 5 - 2)).reshape(shape).astype(dtype)


def ones(*shape, dtype=FP8):
    return np.ones(shape, dtype)


def per_group(form, groups, m, n, k, **scales):
    """Of ones, as [G, M, N]."""
    b, ends = ones(groups, k, n), m * np.arange(1, groups + 1, dtype=np.int32)
    if form == "batch":
        return gemmsmith.gemm(ones(groups, m, k), b, out_dtype="f32", **scales)
    result = gemmsmith.grouped_gemm(ones(groups * m, k), b, ends, out_dtype="f32", **scales)
    return result.reshape(groups, m, n)


@pytest.mark.parametrize("form", ["batch", "ragged"])
@pytest.mark.parametrize(("groups", "n", "k"), [(2, 256, 64), (3, 256, 256), (2, 8, 384)])
@pytest.mark.parametrize("shape", ["G", "G1", "GN"])
def test_scales_for_each_expert_as_servers_store_them(form, groups, n, k, shape):
    scale = powers(*({"G": groups, "1": 1, "N": n}[axis] for axis in shape))
    expected = np.broadcast_to(k * scale.reshape(groups, 1, -1), (groups, 2, n))
    np.testing.assert_array_equal(per_group(form, groups, 2, n, k, scale_b=scale), expected)


@pytest.mark.parametrize("shape", [(3,), (3, 5)], ids=str)
def test_scales_for_each_batch_of_a(shape):
    scale = powers(*shape)
    expected = np.broadcast_to(64 * scale.reshape(3, -1, 1), (3, 5, 8))
    np.testing.assert_array_equal(per_group("batch", 3, 5, 8, 64, scale_a=scale), expected)


@pytest.mark.parametrize(
    ("form", "sizes", "name", "shape", "by_groups", "shared"),
    [
        ("ragged", (2, 1, 256, 256), "scale_b", (2, 256), (2, 1, 256), (1, 2, 256)),
        ("batch", (2, 1, 8, 256), "scale_b", (2, 1), (2, 1, 1), (1, 2, 1)),
        ("ragged", (4, 2, 4, 64), "scale_b", (4,), (4, 1, 1), (1, 1, 4)),
        ("batch", (3, 3, 8, 64), "scale_a", (3,), (3, 1, 1), (1, 3, 1)),
        ("ragged", (3, 1, 8, 64), "scale_a", (3,), (3, 1, 1), (1, 3, 1)),
        ("batch", (2, 2, 8, 256), "scale_a", (2, 2), (2, 2, 1), (1, 2, 2)),
    ],
)
def test_a_shape_with_two_meanings_is_refused_with_both(
    form, sizes, name, shape, by_groups, shared
):
    with pytest.raises(ValueError, match="ambiguous") as error:
        per_group(form, *sizes, **{name: powers(*shape)})
    assert f"{list(by_groups)} if its first axis counts batches" in str(error.value)
    assert str(error.value).endswith(str(list(shared)))
    for full in (by_groups, shared):
        per_group(form, *sizes, **{name: powers(*full)})


def test_column_scales_for_each_group_along_k():
    a, scale = ones(3, 256), powers(2, 4)
    result = gemmsmith.grouped_gemm(a[:, :9], ones(9, 4), np.array([1, 9]), scale_b=scale)
    np.testing.assert_array_equal(result[:, 0], [[1], [8]] * scale)
    with pytest.raises(ValueError, match="ambiguous"):
        gemmsmith.grouped_gemm(a, ones(256, 4), np.array([1, 256]), scale_b=scale)


def test_scales_that_a_batch_shares():
    rows, blocks = powers(2, 1), powers(3, 2)
    result = per_group("batch", 2, 2, 256, 384, scale_a=rows, scale_b=blocks)
    np.testing.assert_array_equal(result, 2 * [128 * rows * blocks.sum(0).repeat(128)])


@pytest.mark.parametrize(
    ("shape", "dtype"), [((2,), np.float32), ((8, 2), E8M0), ((1, 1, 1, 1), np.float32)]
)
def test_scales_of_no_form_are_refused(shape, dtype):
    a, b = ones(4, 256, dtype=OCP), ones(256, 256, dtype=OCP)
    with pytest.raises(ValueError, match=r"must be one value, \[1, 256\], or \[2, 2\] for blocks"):
        gemmsmith.gemm(a, b, scale_b=powers(*shape, dtype=dtype))


@pytest.mark.parametrize("k", [24, 100, 300])
@pytest.mark.parametrize("dtype", [E8M0, np.uint8, ml_dtypes.bfloat16, np.float16, np.float64])
@pytest.mark.parametrize("operands", [FP8, OCP])
def test_block_scales_of_other_types(operands, dtype, k):
    a, b = ones(5, k, dtype=operands), ones(k, 130, dtype=operands)
    scales = {"scale_a": powers(5, -(-k // 128)), "scale_b": powers(-(-k // 128), 2)}
    stored = {
        name: x.astype(E8M0).view(dtype) if dtype == np.uint8 else x.astype(dtype)
        for name, x in scales.items()
    }
    result = gemmsmith.gemm(a, b, out_dtype="f32", **stored)
    harness.assert_exact(result, harness.expected(a, b, None, scales)[0])


def test_mx_scales_as_bytes():
    a, b = ones(5, 96, dtype=OCP), ones(96, 7, dtype=OCP)
    rows, columns = powers(5, 3), powers(3, 7)
    scale_a, scale_b = (x.astype(E8M0).view(np.uint8) for x in (rows, columns))
    result = gemmsmith.gemm(a, b, scale_a=scale_a, scale_b=scale_b, out_dtype="f32")
    np.testing.assert_array_equal(result, 32 * rows @ columns)
    with pytest.raises(TypeError, match="uint8 stands for E8M0 only with fp8"):
        gemmsmith.gemm(a.astype(np.float16), b.astype(np.float16), scale_a=scale_a[:, :1])


def test_other_scales_of_other_types():
    a = ones(4, 4, dtype=np.float16)
    rows, one = powers(4, 1, dtype=ml_dtypes.bfloat16), np.array(3, np.float16)
    result = gemmsmith.gemm(a, a, scale_a=rows, scale_b=np.array(2.0), scale_out=one)
    np.testing.assert_array_equal(result, 24 * rows.astype(float).repeat(4, 1))


@pytest.mark.parametrize(
    "small", [(0, 130, 256), (130, 0, 256), (130, 130, 0), (1, 1, 64)], ids=str
)
@pytest.mark.parametrize("first", [False, True])
def test_a_list_of_block_scales_with_an_empty_or_small_problem(small, first):
    sizes = [(130, 130, 256), small][:: -1 if first else 1]
    problems = [harness.operands(harness.device("gfx942"), *x, "fp8", output="f32") for x in sizes]
    blocks = [[-(-size // 128) for size in each] for each in sizes]
    scales = [{"scale_a": powers(m, k), "scale_b": 4 * powers(k, n)} for m, n, k in blocks]
    harness.check_list(harness.device("gfx942"), problems, scales)


def test_a_list_of_numbers_as_scales():
    a = ones(2, 64)
    results = gemmsmith.grouped_gemm([a, a], [a.T, a.T], scale_b=[1, 10.0])
    assert [each[0, 0] for each in results] == [64, 640]


F32 = np.float32


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({"scale_a": 0.05, "scale_b": 0.1}, 0.32),
        ({"scale_a": np.array(0.05, F32), "scale_b": np.array([[0.1]], F32)}, 0.32),
        ({"scale_a": 2}, 128),
        ({"scale_out": 0.005}, 0.32),
        ({"alpha": 0.005}, 0.32),
        ({"bias": np.array([0.25], F32)}, 64.25),
        ({"bias": 0.25}, 64.25),
        ({"c": np.array([[0.25]], np.float16)}, 64.25),
        ({"c": np.array([[1]], np.int32), "beta": 0.25}, 64.25),
        ({"bias": np.array([-63], np.int32), "activation": "silu"}, 0.7310586),
        ({"bias": np.array([-63], np.int32), "activation": "gelu"}, 0.8413447),
        ({"epilogue": Epilogue("part", "acc / 200")}, 0.32),
    ],
)
def test_int8_gives_f32_where_the_result_may_have_a_fraction(options, value):
    a = ones(1, 64, dtype=np.int8)
    listed = {name: [x] if isinstance(x, np.ndarray) else x for name, x in options.items()}
    for result in (
        gemmsmith.gemm(a, a.T, **options),
        *gemmsmith.grouped_gemm([a], [a.T], **listed),
    ):
        assert result.dtype == F32
        np.testing.assert_allclose(result, [[value]], rtol=1e-6)


def test_int8_gives_int32_where_that_is_exact_or_asked_for():
    a, one = ones(1, 64, dtype=np.int8), ones(1, 1, dtype=np.int32)
    whole = gemmsmith.gemm(a, a.T, one, alpha=2.0, beta=-3, bias=one[0], activation="relu")
    rounded = gemmsmith.gemm(a, a.T, scale_a=0.07, out_dtype="i32")
    assert [(x.dtype, x.item()) for x in (whole, rounded)] == [(np.int32, 126), (np.int32, 4)]


def test_c_is_added_unless_beta_says_otherwise():
    a, c, ends = ones(2, 2, dtype=F32), powers(2, 2), np.array([2], np.int32)
    np.testing.assert_array_equal(gemmsmith.gemm(a, a, c), 2 + c)
    np.testing.assert_array_equal(gemmsmith.grouped_gemm(a, a[None], ends, c=c), 2 + c)
    np.testing.assert_array_equal(gemmsmith.grouped_gemm([a], [a], c=[c]), [2 + c])
    np.testing.assert_array_equal(gemmsmith.gemm(a, a, c * np.nan, beta=0), 2 * a)


def test_int64_offsets():
    a, b, ends = ones(3, 4, dtype=F32), powers(2, 4, 1), np.array([1, 2**32 + 1])
    np.testing.assert_array_equal(gemmsmith.grouped_gemm(a, b, ends), b.sum(1)[[0, 1, 1]])
    fp4 = ones(1, 8, dtype=ml_dtypes.float4_e2m1fn)
    assert gemmsmith.grouped_gemm(fp4, fp4.T, np.array([2, 8])).ravel().tolist() == [2, 6]


def test_terms_of_no_groups_are_not_read():
    a, b, bias = ones(3, 4, dtype=F32), powers(0, 4, 5), powers(1, 5)[:0]
    scale = powers(1, 1, 1)[:0]
    result = gemmsmith.grouped_gemm(
        a, b, np.zeros(0, np.int32), c=a[0, :1], bias=bias, scale_out=scale
    )
    np.testing.assert_array_equal(result, np.ones((3, 5)))


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
@pytest.mark.parametrize("name", ["fp8", "BF8"])
def test_fp8_outputs_by_their_short_names(arch, name):
    a = ones(2, 2, dtype=np.float16)
    result = gemmsmith.gemm(a, a, out_dtype=name, device=arch)
    assert result.dtype == harness.dtype_on(harness.device(arch), name.lower())
    assert (result == 2).all()


def test_a_device_by_its_number():
    a = ones(2, 2, dtype=np.float16)
    if harness.gpu():
        assert (gemmsmith.gemm(a, a, device=0) == 2).all()
    else:
        with pytest.raises(gemmsmith._native.NoDeviceError):
            gemmsmith.gemm(a, a, device=0)
    with pytest.raises(TypeError, match="device must be a GPU's number"):
        gemmsmith.gemm(a, a, device=0.5)
    with pytest.raises(TypeError, match="out_dtype is fp7, but must be one of f16"):
        gemmsmith.gemm(a, a, out_dtype="fp7")


def test_an_input_goes_by_its_own_name():
    a, epilogue = ones(2, 2, dtype=F32), Epilogue("Scaled", "Gain * acc", {"Gain": "scalar"})
    for name in ("Gain", "gain"):
        assert (gemmsmith.gemm(a, a, epilogue=epilogue, inputs={name: 3}) == 6).all()
    with pytest.raises(ValueError, match="but the epilogue takes"):
        gemmsmith.gemm(a, a, epilogue=epilogue, inputs={"Gain": 3, "gain": 4})
    with pytest.raises(ValueError, match="differ only in letter case"):
        Epilogue("scaled", "Gain * gain", {"Gain": "scalar", "gain": "row"})
