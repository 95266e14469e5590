"""The C API from C, on an install that has been moved; and damaged kernel libraries."""

import shutil

import pytest

import builds
import gemmsmith
import harness

pytestmark = harness.needs("gfx942")
EXAMPLE = harness.ROOT / "examples" / "gemm.c"
LIBRARY = "libgemmsmith_gfx942_simulator.so"


@pytest.mark.parametrize("architecture", ["gfx942", "gfx1250"])
def test_example(installed, tmp_path, architecture):
    program = builds.c_program(EXAMPLE, installed, tmp_path)
    assert builds.run(program, installed / "lib", architecture).endswith(": verified\n")


def test_refusals_and_the_blas_entry(installed, tmp_path):
    builds.run(builds.c_program(builds.PROGRAMS / "c_api.c", installed, tmp_path))


def test_only_our_symbols_are_exported(installed):
    libraries = list((installed / "lib").glob("*.so"))
    assert len(libraries) == 5
    for library in libraries:
        symbols = builds.run("nm", "-D", "--defined-only", "-j", library).split()
        assert {symbol.split("_")[0] for symbol in symbols} == {"gemmsmith"}


def test_the_working_directory_is_never_searched(installed, tmp_path):
    (tmp_path / LIBRARY).write_text("not a library")
    program = builds.c_program(builds.PROGRAMS / "c_api.c", installed, tmp_path)
    builds.run(program, cwd=tmp_path, GEMMSMITH_LIBRARY_PATH=".::")
    assert "is truncated" in builds.attempt(program, GEMMSMITH_LIBRARY_PATH=tmp_path).stdout


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_a_truncated_library(installed, tmp_path, kept):
    content = (installed / "lib" / LIBRARY).read_bytes()
    (tmp_path / LIBRARY).write_bytes(content[: int(kept * len(content))])
    with pytest.raises(RuntimeError, match="is truncated; build it again: gemmsmith build"):
        gemmsmith.Device("gfx942", tmp_path)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("int old; void* gemmsmith_table(void) { return &old; }", "another version"),
        ("int other;", "is not a kernel library"),
    ],
)
def test_a_foreign_library(tmp_path, source, cause):
    (tmp_path / "table.c").write_text(source)
    builds.run("cc", "-shared", "-fPIC", tmp_path / "table.c", "-o", tmp_path / LIBRARY)
    with pytest.raises(RuntimeError, match=cause):
        gemmsmith.Device("gfx942", tmp_path)


def test_a_renamed_library(installed, tmp_path):
    shutil.copy(installed / "lib" / LIBRARY.replace("gfx942", "gfx1250"), tmp_path / LIBRARY)
    with pytest.raises(RuntimeError, match="is for gfx1250"):
        gemmsmith.Device("gfx942", tmp_path)


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_cuda_declarations_match_the_real_header(tmp_path):
    source = builds.PROGRAMS / "cuda_declarations.cu"
    builds.run("nvcc", "-ptx", f"-I{harness.ROOT}/runtime/src", source, "-o", tmp_path / "out")


@pytest.mark.full
@pytest.mark.parametrize("sanitizers", ["address,undefined", "thread"])
def test_under_sanitizers(tmp_path, sanitizers):
    flags = (f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all")
    prefix = builds.install(tmp_path, CMAKE_CXX_FLAGS=" ".join(flags))
    threads = builds.c_program(builds.PROGRAMS / "threads.c", prefix, tmp_path, *flags)
    hip = builds.fake_hip(tmp_path, *flags)
    builds.run(threads, LD_LIBRARY_PATH=hip, FAKE_HIP_DEVICES="gfx942 gfx1250")
    if sanitizers != "thread":
        builds.run(builds.c_program(builds.PROGRAMS / "c_api.c", prefix, tmp_path, *flags))
        builds.run(builds.c_program(EXAMPLE, prefix, tmp_path, *flags), prefix / "lib", "gfx1250")
