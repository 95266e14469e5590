"""The C API's BLAS entries, under the reference BLAS's own testers too."""

import re
import subprocess
from pathlib import Path

import pytest

import builds
import harness
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.plan import planner

pytestmark = harness.needs("gfx942")
TESTERS = next(Path("/usr/lib").glob("*/blas/xblat3d"), None)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blas")
    config = folder / "tiles.yaml"
    config.write_text("kernels: [{dtypes: [f32, f64], tile: 16x16x16, pipeline: single}]")
    emit.generate(planner.Request(("gfx942",), config), folder)
    build.compile_folder(folder, code_objects=False, simulator=True, runtime=False)
    return folder


@pytest.mark.skipif(not TESTERS, reason="needs Debian's libblas-test")
@pytest.mark.parametrize("letter", "sd")
def test_the_reference_testers(installed, library, tmp_path, letter):
    """Their checks of error exits are off, since those expect a call of XERBLA."""
    shim = builds.c_program(builds.PROGRAMS / "blas.c", installed, tmp_path, "-shared", "-fPIC")
    settings = TESTERS.with_name(f"{letter}blat3.in").read_text()
    settings = re.sub(r"(?m)^T(?=.*ERROR EXITS)", "F", settings)
    settings = re.sub(r"(?m)^(.(?!GEMM)\w+ +)T(?= PUT)", r"\1F", settings)
    done = subprocess.run(
        TESTERS.with_name(f"xblat3{letter}"),
        input=settings,
        env={"LD_PRELOAD": shim, "GEMMSMITH_LIBRARY_PATH": library},
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    summary = (tmp_path / f"{letter}blat3.out").read_text()
    passed = re.search(r"GEMM +PASSED THE COMPUTATIONAL TESTS \( *(\d+) CALLS", summary)
    assert passed, summary
    assert done.stdout.split()[-1] == passed[1]  # each call was ours


def test_a_batch_takes_a_workspace_of_any_size(installed, library, tmp_path):
    program = builds.c_program(builds.PROGRAMS / "batched_blas.c", installed, tmp_path)
    assert builds.run(program, GEMMSMITH_LIBRARY_PATH=library) == "1 0\n1 0\n1 1\n"
