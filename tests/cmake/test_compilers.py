"""The choice of compiler, and what becomes of a kernel that a compiler cannot fit in registers."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest

import builds
import gemmsmith
import harness
from builds import write_script
from gemmsmith.inspection import code_object
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.errors import BuildError
from gemmsmith_codegen.plan import planner
from harness import ROOT

pytestmark = pytest.mark.slow

ON_STACK = "volatile int stack[64]; stack[thread_id() % 64] = 1; dependent_launch_wait();"


def config_of(folder, *entries):
    path = folder / "tiles.yaml"
    path.write_text(json.dumps({"kernels": entries}))
    return path


def own_kernels(manifest, architecture):
    kernels = manifest["architectures"][architecture]["kernels"]
    return [kernel for kernel in kernels if kernel["source"] == "tiles.yaml"]


def scratch_bytes(path):
    return code_object.metadata(path)["private_segment_fixed_size"]


@pytest.fixture
def clangs(tmp_path, monkeypatch):
    """Makes stand-ins that state a version, and compile unless `broken`. No other is on PATH."""
    monkeypatch.delenv("GEMMSMITH_HIP_COMPILER", raising=False)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    if (ROOT / ".toolchain").exists() or Path("/opt/rocm").exists():
        pytest.skip("a real compiler would be found too")

    def install(name, version, broken=False):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        banner = f'[ "$1" = --version ] && echo "AMD clang version {version}.0.0git" && exit'
        body = "echo 'x.hpp:1: error: no such builtin' >&2; exit 1" if broken else "exit 0"
        return str(write_script(tmp_path / name, f"{banner}\n{body}"))

    return install


def test_the_best_compiler_is_preferred(clangs):
    worst_first = [
        ("rocm/bin/amdclang++", 20),
        ("bin/clang++-21", 21),
        ("bin/clang++", 25),
        ("rocm/llvm/bin/amdclang++", 24),
        ("bin/clang++-22", 22),
        ("bin/clang++-23", 23),
        ("rocm/lib/llvm/bin/amdclang++", 23),
    ]
    for name, version in worst_first:
        path = clangs(name, version)
        assert build.compiler("gfx942") == (path, f"{version}.0.0")


def test_a_compiler_that_fails_is_passed_over(clangs):
    clangs("rocm/bin/amdclang++", 23, broken=True)
    working = clangs("bin/clang++-21", 21)
    assert build.compiler("gfx942").path == working


@pytest.mark.parametrize(
    ("architecture", "version", "needed"),
    [("gfx942", 19, 20), ("gfx950", 20, 21), ("gfx1250", 21, 22)],
)
@pytest.mark.parametrize("named", [False, True])
def test_the_newer_compiler_is_named(clangs, monkeypatch, architecture, version, needed, named):
    path = clangs("bin/clang++", version, broken=architecture == "gfx950")
    if named:
        clangs("bin/clang++-22", 22)  # the user's choice is never replaced
        monkeypatch.setenv("GEMMSMITH_HIP_COMPILER", "clang++")
    with pytest.raises(BuildError, match=f"{architecture} needs clang {needed} ") as error:
        build.compiler(architecture)
    assert f"{path} is clang {version}" in str(error.value)


def test_an_unset_variable_is_no_hint(tmp_path, monkeypatch):
    """`$ENV{VIRTUAL_ENV}/bin` would be /bin, and win over the PATH."""
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    python = write_script(tmp_path / "python3", "")
    script = tmp_path / "find.cmake"
    script.write_text(f"""include("{ROOT}/cmake/compilers.cmake")
