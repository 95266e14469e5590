"""The HIP back end with real code objects, against programs/fake_hip.c."""

import json
import re
import sys

import pytest

import builds
import harness

pytestmark = harness.needs("gfx942")
MACHINES = {"gfx942": 0x4C, "gfx1250": 0x49}  # EF_AMDGPU_MACH, from LLVM's AMDGPU guide
LAUNCHER = """
import ctypes, sys, ml_dtypes, numpy, gemmsmith
from gemmsmith.calls.prepared import Options, Prepared

a = numpy.ones((512, 64), ml_dtypes.bfloat16)
for ordinal in map(int, sys.argv[2:]):
    device = gemmsmith.Device(ordinal, sys.argv[1])
    prepared = Prepared(a, a.T, None, None, Options(device=device, out_dtype="f32"))
    device.native.run(prepared.call, 0, 0, 1000 + ordinal)
    ctypes.CDLL("libamdhip64.so.7").hipGetDevice(ctypes.byref(current := ctypes.c_int()))
    assert current.value == 0, "the caller's device was not restored"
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


def test_no_runtime(example):
    if harness.gpu() or re.search(
        r"libamdhip64|libcuda\.so\.1", builds.run("/sbin/ldconfig", "-p")
    ):
        pytest.skip("this machine has a GPU runtime")
    assert "Install ROCm (apt install rocm-hip-runtime)" in builds.attempt(example).stderr


def test_a_failed_launch_is_reported(example, hip):
    error = builds.attempt(example, FAKE_HIP_DEVICES="gfx942", FAKE_HIP_FAULT=1, **hip).stderr
    assert "hipModuleLaunchKernel failed: fake fault" in error
