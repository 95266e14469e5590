"""The choice of kernel: the last wave, tuned tables and the tune command."""

import json
import re

import numpy as np
import pytest

import gemmsmith
import harness
from gemmsmith import cli
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith.cli import devices, timing, tune
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import tuned
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.plan import planner

GENERAL = "gemm_f16_any_64x64x32_w2x2_mfma_16x16x16_single"
# A table as the first release writes it. Every later one must read it.
TABLE = f"""version: 1
entries:
- {{architecture: gfx942, compute_units: 304, grouping: batch, count: 1, m: 512, n: 1024, k: 256,
   dtype: f16, out_dtype: f16, layout: rcr, kernel: {GENERAL}_partial, split_k: 3, microseconds: 9}}
- {{architecture: gfx942, compute_units: 228, grouping: batch, count: 1, m: 640, n: 1024, k: 256,
   dtype: f16, out_dtype: f16, layout: rcr, kernel: {GENERAL}, split_k: 1, microseconds: 9.5}}
- {{architecture: gfx942, compute_units: 304, grouping: batch, count: 1, m: 768, n: 1024, k: 256,
   dtype: f16, out_dtype: f16, layout: rcr, kernel: since_removed, split_k: 1, microseconds: 9.5}}
"""


def choice(device, a, b, out, offsets=None, **options):
    return Prepared(a, b, None, offsets, Options(out=out, device=device, **options)).choices()[0]


def test_large_problems_avoid_the_general_kernel(device):
    for layout in ("rcr", "rrr", "crr", "ccr", "rcc"):
        for size in (2048, 2049):
            a, b, out = (
                np.empty((size, size), np.float16, "C" if x == "r" else "F") for x in layout
            )
            assert "_any_" not in choice(device, a, b, out).kernel


def test_the_largest_problems_get_the_largest_tiles(device):
    a, b, out = (np.empty((8192, 8192), np.float16) for _ in range(3))
    tile = re.search(r"_(\d+)x(\d+)x", choice(device, a, b.T, out).kernel)
    assert int(tile[1]) * int(tile[2]) > 128 * 128


def test_unaligned_weights_that_are_read_once_are_not_packed(device):
    if device.architecture == "gfx1250":
        pytest.skip("its memory outruns scalar loads, so packing pays")
    a, b, out = (np.empty(shape, np.float16) for shape in ((16, 4097), (8192, 4097), (16, 8192)))
    assert not choice(device, a, b.T, out).packs_b


def test_a_deep_problem_of_one_tile_is_split(device):
    a, b, out = (np.empty(shape, np.float16) for shape in ((16, 65536), (64, 65536), (16, 64)))
    # An integrated GPU is full with fewer blocks.
    found = choice(device, a, b.T, out)
    assert found.split_k * -(-64 // found.width) >= min(9, device.native.compute_units())


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=harness.needs(x)) for x in ("gfx942", "sm_90")]
)
def test_a_partly_filled_last_wave_is_streamed(name):
    """On a few compute units, where one tile too many costs a whole wave."""
    device = harness.device(name)
    a, b, out, _, units = next(
        (*operands, units)
        for operands in (
            harness.operands(device, 128, 128, 4096, "f32", batch=x) for x in (3, 5, 7)
        )
        for units in range(2, 20)
        if choice(device, *operands, max_compute_units=units).stream_k
    )
    assert choice(device, a, b, out, max_compute_units=units).helpers == []
    assert not choice(device, a, b, out, max_compute_units=units, split_k=1).stream_k
    c = harness.integers(np.random.default_rng(0), out.shape, out.dtype)
    harness.check(device, a, b, out, max_compute_units=units, c=c, beta=1)


@harness.needs("gfx942")
def test_a_tuned_entry_overrides_the_model_for_its_problem_alone(tmp_path):
    (tmp_path / "tuned.yaml").write_text(TABLE)
    built = frozenset({f"{GENERAL}_partial", "reduce_gemm_f32"})
    entries = tuned.load_all([tmp_path / "tuned.yaml"])
    request = planner.Request(("gfx942",), dtypes=("f16",), tuned=entries, only=built)
    emit.generate(request, tmp_path)
    build.compile_folder(tmp_path, code_objects=False, simulator=True, runtime=False)
    device = gemmsmith.Device("gfx942", tmp_path)

    def chosen(*size, **options):
        found = choice(device, *harness.operands(device, *size), **options)
        return found.kernel, found.split_k

    assert chosen(512, 1024, 256) == (f"{GENERAL}_partial", 3)
    assert chosen(1024, 512, 256, "f16", "rcc") == (f"{GENERAL}_partial", 3)
    assert chosen(640, 1024, 256, max_compute_units=228) == (GENERAL, 1)
    for other in ((640, 1024, 256), (768, 1024, 256), (512, 1024, 256, "f16", "rrr")):
        assert "_any_" not in chosen(*other)[0]
    assert chosen(512, 1024, 256, split_k=1)[1] == 1
    harness.check(device, *harness.operands(device, 512, 1024, 256))


