"""doctor, verify and report, on the simulator and on a HIP that computes nothing."""

import getpass
import json
import os
import sys
import time

import pytest

import builds
import gemmsmith
import harness
from gemmsmith import cli
from gemmsmith.cli import devices, report, timing, worker
from gemmsmith.cli.operands import Operands, Shape

pytestmark = [harness.needs("gfx942"), pytest.mark.slow]


@pytest.fixture(scope="module")
def library(installed):
    """The folder that CMake built it in, which has the manifest."""
    return installed.parent / "install" / "build"


@pytest.fixture(scope="module")
def on_hip(tmp_path_factory):
    folder = builds.fake_hip(tmp_path_factory.mktemp("hip"))

    def run(gpus, *arguments):
        variables = {
            "LD_LIBRARY_PATH": folder,
            "FAKE_HIP_DEVICES": gpus,
            "CUDA_VISIBLE_DEVICES": "",
        }
        return builds.attempt(sys.executable, "-m", "gemmsmith", *arguments, **variables)

    return run


@pytest.mark.parametrize(
    ("gpus", "line"),
    [
        ("", "verify"),
        ("", "report"),
        ("", "profile --gpu -m 8 -n 8 -k 8"),
        ("gfx1030", "profile -m 8 -n 8 -k 8"),
        ("gfx942", "verify --arch gfx950"),
    ],
)
def test_the_simulator_never_stands_in_for_a_gpu(on_hip, gpus, line):
    result = on_hip(gpus, *line.split())
    assert (result.returncode, result.stdout) == (1, "")
    assert "GPU 0" in result.stderr
    assert "--simulator" in result.stderr


@pytest.mark.skipif(bool(harness.gpu()), reason="needs a machine where no runtime works")
def test_a_gpu_whose_runtime_is_missing_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr(devices, "vendors", lambda: {"amd"})
    assert cli.main(["profile", "--arch=gfx942", "-m8", "-n8", "-k8"]) == 1
    assert "GPU 0 cannot be used" in capsys.readouterr().err


def test_doctor_names_what_to_mend(on_hip, library, tmp_path):
    def findings(gpus, folder):
        result = on_hip(gpus, "doctor", "--json", "--library", folder)
        found = {each["what"]: each for each in json.loads(result.stdout)["findings"]}
        assert result.returncode == (not all(each["ok"] for each in found.values()))
        return found, {what for what, each in found.items() if not each["ok"]}

    found, faults = findings("gfx942:xnack-", library)
    assert faults == set()
    assert "libamdhip64.so.7" in found["GPU 0"]["detail"]
    assert "clang" in found["compiler for gfx942"]["detail"]
    whole = (library / "libgemmsmith_gfx942.so").read_bytes()
    (tmp_path / "libgemmsmith_gfx942.so").write_bytes(whole[:1000])
    found, faults = findings("gfx942 gfx1030", tmp_path)
    assert faults == {"GPU 1", "library"}
    assert "truncated" in found["library"]["detail"]


def test_verify_passes_a_right_kernel_and_fails_a_wrong_one(library, on_hip, capsys):
    line = ["verify", f"--library={library}", f"--kernel={builds.SMALL_KERNEL}", "--jobs=1"]
    assert cli.main([*line, "--simulator", "--arch=gfx942"]) == 0
    assert "On the gfx942 simulator, 1 of 1 kernels are verified" in capsys.readouterr().out
    result = on_hip("gfx942", *line)
    assert result.returncode == 1
    assert f"FAILED {builds.SMALL_KERNEL}" in result.stdout


def test_a_report_keeps_failures_and_nothing_private(library, on_hip, tmp_path):
    path = tmp_path / "report.json"
    line = ["report", "--library", library, "--kernel", builds.SMALL_KERNEL, "--out", path]
    assert on_hip("gfx942", *line, "--jobs=1").returncode == 1
    written = json.loads(path.read_text())
    assert (written["complete"], written["architecture"]) == (True, "gfx942")
    assert written["gpu"].endswith(", libamdhip64.so.7")
    assert [each["error"].split(":")[0] for each in written["kernels"]] == ["AssertionError"]
    assert "/" not in path.read_text()
    path.write_text("my notes")
    assert "is not a report" in on_hip("gfx942", *line).stderr
    assert path.read_text() == "my notes"


