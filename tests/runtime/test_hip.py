"""The HIP back end with real code objects, against programs/fake_hip.c."""

import json
import re
import sys

import pytest

import builds
import harness

pytestmark = [harness.needs("gfx942"), pytest.mark.slow]
MACHINES = {"gfx942": 0x4C, "gfx1250": 0x49}  # EF_AMDGPU_MACH, from LLVM's AMDGPU guide
LAUNCHER = """
import ctypes, sys, ml_dtypes, numpy, gemmsmith
from gemmsmith.calls.prepared import Options, Prepared

ctypes.CDLL("libamdhip64.so.7")  # rather than PyTorch's
a = numpy.ones((512, 64), ml_dtypes.bfloat16)
for ordinal in map(int, sys.argv[2:]):
    device = gemmsmith.Device(ordinal, sys.argv[1])
    prepared = Prepared(a, a.T, None, None, Options(device=device, out_dtype="f32"))
    device.native.run(prepared.call, 0, 0, 1000 + ordinal)
    ctypes.CDLL("libamdhip64.so.7").hipGetDevice(ctypes.byref(current := ctypes.c_int()))
    assert current.value == 0, "the caller's device was not restored"
"""
ON_DEMAND = """
import ctypes, numpy, gemmsmith

ctypes.CDLL("libamdhip64.so.7")  # rather than PyTorch's
a = numpy.ones((2048, 64), "float16")
gemmsmith.gemm(a, a[::-1, ::-1].T, device=gemmsmith.Device(0), {})
"""


@pytest.fixture(scope="module")
def hip(tmp_path_factory):
    return {
        "LD_LIBRARY_PATH": builds.fake_hip(tmp_path_factory.mktemp("hip")),
        "CUDA_VISIBLE_DEVICES": "",
    }


@pytest.fixture(scope="module")
def example(installed, tmp_path_factory):
    source = harness.ROOT / "examples" / "gemm.c"
    return builds.c_program(source, installed, tmp_path_factory.mktemp("example"))


def launches(output):
    return [json.loads(line) for line in output.splitlines()]


@pytest.mark.parametrize("order", [(0, 1, 0), (1, 0, 1)])
def test_each_device_gets_its_own_code_and_the_callers_stream(installed, hip, order):
    names = "gfx942:sramecc+:xnack- gfx1250:xnack-"
    command = (sys.executable, "-c", LAUNCHER, installed / "lib", *order)
    seen = launches(builds.run(*command, FAKE_HIP_DEVICES=names, **hip))
    assert [launch["device"] for launch in seen] == list(order)
    for launch in seen:
        ordinal = launch["device"]
        architecture, instruction, wave = [("gfx942", "mfma", 64), ("gfx1250", "wmma", 32)][ordinal]
        assert launch["machine"] == MACHINES[architecture]
        assert launch["kernel"].startswith(builds.SMALL_KERNEL + instruction)
        assert launch["stream"] == 1000 + ordinal
        assert launch["threads"] == 2 * wave
        assert launch["blocks"] == 2 * (3 + ordinal)  # what the fake device holds at once


def test_threads_share_devices(installed, hip, tmp_path):
    program = builds.c_program(builds.PROGRAMS / "threads.c", installed, tmp_path)
    seen = launches(builds.run(program, FAKE_HIP_DEVICES="gfx1250 gfx942", **hip))
    assert len(seen) == 8 * 25
    assert {(each["stream"] % 2, each["machine"]) for each in seen} == {
        (0, MACHINES["gfx1250"]),
        (1, MACHINES["gfx942"]),
    }


@pytest.mark.parametrize("name", ["gfx950:sramecc+:xnack+", "gfx90a:sramecc+:xnack-", "gfx1201"])
def test_an_architecture_that_was_not_built(installed, example, hip, name):
    error = builds.attempt(example, FAKE_HIP_DEVICES=name, **hip).stderr
    base = name.split(":")[0]
    assert f"{base} was not built" in error
    assert f"Run: gemmsmith build --arch {base} --out '{installed}/lib'" in error


def test_no_device(example, hip):
    error = builds.attempt(example, FAKE_HIP_DEVICES="", **hip).stderr
    assert "HIP has no device 0 (it sees 0); check rocminfo" in error
    assert "use the simulator" in error