@harness.needs("sm_90")
def test_a_tuned_tile_may_be_a_wider_one_narrowed(tmp_path):
    wide = "gemm_bf16_rcr_128x256x64_w8x1_wgmma_c2x1"
    entry = (
        "- {{architecture: sm_90, compute_units: 132, grouping: batch, count: 1, m: {}, n: 512,"
        " k: 64, dtype: bf16, out_dtype: bf16, layout: rcr, split_k: 1, microseconds: 9, {}}}\n"
    )
    kernels = {
        256: f"kernel: {wide}",
        208: f"kernel: {wide.replace('256', '208')}",  # a kernel of the first release
        48: f"kernel: {wide}, width: 48",
    }
    table = "version: 1\nentries:\n" + "".join(entry.format(*each) for each in kernels.items())
    (tmp_path / "tuned.yaml").write_text(table)
    entries = tuned.load_all([tmp_path / "tuned.yaml"])
    request = planner.Request(("sm_90",), tuned=entries, only=frozenset({wide}))
    emit.generate(request, tmp_path)
    on_gpu = harness.gpu() == "sm_90"
    build.compile_folder(tmp_path, code_objects=on_gpu, simulator=not on_gpu, runtime=False)
    device = harness.device("sm_90", tmp_path)
    for width in kernels:
        found = choice(device, *harness.operands(device, width, 512, 64, "bf16"))
        assert (found.kernel, found.width) == (wide, width)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version: 1", "version: 2", "version"),
        ("split_k: 3", "split_k: 0", "split_k"),
        ("rcr", "rxr", "layout"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, old, new, cause):
    (tmp_path / "tuned.yaml").write_text(TABLE.replace(old, new))
    with pytest.raises(ConfigError, match=f"tuned.yaml.*{cause}"):
        tuned.load(tmp_path / "tuned.yaml")


@pytest.mark.parametrize("architecture", [harness.gpu() or "gfx942"])
def test_an_interrupted_tune_keeps_its_results(architecture, tmp_path, monkeypatch, capsys):
    if not harness.gpu():  # the simulator's times mean nothing, but all else is the same
        monkeypatch.setattr(devices, "required", lambda _: architecture)
        monkeypatch.setattr(tune, "_CANDIDATES", 2)
        for name in ("_ROUNDS", "_MAX_COPIES", "_ROUND_SECONDS"):
            monkeypatch.setattr(timing, name, 1e-9 if "SECONDS" in name else 2)
    table, shapes = tmp_path / "tuned.yaml", tmp_path / "shapes.csv"
    table.write_text(TABLE)
    shapes.write_text("op,count,m,n,k\ngemm,1,16,64,512\ngemm,1,0,8,8\ngrouped_m,3,48,64,64\n")
    command = ["tune", "--shapes", str(shapes), "--out", str(table), "--json"]
    measure, measured = tune._measure, []

    def interrupted_once(shape, *arguments):
        measured.append(shape.m)
        if measured == [16, 48]:
            raise KeyboardInterrupt
        return measure(shape, *arguments)

    monkeypatch.setattr(tune, "_measure", interrupted_once)
    assert cli.main(command) == 130
    assert [entry.m for entry in tuned.load(table).values()] == [512, 640, 768, 16]
    assert cli.main(command) == 0
    assert measured == [16, 48, 48]
    reported = json.loads(capsys.readouterr().out)["entries"]
    request = planner.Request((architecture,), tuned=tuned.load_all([table]), only=frozenset())
    emit.generate(request, tmp_path)
    source = (tmp_path / architecture / "dispatch_table.cpp").read_text()
    for entry in reported:
        assert "Grouping::{grouping}, {count}, {m}, {n}, {k},".format(**entry) in source