_gemmsmith_find_python("{tmp_path}")
message(STATUS "${{GEMMSMITH_PYTHON}}")""")
    cmake = builds.run("sh", "-c", "command -v cmake").strip()
    assert builds.run(cmake, "-P", script, PATH=f"{tmp_path}:/bin") == f"-- {python}\n"


@harness.needs("sm_90")
def test_a_tile_taller_than_a_tma_box(tmp_path):
    entry = {"tile": [384, 64, 64], "dtypes": ["bf16"]}
    entries = (entry, entry | {"cluster": [1, 2]}, entry | {"pipeline": "wgmma"})
    request = planner.Request(("sm_90",), config_of(tmp_path, *entries))
    manifest = emit.generate(request, tmp_path)
    [pruned] = manifest["architectures"]["sm_90"]["pruned"]
    assert pruned["entry"] == 3
    assert "at most 256 rows" in pruned["reason"]
    kernels = own_kernels(manifest, "sm_90")
    assert [kernel["pipeline"] == "wgmma" for kernel in kernels] == [False, True]

    only = frozenset(kernel["name"] for kernel in kernels)
    emit.generate(planner.Request(("sm_90",), request.config, only=only), tmp_path)
    on_gpu = harness.gpu() == "sm_90"
    build.compile_folder(tmp_path, code_objects=on_gpu, simulator=not on_gpu, runtime=False)
    device = gemmsmith.Device(0 if on_gpu else "sm_90", tmp_path)
    for name in only:
        harness.check(device, *harness.operands(device, 700, 136, 200, "bf16"), kernel=name)


def test_a_tile_with_too_much_to_transpose_is_refused_by_the_planner(tmp_path):
    heavy = {"tile": [80, 48, 512], "dtypes": ["fp8"], "layouts": ["crr"]}
    config = config_of(tmp_path, heavy, heavy | {"tile": [80, 48, 128]})
    [library] = planner.libraries(planner.Request(("gfx1250",), config))
    [pruned] = library.pruned
    assert pruned.entry == 1
    assert "use a smaller tile or more waves" in pruned.reason


def test_the_compiler_is_not_asked_to_interleave_a_huge_loop(tmp_path):
    """That takes it minutes."""
    entries = (
        {"tile": [256, 160, 128], "dtypes": ["bf16"], "layouts": ["rrr"]},
        {"tile": [128, 160, 64], "dtypes": ["bf16"], "layouts": ["rrr"]},
    )
    manifest = emit.generate(planner.Request(("gfx1250",), config_of(tmp_path, *entries)), tmp_path)
    sources = (tmp_path / "gfx1250" / f"{x['name']}.hip" for x in own_kernels(manifest, "gfx1250"))
    assert ["interleave<" in path.read_text() for path in sources] == [False, True]


@harness.needs("gfx1100")
def test_a_tile_that_spills_is_planned_again(tmp_path):
    entry = {"tile": [64, 16, 128], "dtypes": ["bf16"], "layouts": ["crr"], "output": "f32"}
    hopeless = {"tile": [192, 80, 64], "dtypes": ["i8"], "layouts": ["rrr"], "waves": [4, 1]}
    config = config_of(tmp_path, entry, hopeless | {"pipeline": "streamed"})
    done = harness.cli("build", "--arch=gfx1100", "--config", config, "--out", tmp_path, "--json")
    assert done.returncode == 0, done.stderr
    assert "192x80x64_w4x1_wmma_16x16x16_streamed needs" in done.stderr
    manifest = json.loads(done.stdout)
    assert [kernel["tile"] for kernel in own_kernels(manifest, "gfx1100")] == [entry["tile"]]
    [pruned] = manifest["architectures"]["gfx1100"]["pruned"]
    assert (pruned["entry"], pruned["reason"][:13]) == (2, "needs scratch")
    assert "gemm_i8_rrr_192x80x64_w4x1_wmma_16x16x16_streamed" in dict(
        map(reversed, manifest["spilled"])
    )
    assert {scratch_bytes(path) for path in (tmp_path / "gfx1100").glob("*.hsaco")} == {0}


def spilling_compiler(folder, pattern):
    """The real one, but kernels whose names match the shell pattern get an array on the stack."""
    script = f"""for each; do case $each in {pattern}.hip)
  sed 's/dependent_launch_wait();/{ON_STACK}/' $each >spills_$each
  set -- $(echo " $* " | sed "s/ $each / spills_$each /");;
esac; done
exec {build.compiler("gfx942").path} "$@"
"""
    return write_script(folder / "clang++", script)


@harness.needs("gfx942")
def test_cmake_leaves_out_a_kernel_that_spills(tmp_path):
    """But for a general one, which some calls cannot do without."""
    compiler = spilling_compiler(tmp_path, "gemm_*[!l]")  # all but those for partial sums
    settings = {"CONFIG": builds.SMALL, "RUNTIME": "OFF", "HIP_COMPILER": compiler}
    settings = {f"GEMMSMITH_{name}": value for name, value in settings.items()}
    output = builds.cmake(ROOT, tmp_path / "out", GPU_TARGETS="gfx942", **settings)
    [name] = build.left_out(tmp_path / "out", "gfx942")
    assert name.startswith(builds.SMALL_KERNEL)
    assert f"{name} needs" in output
    [general] = (tmp_path / "out" / "gfx942").glob("gemm_bf16_any*single.hsaco")
    assert scratch_bytes(general) > 0
    assert f"{general.stem} needs" in output


@harness.needs("gfx942")
def test_a_call_goes_on_to_another_kernel_when_its_own_spills(tmp_path):
    """On demand, with a stand-in for HIP."""
    call = """import numpy, gemmsmith
a = numpy.ones((16, 128), "float16")
gemmsmith.gemm(a, a.T, device=gemmsmith.Device(0))"""
    done = builds.attempt(
        *(sys.executable, "-c", call),
        GEMMSMITH_HIP_COMPILER=spilling_compiler(tmp_path, "gemm_f16_rcr_*[!l]"),
        GEMMSMITH_CACHE=tmp_path / "cache",
        LD_LIBRARY_PATH=builds.fake_hip(tmp_path),
        FAKE_HIP_DEVICES="gfx942",
        CUDA_VISIBLE_DEVICES="",
    )
    assert done.returncode == 0, done.stderr
    left_out = re.findall(r"gfx942/(\w+) needs .* left out", done.stderr)
    launched = [json.loads(line)["kernel"] for line in done.stdout.splitlines()]
    assert left_out
    assert launched
    assert set(left_out).isdisjoint(launched)


def test_an_older_gcc_is_refused_by_name(tmp_path, monkeypatch):
    older = write_script(tmp_path / "g++", 'exec c++ -U__GNUC__ -D__GNUC__=15 "$@"')
    assert Path(build.host_compiler().path).exists()
    monkeypatch.setenv("CXX", str(older))
    with pytest.raises(BuildError, match=r"(?s)needs GCC 16 or later.*version\s+15\."):
        build.host_compiler()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_nvcc_takes_the_host_compiler_that_builds_the_rest(tmp_path, monkeypatch):
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-ccbin {build.host_compiler().path}")
    emit.generate(planner.Request(("sm_90",), only=frozenset(["upload_list"])), tmp_path)
    build.compile_folder(tmp_path, runtime=False)
    assert (tmp_path / "sm_90/upload_list.cubin").stat().st_size > 0
