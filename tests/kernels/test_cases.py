"""Kinds of input that have broken other GEMM libraries."""

import ctypes
import itertools
import mmap

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import gemmsmith
import harness
from gemmsmith import reference
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith_codegen.config import hardware
from harness import assert_exact, check, operands

BF16 = ml_dtypes.bfloat16
LAYOUTS = ["".join(letters) for letters in itertools.product("rc", repeat=3)]
SPLITS = [None, 1, 3]


def on_every_kernel(device, a, b, out, offsets=None, **options):
    """The names of all kernels that can serve a call, built."""
    choices = Prepared(a, b, None, offsets, Options(out=out, device=device, **options)).choices()
    device.build(name for choice in choices for name in choice.launched)
    return [choice.kernel for choice in choices]


@pytest.mark.parametrize("split_k", SPLITS)
@pytest.mark.parametrize("layout", ["crr", "rcr"])
def test_empty_k_group(device, layout, split_k):
    a, b, out, offsets = operands(device, 16, 16, 32, "bf16", layout, depths=[0, 8, 16, 16, 32])
    check(device, a, b, out, offsets, split_k=split_k)
    assert not out[[0, 3]].any()
    out[...] = 5
    check(device, a, b, out, offsets, c=out, beta=1, split_k=split_k)
    assert (out[[0, 3]] == 5).all()


@pytest.mark.parametrize(
    "problem",
    [
        {"m": 0, "n": 8},
        {"m": 8, "n": 0},
        {"m": 8, "n": 8, "batch": 0},
        {"m": 0, "n": 8, "rows": []},
        {"m": 8, "n": 8, "rows": []},
        {"m": 8, "n": 8, "depths": []},
        {"m": 0, "n": 8, "rows": [0, 0]},
        {"m": 8, "n": 8, "rows": [0, 0]},
        {"m": 8, "n": 8, "depths": [0, 0]},
    ],
    ids=str,
)
def test_nothing_to_do(device, problem):
    check(device, *operands(device, k=8, **problem))


def test_empty_lists(device):
    assert gemmsmith.grouped_gemm([], [], device=device) == []
    harness.check_list(device, [operands(device, 0, 8, 8), operands(device, 8, 0, 8)])


@pytest.mark.parametrize("split_k", SPLITS)
def test_k_of_zero(device, split_k):
    a, b, out, _ = operands(device, 8, 8, 0, "f32")
    check(device, a, b, out, c=np.full((8, 8), 3, np.float32), beta=2, split_k=split_k)
    assert (out == 6).all()


@pytest.mark.parametrize("split_k", SPLITS)
@pytest.mark.parametrize(
    "grouping", [{}, {"batch": 2}, {"rows": [9, 40]}, {"depths": [9, 64]}], ids=str
)
def test_unread_operands(device, grouping, split_k):
    a, b, out, offsets = operands(device, 40, 24, 64, **grouping)
    c = np.full_like(out, np.nan)
    check(device, a, b, out, offsets, c=c, beta=0, split_k=split_k)
    a[...], c[...] = np.nan, 2
    check(device, a, b, out, offsets, c=c, alpha=0, beta=1, split_k=split_k)


@pytest.mark.parametrize("split_k", SPLITS)
def test_rows_past_the_last_offset(device, split_k):
    a, b, out, offsets = operands(device, 128, 64, 64, rows=[40, 90])
    a[90:] = np.nan
    check(device, a, b, out, offsets, split_k=split_k)
    assert not out[90:].any()
    check(device, a, b, out, offsets, c=np.ones_like(out), beta=4, split_k=split_k)
    assert (out[90:] == 4).all()


@pytest.mark.parametrize("split_k", SPLITS)
@pytest.mark.parametrize(
    ("offsets", "bias", "last"),
    [
        ([1, 2], np.array([[3, 3], [5, 5]], np.float16), 5),
        ([1, 2], np.broadcast_to(np.float16(5), (2, 2)), 5),
        ([1, 2], np.full(2, 5, np.float16), 5),
        ([2], np.full((1, 2), 5, np.float16), 5),
        ([], np.full(2, 5, np.float16), 5),
    ],
)
def test_rows_past_the_last_offset_take_the_last_bias(device, offsets, bias, last, split_k):
    a, b, out, offsets = operands(device, 3, 2, 2, rows=offsets)
    check(device, a, b, out, offsets, bias=bias, split_k=split_k)
    assert out[-1].tolist() == [last, last]


