"""The manual's worked example of a custom epilogue, run as it is printed."""

import re
import sys

import pytest

import builds
import gemmsmith
import harness
import sweep
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.plan import planner

pytestmark = harness.needs("gfx942")
PAGE = (harness.ROOT / "docs" / "epilogues.md").read_text()
BLOCKS = dict(re.findall(r"(?ms)^```(\w+)\n(.*?)^```", PAGE))


@pytest.fixture
def config(tmp_path):
    (tmp_path / "layer.yaml").write_text(BLOCKS["yaml"])
    return tmp_path / "layer.yaml"


def test_from_python(config):
    builds.run(sys.executable, "-c", BLOCKS["python"], cwd=config.parent)


def test_from_c_and_in_a_sweep(config, installed, tmp_path):
    request = planner.Request(("gfx942",), config, ("gemm",), ("f32",), ("rcr",))
    kernels = emit.generate(request, tmp_path)["architectures"]["gfx942"]["kernels"]
    build.compile_folder(tmp_path, code_objects=False, simulator=True, runtime=False)
    (tmp_path / "manual.h").write_text(BLOCKS["c"])
    program = builds.c_program(builds.PROGRAMS / "epilogue.c", installed, tmp_path, f"-I{tmp_path}")
    builds.run(program, tmp_path)
    assert "has no epilogue gated_residual" in builds.attempt(program, installed / "lib").stdout

    device = gemmsmith.Device("gfx942", tmp_path)
    sweep.check_kernel(device, next(each for each in kernels if each["formula"]))
    a, b, _, _ = harness.operands(device, 8, 8, 8, "f32")
    namesake = gemmsmith.Epilogue("gated_residual", "2 * acc")
    with pytest.raises(RuntimeError, match="has no epilogue"):
        gemmsmith.gemm(a, b, epilogue=namesake, device=device)
