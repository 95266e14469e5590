"""Plain CMake, a consumer's CMake and pip, each used outside the checkout."""

import json
import shutil
import sys

import pytest

import builds
import harness
from builds import write_script
from harness import ROOT

pytestmark = [harness.needs("gfx942"), pytest.mark.slow]
TWO_TILES = """kernels:
  - {dtypes: [f16], tile: [32, 32, 32], pipeline: single}
  - {dtypes: [f16], tile: [64, 32, %d], pipeline: single}
"""


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_an_edit_rebuilds_only_its_kernel(tmp_path, generator):
    config, folder, log = tmp_path / "mes tuiles é.yaml", tmp_path / "a build é", tmp_path / "log"
    config.write_text(TWO_TILES % 32)
    launcher = write_script(tmp_path / "launcher", f'echo "$@" >>{log}; exec "$@"')

    def compiled():
        names = [word for word in log.read_text().split() if word.endswith(".hip")]
        log.write_text("")
        return names

    settings = {"GEMMSMITH_CONFIG": config, "GEMMSMITH_RUNTIME": "OFF", "GPU_TARGETS": "gfx1250"}
    builds.cmake(ROOT, folder, generator, CMAKE_CXX_COMPILER_LAUNCHER=launcher, **settings)
    assert sorted(compiled()) == sorted(path.name for path in folder.glob("gfx*/*.hip"))
    assert {path.name for path in folder.glob("*gfx*")} == {"gfx1250", "libgemmsmith_gfx1250.so"}

    builds.run("cmake", "--build", folder)
    assert compiled() == []
    config.write_text(TWO_TILES % 64)
    builds.run("cmake", "--build", folder)
    [name] = compiled()
    assert "64x32x64" in name
    assert name.removesuffix(".hip").encode() in (folder / "libgemmsmith_gfx1250.so").read_bytes()


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_killed_build_leaves_nothing_that_is_trusted(tmp_path, generator):
    folder, fault = tmp_path / "build", tmp_path / "fault"
    halfway = (
        f'if rm {fault}; then for output; do :; done; echo half-written >"$output"; kill -9 0; fi'
    )
    launcher = write_script(tmp_path / "launcher", f'{halfway}; exec "$@"')
    settings = {"GEMMSMITH_CONFIG": builds.SMALL, "GEMMSMITH_RUNTIME": "OFF"}
    settings["CMAKE_CXX_COMPILER_LAUNCHER"] = launcher
    builds.cmake(ROOT, folder, generator, GPU_TARGETS="gfx942", **settings)
    library = folder / "libgemmsmith_gfx942.so"
    whole = library.read_bytes()

    fault.touch()
    (folder / "gfx942" / "pack_16bit.hip").touch()
    assert builds.attempt("setsid", "--wait", "cmake", "--build", folder).returncode
    builds.run("cmake", "--build", folder)
    assert library.read_bytes() == whole


def test_ctest_sweeps_a_build_without_a_gpu(tmp_path):
    settings = {"GEMMSMITH_CONFIG": builds.SMALL, "GEMMSMITH_RUNTIME": "OFF"}
    builds.cmake(ROOT, tmp_path, GPU_TARGETS="gfx90a", **settings)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    count = len(manifest["architectures"]["gfx90a"]["kernels"])
    assert f" {count} passed in " in builds.run("ctest", "--test-dir", tmp_path, "--verbose")


def test_two_builds_give_the_same_bytes(installed, tmp_path):
    settings = {"GEMMSMITH_CONFIG": builds.SMALL, "GEMMSMITH_RUNTIME": "OFF"}
    builds.cmake(ROOT, tmp_path, GPU_TARGETS="gfx942", **settings)
    name = "libgemmsmith_gfx942.so"
    assert (tmp_path / name).read_bytes() == (installed / "lib" / name).read_bytes()


def test_cmake_reports_a_bad_target(tmp_path):
    python = f"-DGEMMSMITH_PYTHON={sys.executable}"
    result = builds.attempt("cmake", "-S", ROOT, "-B", tmp_path, python, "-DGPU_TARGETS=gfx9420")
    assert result.returncode
    assert "did you mean gfx942?" in " ".join(result.stderr.split())


