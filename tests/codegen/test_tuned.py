"""A tuned entry gets its kernel, or a message."""

import json
from dataclasses import replace

import pytest

import harness
from gemmsmith import cli
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import epilogues, hardware, names, tuned
from gemmsmith_codegen.plan import planner, tuned_kernels

GENERAL = "gemm_f16_any_64x64x32_w2x2_mfma_16x16x16_single"
NO_DEFAULT = "gemm_f16_rcr_96x64x64_w2x2_mfma_16x16x16_double"
ENTRY = {
    **{"architecture": "gfx942", "compute_units": 304, "grouping": "batch", "count": 1},
    **{"m": 512, "n": 1024, "k": 256, "dtype": "f16", "out_dtype": "f16", "layout": "rcr"},
    **{"kernel": NO_DEFAULT, "split_k": 1, "microseconds": 9},
}


def table(path, *changes):
    path.write_text(json.dumps({"version": 1, "entries": [ENTRY | each for each in changes]}))
    return path


@pytest.fixture
def generated(tmp_path, capsys):
    """The kernels, the rows of the dispatch table's tuned entries, and the messages."""

    def generate(*options, arch="gfx942"):
        line = ["generate", f"--arch={arch}", "--op=gemm", f"--out={tmp_path}/out", "--json"]
        assert cli.main([*line, *map(str, options)]) == 0
        output = capsys.readouterr()
        kernels = [
            each["name"] for each in json.loads(output.out)["architectures"][arch]["kernels"]
        ]
        source = (tmp_path / "out" / arch / "dispatch_table.cpp").read_text()
        rows = [int(row.partition("]")[0]) for row in source.split("&kKernels[")[1:]]
        return kernels, [kernels[row] for row in rows], output.err

    return generate


def test_a_kernel_that_is_no_default_is_built_from_its_name(generated, tmp_path):
    path = table(tmp_path / "t", {})
    assert generated("--tuned", path, "--dtype=f16")[1:] == ([NO_DEFAULT], "")
    assert NO_DEFAULT not in generated("--tuned", path, "--dtype=bf16")[0]


@pytest.mark.parametrize("architecture", ["gfx950", "gfx1100", "gfx1250", "sm_90"])
def test_every_name_spells_out_its_kernel(architecture):
    request = planner.Request((architecture,), epilogues=(epilogues.SWIGLU,), scales=names.SCALES)
    found = hardware.architecture(architecture)
    for each in planner.libraries(request)[0].plans[::7]:
        again = planner._choose(found, tuned_kernels._variant(each.kernel.name))
        assert again.kernel.name == each.kernel.name


def test_every_table_counts_and_the_last_one_wins(generated, tmp_path):
    first = table(tmp_path / "a", {}, {"m": 8})
    second = table(tmp_path / "b", {"kernel": GENERAL})
    _, chosen, _ = generated("--dtype=f16", "--tuned", first, "--tuned", second)
    assert chosen == [GENERAL, NO_DEFAULT]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"kernel": "since_removed"}, "not the name of a kernel"),
        ({"kernel": NO_DEFAULT.replace("96x64x64", "512x512x512")}, "use a smaller tile"),
        ({"kernel": NO_DEFAULT.replace("mfma", "wmma")}, "gfx942 has no wmma_16x16x16"),
        ({"kernel": GENERAL.replace("f16", "bf16")}, "another operation, type"),
        ({"kernel": GENERAL, "split_k": 4}, "split_k is 4"),
        ({"width": 24}, "cannot be narrowed to 24"),
        ({"architecture": "gfx9420"}, "no such architecture"),
    ],
)
def test_an_entry_that_cannot_be_used_is_reported(generated, tmp_path, change, cause):
    _, chosen, messages = generated("--dtype=f16", "--tuned", table(tmp_path / "t", change))
    assert chosen == []
    assert "the tuned entry for 512x1024x256" in messages
    assert cause in messages


def test_an_entry_may_be_typed_as_its_call_is(tmp_path):
    typed = {"architecture": "gfx942:xnack-", "m": 1024, "n": 512, "layout": "RCC"}
    assert tuned.load(table(tmp_path / "a", typed)) == tuned.load(table(tmp_path / "b", {}))


@harness.needs("gfx950")
def test_an_entry_decides_its_own_call_and_no_other(tmp_path, capsys):
    def chosen(library, options):
        line = (
            f"explain --simulator --arch=gfx950 -n1024 -k256 --json --library={library} {options}"
        )
        assert cli.main(line.split()) == 0
        return [each["kernel"] for each in json.loads(capsys.readouterr().out)["kernels"]]

    request = planner.Request(("gfx950",), ops=("gemm",), layouts=("rcr",), only=frozenset())
    general = [
        each.kernel for each in planner.libraries(request)[0].plans if each.kernel.layout == "any"
    ]

    def partial(dtype, scales):
        wanted = (dtype, scales, "partial")
        return next(x.name for x in general if (x.dtype.name, x.scales, x.memory_op) == wanted)

    calls = {
        "": {"kernel": NO_DEFAULT},
        "--activation=swiglu": {"activation": "swiglu", "kernel": partial("f16", None)},
        "--dtype=fp4": {"dtype": "fp4", "out_dtype": "bf16", "kernel": partial("fp4", "mx")},
        "--dtype=fp8 --scales=blocks": {
            **{"dtype": "fp8", "out_dtype": "bf16", "scales": "blocks"},
            "kernel": partial("fp8", "blocks"),
        },
    }
    own = {"architecture": "gfx950", "compute_units": 256}
    entries = tuned.load_all([table(tmp_path / "t", *(own | each for each in calls.values()))])
    emit.generate(replace(request, tuned=entries), tmp_path)
    build.compile_folder(tmp_path, code_objects=False, simulator=True, runtime=False)
    for options, entry in calls.items():
        assert chosen(tmp_path, f"-m512 {options}")[0] == entry["kernel"]
    assert NO_DEFAULT not in chosen(tmp_path, "-m511")