@pytest.mark.parametrize("split_k", SPLITS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("size", [3, 64])
def test_an_empty_product_is_zero_under_any_scale(device, size, bad, split_k):
    def result(problem, **options):
        a, b, out, offsets = problem
        return harness.run(device, a, b, offsets, out=out, split_k=split_k, **options)

    def scales(*shape):
        return np.full(shape, bad, np.float32)

    by_rows = operands(device, size + 2, size, 16, "bf16", rows=[1, 2])
    by_depth = operands(device, size, size, 16, "bf16", "crr", depths=[16, 16])
    no_depth = operands(device, size, size, 0, "bf16")
    for problem, empty in ((by_rows, slice(2, None)), (by_depth, 1), (no_depth, ...)):
        m, groups = problem.out.shape[-2], () if problem is no_depth else (2,)
        for options in (
            {"alpha": bad},
            {"scale_a": scales(1, 1)},
            {"scale_a": scales(m, 1)},
            {"scale_b": scales(*groups, 1, size)},
            {"scale_out": scales(*groups, 1, 1)},
        ):
            assert not result(problem, **options)[empty].any()
        assert (result(problem, alpha=bad, bias=np.ones(size, np.float32))[empty] == 1).all()


def test_far_more_groups_than_rows(device):
    ends = np.sort(np.random.default_rng(0).integers(0, 2001, 100_000))
    check(device, *operands(device, 2000, 8, 8, rows=ends))


@harness.needs("gfx90a", "gfx942")
@pytest.mark.parametrize(("architecture", "kept"), [("gfx90a", 0), ("gfx942", 1)])
def test_subnormal_inputs(architecture, kept):
    device = harness.device(architecture)
    a, b, out, _ = operands(device, 1, 1, 8, output="f32")
    a[...], b[...] = 2.0**-20, 1
    check(device, a, b, out)
    assert out[0, 0] == kept * 2.0**-17


@pytest.mark.parametrize("ends", [[70, 20, 90], [-5, -(2**31), 30], [50, 2**31 - 1, 4000]], ids=str)
@pytest.mark.parametrize(("axis", "layout"), [("rows", "rcr"), ("depths", "crr")])
def test_bad_device_offsets(device, axis, layout, ends):
    problem = operands(device, 96, 32, 96, "bf16", layout, **{axis: ends})
    for kernel in on_every_kernel(device, *problem):
        check(device, *problem, kernel=kernel)


@pytest.mark.parametrize(
    ("layout", "size"),
    [
        ("ccr", (128, 128, 133)),
        ("ccr", (128, 1024, 3)),
        ("ccr", (1024, 128, 1)),
        ("rcr", (512, 1025, 513)),
    ],
    ids=str,
)
def test_odd_sizes(device, layout, size):
    check(device, *operands(device, *size, "f16", layout))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "grouping", [{"batch": 3}, {"rows": [5, 30, 37]}, {"depths": [5, 30, 43]}], ids=str
)
def test_padding_holds_nan(device, layout, grouping):
    for pad in (3, 5):  # one of them aligns each leading dimension
        check(device, *operands(device, 37, 35, 43, "bf16", layout, pad=pad, **grouping))


def test_nan_in_one_group_stays_there(device):
    a, b, out, offsets = operands(device, 32, 32, 96, "bf16", "crr", depths=[13, 50, 96])
    exact = reference.expected(a, b, offsets)[0]
    a[:, 13:50] = b[13:50] = np.nan
    for kernel in on_every_kernel(device, a, b, out, offsets):
        harness.run(device, a, b, offsets, out=out, kernel=kernel)
        assert_exact(out[::2], exact[::2])


@pytest.mark.parametrize("layout", ["rcr", "crc"])
def test_unaligned_pointers(device, layout):
    for dtype in harness.supported_dtypes(device):
        check(device, *operands(device, 64, 64, 128, dtype, layout, offset=1))


def test_impossible_stride(device):
    a, b, out, _ = operands(device, 64, 64, 384)
    before = harness.snapshot(out)
    with pytest.raises(ValueError, match="leading dimension of b is 64, less than the 384"):
        gemmsmith.gemm(a, as_strided(b, b.shape, (2, 128)), out=out, device=device)
    np.testing.assert_array_equal(harness.snapshot(out)[0], before[0])


