"""MXFP8 and MXFP4, through the kernel that each call chooses."""

import itertools
import json

import ml_dtypes
import numpy as np
import pytest
from test_epilogues import forms

import gemmsmith
import harness
from gemmsmith_codegen.config import names
from gemmsmith_codegen.plan import planner

E8M0 = ml_dtypes.float8_e8m0fnu


@pytest.fixture(params=[pytest.param(name, marks=harness.needs(name)) for name in harness.MX])
def mx_device(request):
    return harness.device(request.param)


@forms
@pytest.mark.parametrize("dtype", ["fp8", "fp4"])
def test_ragged_last_blocks(mx_device, placement, how, dtype):
    a, b, out, offsets = harness.operands(mx_device, 140, 72, 301, dtype, output="f32", **placement)
    orders = placement.get("layout", "rc")[:2]
    scales = harness.block_scales(np.random.default_rng(1), a, b, "mx", orders, pad=1, offset=1)
    harness.check(mx_device, a, b, out, offsets, **scales, **how)


@pytest.mark.parametrize("given", [(), ("scale_a",), ("scale_b",)], ids=str)
def test_absent_scales_are_one(mx_device, given):
    a, b, out, _ = harness.operands(mx_device, 140, 72, 1056, "fp4", output="f32")
    scales = harness.block_scales(np.random.default_rng(2), a, b, "mx")
    harness.check(mx_device, a, b, out, **{name: scales[name] for name in given})


@pytest.mark.parametrize("dtype", ["fp8_bf8", "fp4"])
def test_every_value_and_scale(mx_device, dtype):
    """Each row of A has one value, and a scale that its column of B cancels. 255 is NaN."""
    a, b, _, _ = harness.operands(mx_device, 256, 256, 32, dtype)
    codes = np.arange(256, dtype=np.uint8)
    a[...], b[...] = 0, 1
    a[:, 5] = (codes % 16 if dtype == "fp4" else codes).view(a.dtype)
    scale_a, scale_b = codes.view(E8M0)[:, None], (254 - codes).view(E8M0)[None]
    result = gemmsmith.gemm(
        a, b, scale_a=scale_a, scale_b=scale_b, out_dtype="f32", device=mx_device
    )
    exact, _ = harness.expected(a, b, None, {"scale_a": scale_a, "scale_b": scale_b})
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(result, exact.astype(np.float32))
    assert np.isnan(result[255]).all()
    assert np.count_nonzero(np.diag(result)) > 200


@pytest.mark.parametrize(
    ("architecture", "dtype", "scale", "error", "message"),
    [
        ("gfx942", "fp8", ((16, 8), E8M0), TypeError, "gfx942 has no hardware support for MX"),
        ("gfx942", "fp4", None, TypeError, "gfx942 has no hardware support for MX"),
        ("gfx950", "i8", ((16, 8), E8M0), TypeError, "E8M0 scales need fp8, bf8 or fp4"),
        ("gfx950", "fp4", ((16, 2), np.float32), TypeError, "nor fp4 inputs"),
        ("gfx950", "fp4", ((16, 4), E8M0), ValueError, r"or \[16, 8\] in E8M0 for MX"),
    ],
)
@harness.needs("gfx942", "gfx950")
def test_bad_calls_name_their_cause(architecture, dtype, scale, error, message):
    device = harness.device(architecture)
    a, b, _, _ = harness.operands(device, 16, 16, 256, dtype)
    with pytest.raises(error, match=message):
        gemmsmith.gemm(a, b, scale_a=scale and np.ones(*scale), out_dtype="f32", device=device)


def test_groups_along_k_hold_whole_pairs(mx_device):
    a, b, _, _ = harness.operands(mx_device, 16, 16, 64, "fp4")
    with pytest.raises(ValueError, match="offsets along K must be even"):
        gemmsmith.grouped_gemm(a, b, np.array([7, 64], np.int32), device=mx_device)


def test_tensors_hold_pairs(mx_device):
    torch = pytest.importorskip("torch")
    if not mx_device.simulated:
        pytest.skip("the tensors are on the CPU")
    a, b, _, _ = harness.operands(mx_device, 40, 24, 96, "fp4")
    scales = harness.block_scales(np.random.default_rng(3), a, b, "mx")

    def pairs(values):
        codes = torch.from_numpy(values.view(np.uint8))
        return (codes[:, ::2] | codes[:, 1::2] << 4).view(torch.float4_e2m1fn_x2)

    tensors = {
        name: torch.from_numpy(x.view(np.uint8)).view(torch.float8_e8m0fnu)
        for name, x in scales.items()
    }
    result = gemmsmith.gemm(pairs(a), pairs(b.T).T, out_dtype="f32", device=mx_device, **tensors)
    harness.assert_exact(result.numpy(), harness.expected(a, b, None, scales)[0])


@pytest.mark.parametrize("scales", [None, *names.SCALES])
def test_a_library_ends_in_the_general_kernels_of_its_scales(tmp_path, scales):
    config = tmp_path / "scaled.yaml"
    entry = {"dtypes": "fp8", "tile": "64x64x256", "scales": scales}
    config.write_text(json.dumps({"kernels": [entry]}))
    own = planner.Request(("gfx950",), config)
    narrowed = planner.Request(
        ("gfx950",),
        scales=(scales,) if scales else (),
        selected=frozenset({("gfx950", "gemm_fp8_rcr_16x64x256_w1x4_mfma_16x16x128_single")}),
    )
    for request in (own, narrowed):
        kernels = (each.kernel for each in planner.libraries(request)[0].plans)
        general = {(each.scales, each.memory_op) for each in kernels if each.layout == "any"}
        assert general == set(itertools.product((None, scales), ("store", "partial")))