def test_a_report_times_what_its_library_serves(library, tmp_path):
    """On the fake HIP, with the sweep left out. Every result is wrong, and every time is kept."""
    script = """if __name__ == "__main__":
        import sys
        from gemmsmith import cli
        from gemmsmith.cli import verify
        verify.sweeps = lambda target, _: ((each["name"], None) for each in target.kernels)
        sys.exit(cli.main(sys.argv[1:]))"""
    (tmp_path / "shapes").write_text("m,n,k,dtype\n512,512,4096,bf16\n8,8,8,i8\n64,64,64,bf16")
    line = ["report", "--library", library, "--shapes", tmp_path / "shapes"]
    variables = {"LD_LIBRARY_PATH": builds.fake_hip(tmp_path), "FAKE_HIP_DEVICES": "gfx942"}
    result = builds.attempt(
        sys.executable, "-c", script, *line, cwd=tmp_path, CUDA_VISIBLE_DEVICES="", **variables
    )
    assert result.returncode == 1, result.stderr
    written = json.loads((tmp_path / "gemmsmith-gfx942.json").read_text())
    assert written["launch_us"] > 0
    assert [each["m"] for each in written["problems"]] == [512, 64]
    for problem in written["problems"]:
        assert problem["wrong_elements"] > 0
        assert len({way["kernel"] for way in problem["ways"] if way["us"] > 0}) > 1


def test_messages_lose_their_folders_and_names():
    error = f"{getpass.getuser()} cannot load /home/Ann Lee/my work/lib.so, or work/ann/a.hip"
    assert report.anonymous({"error": error}) == {"error": "... cannot load lib.so, or a.hip"}


def crash(device):
    os.abort()


def hang(device):
    time.sleep(1000)


def describe(device):
    return str(device)


def test_work_goes_on_after_a_crash_and_a_hang(library):
    each = worker.Worker("gfx942", library, timeout=60)
    assert each.run(crash).error == "the process ended with status -6"
    assert each.run(describe) == ("the gfx942 simulator", None)
    each._timeout = 0.1
    assert each.run(hang).error == "not done in 0.1 s"
    assert each._process is None


def test_a_problem_is_timed_in_several_ways(monkeypatch):
    """The simulator's times mean nothing, but all else is as on a GPU."""
    for name, value in {"_ROUNDS": 1, "_MAX_COPIES": 1, "_ROUND_SECONDS": 1e-9}.items():
        monkeypatch.setattr(timing, name, value)
    monkeypatch.setattr(report, "_KERNELS", 2)
    device, shape = harness.device("gfx942"), Shape(16, 16, 65536)
    best, second = Operands.described(shape, "gfx942").prepare(device).choices()[:2]
    assert best.split_k > 1
    measured = report.measure(device, shape, {best.kernel})
    assert measured["wrong_elements"] == 0
    ways = measured["ways"]
    assert [way["is_default"] for way in ways] == [True, False, False]
    assert [way["split_k"] for way in ways] == [best.split_k, best.split_k // 2, best.split_k * 2]
    assert {way["kernel"] for way in ways} == {best.kernel} != {second.kernel}
    assert all(way["us"] > 0 for way in ways)


@pytest.mark.parametrize(
    "shape",
    [
        Shape(32, 48, 64, "bf16", layout="crr", batch=2),
        Shape(32, 48, 64, "bf16", ragged_m=3),
        Shape(32, 48, 64, "i8"),
        Shape(32, 48, 64, "i8", batch=1),
    ],
)
def test_pytorch_is_given_the_same_problem(shape):
    torch = pytest.importorskip("torch")
    from gemmsmith.cli import pytorch_peer

    device = gemmsmith.Device("gfx942")
    ours, theirs = pytorch_peer.contenders(Operands.random(shape, device), device, "cpu")
    torch.testing.assert_close(ours(), theirs())


@pytest.mark.parametrize("scales", ["tensor", "rows"])
def test_pytorch_is_given_scales_as_matrices(scales):
    torch = pytest.importorskip("torch")
    from gemmsmith.cli import pytorch_peer

    operands = Operands.random(
        Shape(32, 48, 64, "fp8", batch=1, scales=scales), harness.device("gfx942")
    )
    _, theirs = pytorch_peer.contenders(operands, gemmsmith.Device("gfx942"), "cpu")
    assert theirs.func is torch._scaled_mm
    assert [x.ndim for x in (*theirs.args, theirs.keywords["scale_b"])] == [2, 2, 2]
