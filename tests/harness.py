"""Devices, guarded arrays and exact checks, shared by all tests."""

import functools
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import gemmsmith
from gemmsmith import _native, reference
from gemmsmith.generator import hardware, names

ROOT = Path(__file__).parents[1]
GUARD_BYTES = 256
# One of each pipeline family and wave size.
REPRESENTATIVES = ("gfx942", "gfx1100", "gfx1250", "sm_90")
MX = ("gfx950", "gfx1250")


@dataclass
class Run:
    architectures: tuple = ()
    full: bool = False
    library: Path | None = None


RUN = Run()


def configure(architectures, full, library):
    given = architectures.split(",") if architectures else ()
    RUN.architectures = tuple(hardware.architecture(name).name for name in given)
    RUN.full, RUN.library = full, library


@functools.cache
def gpu():
    try:
        return _native.gpu_architecture(0)
    except _native.NoDeviceError:
        return None


def case_architectures():
    local = [gpu()] if gpu() in hardware.architecture_names() else []
    return RUN.architectures or tuple(dict.fromkeys([*local, *REPRESENTATIVES]))


def needs(*architectures):
    """For tests of fixed architectures, which `--arch` may leave out."""
    left_out = RUN.architectures and not set(architectures) <= set(RUN.architectures)
    return pytest.mark.skipif(bool(left_out), reason=f"needs {', '.join(architectures)}")


@functools.cache
def device(architecture, library=None):
    """The GPU if it has this architecture, else the simulator."""
    return gemmsmith.Device(0 if gpu() == architecture else architecture, library or RUN.library)