def test_a_parents_targets_and_several_configs(tmp_path):
    """Only configured. Relative paths are the parent's, and CMake watches each config."""
    for name, depth in (("one", 32), ("two", 64), ("three", 128)):
        (tmp_path / f"{name}.yaml").write_text(f"kernels: [{{dtypes: f16, tile: 32x32x{depth}}}]")
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.16)
project(parent LANGUAGES CXX)
include("{ROOT}/cmake/kernels.cmake")
gemmsmith_add_kernels(own CONFIG one.yaml CONFIG two.yaml OPTIONS --config three.yaml)
""")
    folder = tmp_path / "build"
    options = ("-G", "Ninja", f"-DGEMMSMITH_PYTHON={sys.executable}", "-S", tmp_path, "-B", folder)
    done = builds.attempt("cmake", *options, "-DGPU_TARGETS=gfx906;gfx942;gfx9999")
    assert done.returncode == 0, done.stderr
    assert "gfx906" in done.stderr
    assert len(list(folder.glob("own/gfx942/gemm_f16_rcr_32x32*.hip"))) == 3
    assert all(
        f"/{x}.yaml" in (folder / "build.ninja").read_text() for x in ("one", "two", "three")
    )
    builds.run("cmake", *options, "-DGPU_TARGETS=gfx906")


def test_find_package_with_a_tile_and_an_architecture_added_in_yaml(installed, tmp_path):
    prefix = shutil.copytree(installed, tmp_path / "prefix")
    (prefix / "share/gemmsmith/configs/architectures/gfx1159.yaml").write_text(
        "{extends: gfx1150, target: gfx1150}"
    )
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # -S hides the checkout's editable install.
    script = f'PYTHONPATH="$PYTHONPATH:{builds.SITE_PACKAGES}" exec {sys.executable} -S "$@"'
    folder = tmp_path / "build"
    builds.cmake(
        examples / "cmake",
        folder,
        CMAKE_PREFIX_PATH=prefix,
        GPU_TARGETS="gfx1159",
        GEMMSMITH_SIMULATOR="ON",
        GEMMSMITH_PYTHON=write_script(tmp_path / "python", script),
    )
    output = builds.run(folder / "gemm", folder / "kernels", "gfx1159")
    assert output.startswith(builds.SMALL_KERNEL + "wmma")
    assert output.endswith(": verified\n")
    assert b"amdhsa--gfx1150" in (folder / "kernels" / "libgemmsmith_gfx1159.so").read_bytes()


@pytest.mark.parametrize(
    "inclusion",
    [
        f'include(FetchContent)\nFetchContent_Declare(gemmsmith SOURCE_DIR "{ROOT}")\n'
        "FetchContent_MakeAvailable(gemmsmith)",
        pytest.param(f'add_subdirectory("{ROOT}" gemmsmith)', marks=pytest.mark.full),
    ],
    ids=["FetchContent", "add_subdirectory"],
)
def test_as_a_subproject(installed, tmp_path, inclusion):
    (tmp_path / "CMakeLists.txt").write_text(f"""
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C CXX)
{inclusion}
gemmsmith_add_kernels(own CONFIG "{builds.SMALL}" TARGETS gfx1201)
add_executable(gemm "{ROOT}/examples/gemm.c")
target_link_libraries(gemm PRIVATE gemmsmith::gemmsmith)
""")
    folder = tmp_path / "build"
    builds.cmake(tmp_path, folder, "Unix Makefiles")
    assert [path.name for path in folder.rglob("libgemmsmith_*")] == ["libgemmsmith_gfx1201.so"]
    # Kernel libraries of another build serve this runtime too.
    assert builds.run(folder / "gemm", installed / "lib", "gfx942").endswith(": verified\n")


def test_a_wheel_made_from_the_sdist(tmp_path):
    make_sdist = f"import scikit_build_core.build as b; b.build_sdist({str(tmp_path)!r})"
    builds.run(sys.executable, "-c", make_sdist, cwd=ROOT)
    pip = (sys.executable, "-m", "pip")
    offline = ("--no-deps", "--no-index", "--no-build-isolation")
    [sdist] = tmp_path.glob("*.tar.gz")
    defined = f"-Ccmake.args=-DGEMMSMITH_CONFIG={builds.SMALL};-DGEMMSMITH_SIMULATOR=ON"
    settings = {"GPU_TARGETS": "gfx1201", "SKBUILD_CMAKE_BUILD_TYPE": "None"}
    builds.run(*pip, "wheel", *offline, defined, "-w", tmp_path, sdist, **settings)
    builds.run(*pip, "install", *offline, "--target", tmp_path / "site", *tmp_path.glob("*.whl"))

    def profile(dtype, **variables):
        """-S hides the checkout's editable install."""
        command = "-S -m gemmsmith profile --simulator --arch gfx1201 -m 70 -n 50 -k 40 --dtype"
        path = f"{tmp_path / 'site'}:{builds.SITE_PACKAGES}"
        variables |= {"PYTHONPATH": path, "GEMMSMITH_CACHE": tmp_path / "cache"}
        result = builds.attempt(sys.executable, *command.split(), dtype, cwd=tmp_path, **variables)
        assert "verified" in result.stdout, result.stderr
        return result.stderr

    # The wheel carries bf16 kernels, which need no compiler. It builds others on demand.
    assert (tmp_path / "site" / "gemmsmith" / "libgemmsmith_gfx1201.so").exists()
    assert profile("bf16", CXX="false") == ""
    assert not (tmp_path / "cache").exists()
    assert "building" in profile("f16")
    assert profile("f16") == ""
