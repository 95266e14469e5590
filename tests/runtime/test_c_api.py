"""The C API from C, on an install that has been moved; and damaged kernel libraries."""

import dataclasses
import re
import shutil

import pytest

import builds
import gemmsmith
import harness
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.plan import planner

pytestmark = harness.needs("gfx942")
EXAMPLE = harness.ROOT / "examples" / "gemm.c"
LIBRARY = "libgemmsmith_gfx942_simulator.so"


@pytest.mark.parametrize("architecture", ["gfx942", "gfx1250"])
def test_example(installed, tmp_path, architecture):
    program = builds.c_program(EXAMPLE, installed, tmp_path)
    assert builds.run(program, installed / "lib", architecture).endswith(": verified\n")


def test_the_header_serves_older_standards(installed, tmp_path):
    (tmp_path / "old.c").write_text(
        "#include <gemmsmith/gemmsmith.h>\n"
        "int main(void) { return gemmsmith_default_call(NULL).count != 1; }\n"
    )
    builds.run(builds.c_program(tmp_path / "old.c", installed, tmp_path, "-std=c11"))


def test_refusals_and_the_blas_entry(installed, tmp_path):
    builds.run(builds.c_program(builds.PROGRAMS / "c_api.c", installed, tmp_path))


@pytest.mark.parametrize("grown", [False, True])
def test_structures_carry_their_sizes(installed, tmp_path, grown):
    header = (installed / "include/gemmsmith/gemmsmith.h").read_text()
    (tmp_path / "gemmsmith").mkdir()
    (tmp_path / "gemmsmith/gemmsmith.h").write_text(
        re.sub("} gemmsmith_(problem|call|choice);", r"int64_t later; \g<0>", header)
    )
    flags = (f"-I{tmp_path}", "-DGROWN") if grown else ()
    program = builds.c_program(builds.PROGRAMS / "abi.c", installed, tmp_path, *flags)
    result, second, old, *later = builds.run(program).splitlines()
    assert result == "4 0, 2: gemm gemm untouched"
    assert "1x-7x1" in second
    assert "compile a program older than version 0.3 again" in old
    assert ["sets a field that is newer" in line for line in later] == [True] * grown
    assert "[libgemmsmith.so.1]" in builds.run("readelf", "-d", program)


def test_a_program_of_an_earlier_header_does_not_load(installed, tmp_path):
    (tmp_path / "old.c").write_text(
        "struct call { char fields[80]; } gemmsmith_default_call(void*);"
        "int main(void) { gemmsmith_default_call(0); }"
    )
    (tmp_path / "stub.c").write_text("void gemmsmith_default_call(void) {}")
    builds.run("cc", "-shared", "-fPIC", "stub.c", "-o", "libgemmsmith.so", cwd=tmp_path)
    builds.run("cc", "old.c", "-L.", "-lgemmsmith", "-o", "old", cwd=tmp_path)
    result = builds.attempt(tmp_path / "old", LD_LIBRARY_PATH=installed / "lib")
    assert "undefined symbol: gemmsmith_default_call" in result.stderr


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
    options = ("-ptx", "-std=c++20", "-allow-unsupported-compiler", f"-I{harness.ROOT}/runtime")
    builds.run("nvcc", *options, source, "-o", tmp_path / "out")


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


def test_quantised_weights(installed, tmp_path):
    config = tmp_path / "int4.yaml"
    config.write_text("kernels: [{dtypes: bf16, weights: int4, tile: 16x64x128, pipeline: single}]")
    request = planner.Request(("gfx942",), config)
    wanted = (x for x in planner.libraries(request)[0].names if "arrange" in x or "16x64x128" in x)
    emit.generate(dataclasses.replace(request, only=frozenset(wanted)), tmp_path / "library")
    build.compile_folder(tmp_path / "library", code_objects=False, simulator=True, runtime=False)
    program = builds.c_program(builds.PROGRAMS / "weights.c", installed, tmp_path)
    assert builds.run(program, tmp_path / "library") == "verified\n"
    assert "--weights FORMAT" in builds.attempt(program, installed / "lib").stdout


def test_a_layer_of_experts(installed, tmp_path):
    config = tmp_path / "experts.yaml"
    config.write_text("kernels: [{ops: grouped, dtypes: f32, tile: 16x16x16, pipeline: single}]")
    emit.generate(planner.Request(("gfx942",), config), tmp_path / "library")
    build.compile_folder(tmp_path / "library", code_objects=False, simulator=True, runtime=False)
    program = builds.c_program(builds.PROGRAMS / "moe.c", installed, tmp_path)
    assert builds.run(program, tmp_path / "library") == "verified\n"