def cli(*arguments, **options):
    command = [sys.executable, "-m", "gemmsmith", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def dtype_on(device, name):
    return reference.numpy_dtype(name, hardware.architecture(device.architecture).fp8)


def supported_dtypes(device):
    architecture = hardware.architecture(device.architecture)
    return [
        name for name, each in names.DTYPES.items() if hardware.instructions_for(architecture, each)
    ]


def guarded(shape, dtype, order="r", pad=0, offset=0):
    """A matrix or batch with NaN (or a large integer) around it, between its lines and in it."""
    *batch, lines, length = shape if order == "r" else (*shape[:-2], shape[-1], shape[-2])
    size = np.dtype(dtype).itemsize
    count = int(np.prod(batch)) * lines * (length + pad)
    raw = np.empty((count + offset) * size + 3 * GUARD_BYTES, np.uint8)
    start = -raw.ctypes.data % GUARD_BYTES + GUARD_BYTES + offset * size
    raw.view(dtype)[...] = np.iinfo(dtype).max if np.dtype(dtype).kind == "i" else np.nan
    array = raw[start : start + count * size].view(dtype).reshape(*batch, lines, length + pad)
    return array[..., :length] if order == "r" else array[..., :length].mT


def integers(random, shape, dtype, **placement):
    """Small enough for every type, and for every sum, to be exact."""
    array = guarded(shape, dtype, **placement)
    array[...] = random.integers(-3, 4, shape)
    return array


def assert_written_only(out, before):
    """Nothing changed in the buffer around `out`."""
    if out.size:
        result = out.copy()
        out[...] = before[1]
        np.testing.assert_array_equal(_buffer(out), before[0], "a write outside the output")
        out[...] = result


def snapshot(out):
    return _buffer(out).copy(), out.copy()


def _buffer(array):
    return array.base.view(np.uint8)


def assert_exact(result, exact):
    expected = reference.rounded(np.asarray(exact, np.float64), result.dtype)
    assert result.shape == expected.shape
    assert not np.isnan(expected.astype(np.float64)).any()
    np.testing.assert_array_equal(result.astype(np.float64), expected.astype(np.float64))


def operands(
    device,
    m,
    n,
    k,
    dtype="f16",
    layout="rcr",
    output=None,
    *,
    batch=None,
    rows=None,
    depths=None,
    pad=0,
    offset=0,
    seed=0,
):
    """a, b, out and offsets. `rows` or `depths` are the offsets of a problem ragged in M or K."""
    random = np.random.default_rng(seed)
    types = names.DTYPES[dtype]
    if depths is not None and dtype == "fp4":  # a group holds whole pairs
        depths = [end + end % 2 for end in depths]
    ends = rows if depths is None else depths
    leading = [() if batch is None else (batch,)] * 3
    if ends is not None:
        leading[1 if depths is None else 2] = (len(ends),)
    place = {"pad": pad, "offset": offset}
    a = integers(random, (*leading[0], m, k), dtype_on(device, types.a), order=layout[0], **place)
    b = integers(random, (*leading[1], k, n), dtype_on(device, types.b), order=layout[1], **place)
    out = guarded(
        (*leading[2], m, n), dtype_on(device, output or types.default_output), layout[2], **place
    )
    return a, b, out, None if ends is None else np.array(ends, np.int32)


def run(device, a, b, offsets=None, **options):
    if offsets is None:
        return gemmsmith.gemm(a, b, device=device, **options)
    return gemmsmith.grouped_gemm(a, b, offsets, device=device, **options)


def expected(a, b, offsets, options):
    how = ("kernel", "split_k", "atomic", "max_compute_units", "out_dtype")
    return reference.expected(a, b, offsets, **{k: v for k, v in options.items() if k not in how})


def assert_right(out, exact, error, epilogue):
    """Exactly, unless a custom epilogue rounds on the way: then within the derived bound."""
    if epilogue and _rounds(epilogue.tree):
        assert not reference.wrong_elements(out, exact, error).any()
    else:
        assert_exact(out, exact)


def _rounds(node):
    exact = ("argument", "number", "negative", "+", "-", "*", "abs", "relu", "min", "max", "clamp")
    return node.operation not in exact or node.value * 4 % 1 or any(map(_rounds, node.operands))


def check(device, a, b, out, offsets=None, **options):
    """Runs one call, and compares every element with the float64 result."""
    exact, error = expected(a, b, offsets, options)
    before = snapshot(out)
    assert run(device, a, b, offsets, out=out, **options) is out
    assert_right(out, exact, error, options.get("epilogue"))
    assert_written_only(out, before)


def check_list(device, problems, terms=None, **options):
    """`terms` has each problem's own keywords, such as its bias."""
    a, b, outs = ([problem[i] for problem in problems] for i in range(3))
    terms = terms or [{}] * len(problems)
    before = [snapshot(out) for out in outs]
    gemmsmith.grouped_gemm(a, b, out=outs, device=device, **_listed(terms), **options)
    for left, right, out, own, earlier in zip(a, b, outs, terms, before, strict=True):
        assert_right(out, *expected(left, right, None, options | own), options.get("epilogue"))
        assert_written_only(out, earlier)


def _listed(dictionaries):
    lists = {key: [each[key] for each in dictionaries] for key in (dictionaries or [{}])[0]}
    return {key: _listed(each) if key == "inputs" else each for key, each in lists.items()}


def epilogue_inputs(random, epilogue, shape, dtype=np.float32):
    m, n = shape[-2:]
    shapes = {"scalar": (1, 1), "row": (m, 1), "column": (1, n), "matrix": shape}
    return {name: integers(random, shapes[kind], dtype) for name, kind in epilogue.inputs.items()}


def block_scales(random, a, b, kind="blocks", orders="rc", **placement):
    """Powers of two, which keep sums exact."""
    (m, k), n = a.shape[-2:], b.shape[-1]
    blocks = -(-k // names.SCALE_BLOCKS[kind])
    columns, dtype = (n, ml_dtypes.float8_e8m0fnu) if kind == "mx" else (-(-n // 128), np.float32)
    shapes = (*a.shape[:-2], m, blocks), (*b.shape[:-2], blocks, columns)
    scales = [
        guarded(x, dtype, order, **placement) for x, order in zip(shapes, orders, strict=True)
    ]
    for scale in scales:
        scale[...] = 2.0 ** random.integers(-1, 2, scale.shape)
    return {"scale_a": scales[0], "scale_b": scales[1]}
