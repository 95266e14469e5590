"""Where a call's kernels come from, and how often a program pauses to build them."""

import random
import sys

import ml_dtypes
import numpy as np
import pytest

import builds
import gemmsmith
import harness
from gemmsmith import _native
from gemmsmith.cli.operands import Operands, Shape
from gemmsmith.libraries import cache, family


@pytest.mark.parametrize("layout", ["rcr", "rrr", "crr", "rrc"])
@pytest.mark.parametrize("first", [(8, 512, 512), (4096, 4096, 4096), (77, 1001, 1001)], ids=str)
def test_a_first_call_names_every_kernel_that_other_sizes_select(device, layout, first):
    def choices(*sizes):
        operands = Operands.described(Shape(*sizes, "bf16", layout=layout), device.architecture)
        return operands.prepare(device).choices()

    built, draw = (
        family.kernels(device.architecture, cache.UNFUSED, layout, choices(*first)),
        random.Random(0),
    )
    assert not [name for name in built if "_f16_" in name or "grouped" in name]
    for _ in range(150):
        sizes = [draw.choice([64, 768, 1000, 1001, 2048, 8192, 50257]) for _ in range(2)]
        sizes.insert(2 * (layout == "crr"), round(2 ** draw.uniform(1, 13)))  # the tokens
        assert set(choices(*sizes)[0].launched) <= built, sizes


def test_a_gpu_builds_them_together(monkeypatch):
    """The simulator stands in for a GPU on which nothing is built yet."""

    class Unbuilt:
        def __getattr__(self, name):
            return getattr(native, name)

        def run(self, *arguments):
            raise _native.NotBuiltError

    device, builds = gemmsmith.Device("sm_90"), []
    call = Operands.described(Shape(1, 512, 512, "bf16"), "sm_90").prepare(device)
    native, device.native, device.simulated = device.native, Unbuilt(), False
    monkeypatch.setattr(device, "build", lambda names: builds.append(set(names)))
    with pytest.raises(_native.NotBuiltError):
        call.launch()
    assert builds[0] == family.kernels("sm_90", cache.UNFUSED, "rcr", call.choices())
    assert builds[0] > set().union(*builds[1:])


@harness.needs("gfx942")
def test_the_library_path_comes_before_the_cache(installed, monkeypatch):
    a = np.ones((3, 5), ml_dtypes.bfloat16)
    monkeypatch.setenv("GEMMSMITH_LIBRARY_PATH", f"relative:/absent:{installed}/lib")
    with monkeypatch.context() as patches:
        patches.delattr(cache, "library")
        device = gemmsmith.Device("gfx942")
        assert (gemmsmith.gemm(a, a.T, device=device) == 5).all()
    a = a.astype(np.float16)  # which that library lacks
    assert (gemmsmith.gemm(a, a.T, device=device) == 5).all()


@harness.needs("gfx942")
def test_ml_dtypes_is_imported_only_for_an_array_of_its_types():
    program = """
import sys, numpy, gemmsmith
a = numpy.ones((8, 8), numpy.float16)
print(gemmsmith.gemm(a, a)[0, 0], "ml_dtypes" in sys.modules)
print(gemmsmith.gemm(a, a, out_dtype="bf16").dtype)
"""
    assert builds.run(sys.executable, "-c", program).split() == ["8.0", "False", "bfloat16"]