@pytest.mark.parametrize("split_k", SPLITS)
def test_unusual_legal_strides(device, split_k):
    a, b, _, _ = operands(device, 40, 48, 64, batch=3)
    interleaved = harness.guarded((40, 3, 48), np.float16).transpose(1, 0, 2)
    check(device, np.broadcast_to(a[0], a.shape), b, interleaved, split_k=split_k)
    check(device, a, b[1], interleaved, split_k=split_k)
    check(device, a[::-1, ::-1], b[:, :, ::-1], interleaved[:, ::-1], split_k=split_k)
    check(device, a[:, :, ::2], b[:, ::2, ::2], interleaved[:, :, ::2], split_k=split_k)


def ending_at_an_unmapped_page(source, order):
    pages = -(-source.nbytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 1) * mmap.PAGESIZE), np.uint8)
    end = pages * mmap.PAGESIZE
    assert (
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    )
    flat = np.frombuffer(memory.base, source.dtype, source.size, end - source.nbytes)
    array = flat.reshape(source.shape, order="C" if order == "r" else "F")
    array[...] = source
    return array


@pytest.mark.parametrize("size", [64, 72])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_past_the_end(device, layout, size):
    """A GPU's copy also ends with its allocation, which compute-sanitizer guards."""
    a, b, out = map(ending_at_an_unmapped_page, operands(device, size, size, size)[:3], layout)
    for kernel in on_every_kernel(device, a, b, out):
        out[...] = np.nan
        assert_exact(
            gemmsmith.gemm(a, b, out=out, device=device, kernel=kernel), reference.expected(a, b)[0]
        )


def spread(array, axis, stride):
    """A copy with a huge stride on one axis. Only the pages that it touches take memory."""
    strides = list(array.strides)
    strides[axis] = stride * array.itemsize
    size = sum((extent - 1) * step for extent, step in zip(array.shape, strides, strict=True))
    no_reserve = 0x4000  # MAP_NORESERVE
    memory = mmap.mmap(-1, size + array.itemsize, mmap.MAP_PRIVATE | no_reserve)
    wide = np.ndarray(array.shape, array.dtype, np.frombuffer(memory, np.uint8), strides=strides)
    wide[...] = array
    return wide


@pytest.mark.parametrize(
    ("size", "layout", "batch", "operand", "axis", "stride"),
    [
        pytest.param((2048, 2048, 256), "rcr", None, 2, 0, 1049100, marks=pytest.mark.full),
        ((2050, 40, 64), "rcr", None, 2, 0, 1049104),
        ((2050, 40, 64), "rcr", None, 0, 0, 1049104),
        ((40, 2050, 64), "rcr", None, 1, 1, 1049100),
        ((40, 40, 2050), "crr", None, 1, 0, 1049104),
        ((3, 40, 64), "rcr", None, 0, 0, 2**30 + 8),
        ((40, 40, 64), "rcr", 3, 0, 0, 2**30 + 8),
        ((40, 40, 64), "rcr", 3, 2, 0, 2**30 + 8),
    ],
    ids=str,
)
def test_past_4_gib(device, size, layout, batch, operand, axis, stride):
    arrays = list(operands(device, *size, "bf16", layout, batch=batch)[:3])
    exact = reference.expected(*arrays[:2])[0]
    arrays[operand] = spread(arrays[operand], axis, stride)
    a, b, out = arrays
    for split_k in (1, 2):
        out[...] = np.nan
        assert_exact(gemmsmith.gemm(a, b, out=out, split_k=split_k, device=device), exact)


@harness.needs("sm_90")
@pytest.mark.parametrize("operand", range(3))
def test_strides_past_a_tensor_maps(operand):
    """As between two allocations. On the simulator, since a GPU would need a copy of the gap."""
    device = gemmsmith.Device("sm_90")
    arrays = list(operands(device, 64, 64, 64, "bf16", batch=2)[:3])
    exact = reference.expected(*arrays[:2])[0]
    arrays[operand] = spread(arrays[operand], 0, 2**39)
    a, b, out = arrays
    for kernel in on_every_kernel(device, a, b, out)[:3]:
        out[...] = np.nan
        assert_exact(gemmsmith.gemm(a, b, out=out, kernel=kernel, device=device), exact)


@pytest.mark.full
@pytest.mark.parametrize(
    ("dtype", "size", "batch"),
    [("f32", (16, 16, 8), 65539), ("f16", (4, 16777473, 4), None), ("f16", (16777473, 4, 4), None)],
    ids=str,
)
def test_grid_limits(device, dtype, size, batch):
    a, b, out, _ = operands(device, *size, dtype, batch=batch)
    gemmsmith.gemm(a, b, out=out, device=device)
    assert (out == a.astype(np.float32) @ b.astype(np.float32)).all()  # small integers: exact