def skip_if_there_is_a_runtime():
    known = builds.run("/sbin/ldconfig", "-p")
    if harness.gpu() or re.search(r"libamdhip64|libcuda\.so\.1", known):
        pytest.skip("this machine has a GPU runtime")


def test_no_runtime(example):
    skip_if_there_is_a_runtime()
    assert "Install ROCm (apt install rocm-hip-runtime)" in builds.attempt(example).stderr


def test_a_failed_launch_is_reported(example, hip):
    error = builds.attempt(example, FAKE_HIP_DEVICES="gfx942", FAKE_HIP_FAULT=1, **hip).stderr
    assert "hipModuleLaunchKernel failed: fake fault" in error


def multiply(hip, target, options="", **settings):
    """One call of GPU 0, with kernels that are built on demand."""
    variables = {f"FAKE_HIP_{name.upper()}": value for name, value in settings.items()}
    code = ON_DEMAND.format(options)
    return builds.attempt(sys.executable, "-c", code, FAKE_HIP_DEVICES=target, **hip, **variables)


def last_launch(result):
    assert result.returncode == 0, result.stderr
    return launches(result.stdout)[-1]


# What a WGP holds: 128 KiB of LDS, and on each of four SIMDs 1536 registers in blocks of 24, or 16
# waves. The fake's own occupancy call always says 2.
@pytest.mark.parametrize(
    ("lds", "registers", "by_lds", "waves"),
    [(40000, 24, 3, 64), (65536, 24, 2, 64), (0, 241, 128, 20), (1024, 240, 128, 24)],
)
def test_the_grid_fills_whole_wgps(hip, lds, registers, by_lds, waves):
    launch = last_launch(multiply(hip, "gfx1100", lds=lds, registers=registers, units=2))
    assert launch["blocks"] == 2 * min(by_lds, waves // (launch["threads"] // 32))


@pytest.fixture(scope="module")
def word_of_xcds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("word")
    (folder / "word.cpp").write_text(
        '#include <cstddef>\n#include <cstdio>\n#include "gemmsmith/arguments.hpp"\n'
        'int main() { std::printf("%zu", offsetof(gemmsmith::Arguments, xcds) / 4); }'
    )
    builds.run("c++", "-std=c++23", f"-I{harness.ROOT}/kernels", "word.cpp", cwd=folder)
    return builds.run(folder / "a.out")


@pytest.mark.parametrize("major", [5, 6, 7])
def test_blocks_are_numbered_for_the_xcds_that_there_are(hip, word_of_xcds, tmp_path, major):
    """MI300A, MI308X, and an eighth of an MI300X."""
    hip = hip | {"LD_LIBRARY_PATH": builds.fake_hip(tmp_path, f"-DMAJOR={major}")}
    for units, xcds in ((228, 6), (80, 4), (38, 1)):
        result = multiply(hip, "gfx942:xnack-", units=units, xcds=xcds, word=word_of_xcds)
        assert last_launch(result)["word"] == xcds


# The words of hipPointerAttribute_t: its type, hostPointer, isManaged and allocationFlags.
@pytest.mark.parametrize("word", [0, 4, 6, 7])
def test_atomics_on_an_mi200_need_coarse_grained_memory(hip, word):
    result = multiply(hip, "gfx90a", "atomic=True, split_k=2", memory=word)
    assert ("gfx90a cannot add atomically" in result.stderr) == bool(word)
    assert ("_atomic" in result.stdout) == (not word)


def test_gfx1250_strict_is_not_given_gfx1250s_code(example, hip):
    result = builds.attempt(example, FAKE_HIP_DEVICES="gfx1250-strict:xnack-", **hip)
    assert "gfx1250-strict was not built" in result.stderr
    assert "HSA_DISABLE_GFX12_STRICT=1" in multiply(hip, "gfx1250-strict").stderr


def test_a_hip_that_cannot_be_loaded_is_named(example, tmp_path):
    skip_if_there_is_a_runtime()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libamdhip64.so").write_text("broken")
    error = builds.attempt(example, ROCM_PATH=tmp_path).stderr
    assert f"{tmp_path}/lib/libamdhip64.so cannot be loaded (" in error
