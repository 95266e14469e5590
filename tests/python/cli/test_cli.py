"""The commands, as a user types them."""

import json
import resource
import shlex
import tracemalloc

import pytest

import builds
import gemmsmith
import harness
from gemmsmith import cli, reference

pytestmark = harness.needs("gfx942")


@pytest.fixture
def command(capsys):
    def run(line, status=0):
        assert cli.main(shlex.split(line)) == status
        output = capsys.readouterr()
        return output.err + output.out if status else output.out

    return run


@pytest.fixture
def profile(command, installed):
    options = (
        f"--arch gfx942 --simulator --library '{installed}/lib' --dtype bf16 -m 70 -n 40 -k 64"
    )
    return lambda more, status=0: command(f"profile {options} {more}", status)


def test_list_gives_reasons(command):
    text = command("list --arch gfx1100")
    assert "gfx1100 has no hardware support for fp8" in text
    listed = json.loads(
        command("list --arch GFX1100 --op batched --dtype half --layout RRR --json")
    )
    kernels = listed["architectures"]["gfx1100"]["kernels"]
    assert {(each["op"], each["dtype"]) for each in kernels} == {("gemm", "f16")}
    assert {each["layout"] for each in kernels} == {"rrr", "any"}
    assert all(each["name"] in text for each in kernels)


@pytest.mark.full
def test_build(command, tmp_path):
    text = command(f"build --arch gfx950 --config {builds.SMALL} --simulator --out {tmp_path}")
    assert text.startswith("gfx950: built ")
    assert list(tmp_path.glob(f"gfx950/{builds.SMALL_KERNEL}*.hsaco"))
    assert {"libgemmsmith.so", "libgemmsmith_gfx950.so"} < {p.name for p in tmp_path.iterdir()}
    assert gemmsmith.Device("gfx950", tmp_path).simulated
    linked = (f"-I{tmp_path}", f"-L{tmp_path}", f"-Wl,-rpath,{tmp_path}", "-lgemmsmith")
    example = harness.ROOT / "examples" / "gemm.c"
    builds.run("cc", "-include", "gemmsmith.h", example, *linked, "-o", tmp_path / "example")


def test_generation_recovers_from_a_full_disk(command, tmp_path):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    line = f"generate --arch gfx942 --config {builds.SMALL} --out {tmp_path}"
    result = harness.cli(*f"{line}/full".split(), preexec_fn=no_room)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    command(f"{line}/full")
    command(f"{line}/clean")
    builds.run("diff", "-r", tmp_path / "full", tmp_path / "clean")


def test_a_folder_that_cmake_cannot_name(command, tmp_path):
    text = command(f"build --arch gfx942 --config {builds.SMALL} --out '{tmp_path}/a;b'", status=1)
    assert "choose a path with no ;" in text


def test_shapes_keep_what_they_select_and_the_general_kernels(command, tmp_path):
    sizes = [(16, 4096, 4096), (8192, 8192, 8192)]
    (tmp_path / "shapes").write_text("m,n,k\n" + "".join(f"{m},{n},{k}\n" for m, n, k in sizes))
    text = command(f"generate --arch gfx942 --shapes {tmp_path}/shapes --out {tmp_path} --json")
    kernels = json.loads(text)["architectures"]["gfx942"]["kernels"]
    explain = "explain --arch gfx942 --simulator --json -m {} -n {} -k {}"
    choices = {json.loads(command(explain.format(*size)))["kernels"][0]["kernel"] for size in sizes}
    assert len(choices) == 2
    chosen = {name for choice in choices for name in choice.split(" + ")}  # with the last wave's
    assert {each["name"] for each in kernels if each["layout"] != "any"} == chosen
    general = {(each["dtype"], each["memory_op"]) for each in kernels if each["layout"] == "any"}
    assert general == {("f16", "store"), ("f16", "partial")}


@pytest.mark.parametrize("more", ["--batch 2", "--split-k 2", "--layout crc --lda 99", "--all"])
def test_profile_verifies_and_shows_no_simulated_speed(profile, more):
    report = json.loads(profile(f"--json {more}"))
    assert report["simulated"]
    assert (len(report["kernels"]) > 1) == (more == "--all")
    for row in report["kernels"]:
        assert row["result"] == "verified"
        assert "us" not in row


@pytest.mark.parametrize(
    ("options", "part"),
    [
        ("--dtype fp8 --scales blocks", "_blocks"),
        ("--dtype i8 --scales rows --activation gelu --bias --ragged-m 3", "grouped_i8"),
        ("--activation swiglu --split-k 1", "_with_swiglu"),
    ],
)
def test_profile_with_scales_and_activations(command, options, part):
    line = f"profile --arch gfx942 --simulator -m 40 -n 144 -k 256 --json {options}"
    (row,) = json.loads(command(line))["kernels"]
    assert part in row["kernel"]
    assert row["result"] == "verified"


@pytest.mark.parametrize(
    "options",
    [
        "--arch gfx942 --dtype bf16",
        "--arch gfx942 --dtype fp8 --scales blocks --ragged-m 100000",
        "--arch gfx950 --dtype fp4",
    ],
)
def test_explain_allocates_nothing(command, options):
    line = f"explain --simulator --json -m 131072 -n 128256 -k 8192 {options}"
    command(line.replace("131072", "1"))  # imports and builds
    tracemalloc.start()  # NumPy reports its arrays, touched or not
    try:
        assert json.loads(command(line))["kernels"]
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("axis", "mk")
def test_profile_of_groups(command, axis):
    text = command(f"profile --arch gfx942 --simulator -m 40 -n 24 -k 48 --ragged-{axis} 3")
    assert text.startswith("Ran on the gfx942 simulator")
    assert "grouped_" in text
    assert "verified" in text


def test_profile_fails_on_a_wrong_result(profile, monkeypatch):
    monkeypatch.setattr(reference, "product", lambda a, b, *_: a @ b + 1)
    assert "WRONG" in profile("", status=1)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("list --arch gfx9420", "did you mean gfx942?"),
        ("list --arch ,", "names no architecture"),
        ("profile --arch '' -m 8 -n 8 -k 8", "names no architecture"),
        ("explain -m 8 -n 8 -k 8 --scales block", "did you mean blocks?"),
        ("list --arch gfx942 --dtype bf61", "unknown type 'bf61'"),
        ("list --arch gfx942 --config absent.yaml", "absent.yaml: No such file"),
        ("list --arch gfx942 --shapes absent.csv", "No such file or directory: 'absent.csv'"),
        ("list --arch gfx90a --dtype fp8", "no kernel is left for gfx90a"),
        ("generate --arch gfx942 --out /dev/null/x", "Not a directory"),
        ("explain --arch gfx942 -m 8 -n 8 -k 64 --ldb 8", "--ldb is 8, less than the 64"),
    ],
)
def test_errors_are_messages(command, line, cause):
    assert cause in command(line, status=1)