@pytest.mark.parametrize("atomic", [False, True])
@pytest.mark.parametrize(
    "size", [(70, 136, 512), pytest.param((546, 9728, 2560), marks=pytest.mark.full)], ids=str
)
def test_dirty_output_and_workspace(device, size, atomic):
    check(device, *operands(device, *size, "bf16"), split_k=4, atomic=atomic)


def test_split_k_rounds_once_and_repeats(device):
    a, b, out, _ = operands(device, 32, 512, 7168, "bf16")
    check(device, a, b, out, split_k=16)
    random = np.random.default_rng(0)
    a[...], b[...] = random.normal(size=a.shape), random.normal(size=b.shape)
    first, *others = (
        gemmsmith.gemm(a, b, split_k=16, device=device).tobytes()
        for _ in range(2 if device.simulated else 20)
    )
    assert set(others) == {first}


def test_the_other_fp8_encoding_is_refused_by_name(device):
    own = hardware.architecture(device.architecture).fp8
    for encoding in {"ocp", "fnuz"} - {own}:
        for name in ("fp8", "bf8"):
            ones = np.ones((16, 16), reference.numpy_dtype(name, encoding))
            with pytest.raises(
                TypeError, match=f"fnuz.*{device.architecture}|{device.architecture}.*f(nuz|p8)"
            ):
                gemmsmith.gemm(ones, ones, device=device)


def test_every_fp8_value(device):
    if "fp8" not in harness.supported_dtypes(device):
        pytest.skip("no fp8")
    for name in ("fp8", "bf8"):
        values = np.arange(256, dtype=np.uint8).view(harness.dtype_on(device, name))
        finite = values[np.isfinite(values.astype(np.float32))][:, None]
        result = gemmsmith.gemm(
            finite, np.ones((1, 1), finite.dtype), out_dtype="f32", device=device
        )
        assert_exact(result, finite.astype(np.float64))


@pytest.mark.parametrize("split_k", SPLITS)
def test_rounds_to_nearest_even(device, split_k):
    a = np.array([[1, 2**-8, 2**-9], [1, 2**-8, 0], [1, 2**-7, 2**-8]], BF16)
    result = gemmsmith.gemm(a, np.ones((3, 1), BF16), split_k=split_k, device=device)
    assert result[:, 0].tolist() == [1.0078125, 1, 1.015625]


def test_int8_range(device):
    a, b = np.array([[-44, -20], [-126, 6]], np.int8), np.array([[24, -75], [127, -101]], np.int8)
    assert gemmsmith.gemm(a, b, device=device).tolist() == [[-3596, 5320], [-2262, 8844]]
    # Past 2^24, where a float would drop the last bit.
    a, b = np.full((1, 2049), -127, np.int8), np.full((2049, 1), 127, np.int8)
    for split_k in SPLITS:
        result = gemmsmith.gemm(
            a, b, np.ones((1, 1), np.int32), alpha=3, beta=1, split_k=split_k, device=device
        )
        assert result.tolist() == [[1 - 3 * 127 * 127 * 2049]]


@pytest.mark.parametrize(
    ("dtype", "size", "rows"),
    [
        ("i8", (256, 32, 4096), None),
        ("fp8", (256, 32, 4096), None),
        ("fp8", (40, 48, 2880), [17, 40]),
        pytest.param("bf16", (384, 4096, 192), range(3, 385, 3), marks=pytest.mark.full),
        ("bf16", (2000, 16, 16), range(1, 2001)),
        ("bf16", (32, 64, 64), [5, 12, 21, 32]),
    ],
    ids=str,
)
def test_valid_shapes_run(device, dtype, size, rows):
    if dtype not in harness.supported_dtypes(device):
        pytest.skip("no fp8")
    check(device, *operands(device, *size, dtype, rows=rows))


@pytest.mark.parametrize("split_k", SPLITS)
def test_long_list_of_mixed_layouts(device, split_k):
    problems = [
        operands(device, 1 + i % 7, 1 + i % 5, i % 40, layout=LAYOUTS[i % 8]) for i in range(150)
    ]
    harness.check_list(device, problems, split_k=split_k)


@pytest.mark.parametrize(
    "name", ["gfx950:sramecc+:xnack+", "gfx90a:sramecc+:xnack-", "gfx1250:xnack-", "GFX942"]
)
def test_architecture_names(name):
    base = name.lower().split(":")[0]
    assert hardware.architecture(name).name == base
