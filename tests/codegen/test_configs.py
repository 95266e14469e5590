"""Configs as people save them and get them wrong, and fuzzing of every reader."""

import json
import random

import jsonschema
import pytest
import yaml

from gemmsmith import cli
from gemmsmith.cli import shape_files
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import hardware, kernel_sets, names, tuned
from gemmsmith_codegen.config.names import PIPELINES
from gemmsmith_codegen.errors import ConfigError
from gemmsmith_codegen.plan import planner
from harness import ROOT

CLEAN = """\
kernels:
  - ops: [gemm, grouped]
    dtypes: [f16, bf16]
    layouts: [rcr]
    tile: [128, 128, 64]
    waves: [2, 2]
"""
SHAPES = "op,count,m,n,k,dtype,layout\ngemm,1,16,64,32,f16,rcr\ngrouped_m,8,512,64,32,bf16,rrr\n"
LOG = """\
rocblas-bench -f gemm_ex --transposeA T -m 8 -n 8 -k 8 --a_type h --b_type h --batch_count 2
hipblaslt-bench --grouped_gemm -m 8 -n 8 -k 8 -m 8 -n 4 -k 8 --beta 1.0 --scaleA 2
- { function: matmul, M: 8, N: 8, K: 8, lda: 8, transA: N, a_type: f8_r, b_type: f8_r }
"""
TUNED = """\
version: 1
entries:
- {architecture: gfx942, compute_units: 304, grouping: batch, count: 1, m: 16, n: 64, k: 32,
   dtype: f16, out_dtype: f16, layout: rcr, kernel: null, split_k: 1, microseconds: 4.2}
"""


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "mon fichier é"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def planned(path, *architectures):
    return planner.libraries(planner.Request(architectures or ("gfx942",), path))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.upper(),
        CLEAN.replace("[f16, bf16]", "[FP16, half, float16, bfloat16]"),
        CLEAN.replace("[f16, bf16]", "f16; bf16").replace("[rcr]", "RCR"),
        CLEAN.replace("[128, 128, 64]", "128x128x64").replace("[2, 2]", "2X2"),
        CLEAN.replace("gemm,", "gemm, batched,").replace("\n", "  # é\n\n"),
    ],
)
def test_a_config_as_people_save_it(file, text):
    assert kernel_sets.load(file(text)).entries == kernel_sets.load(file(CLEAN)).entries


def entry(keys):
    return f"kernels: [{{{keys}}}]"


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(40))
SWEEP = "kernels:\n- &e {tile: 64x64x64, layouts: 'rcr,rrr,crr,ccr'}\n" + 2501 * "- *e\n"
MISTAKES = [
    (entry("tiel: 64x64x64"), "entry 1: unknown key 'tiel': did you mean tile?"),
    (entry("tile: 64x64x64, Tile: 32x32x32"), "line 1: duplicate key 'tile'; remove one"),
    (entry("waves: 2x2"), "entry 1: Object missing required field `tile`"),
    (entry("tile: [64, 64]"), "entry 1: Expected `array` of length 3"),
    (entry("tile: [64, 64, true]"), "entry 1: Expected `int`, got `bool` - at `tile[2]`"),
    (entry("tile: [64, -64, 64]"), "entry 1: Expected `int` >= 1"),
    (entry("tile: 64x64x64, dtypes: [f61]"), "entry 1: unknown name in dtypes 'f61'"),
    (entry("tile: 64x64x64, pipeline: '../kernel'"), "entry 1: unknown pipeline '../kernel'"),
    (entry("tile: 100x64x64, waves: 2x2"), "entry 1: tile M is 100, but 2 waves of"),
    (entry("tile: 256x256x256"), "bytes of LDS of 65536; use a smaller tile"),
    (entry("tile: 256x256x32, waves: 1x1"), "use a smaller tile or more waves"),
    (
        entry("tile: 128x128x256, dtypes: fp8, instruction: mfma_16x16x128"),
        "entry 1: gfx942 has no mfma_16x16x128 for fp8, only mfma_16x16x32",
    ),
    ("kernels:\n\t- tile: 64x64x64", "line 2, column 1"),
    ("kernels: !!python/name:print ''", "tags such as !!int are not allowed"),
    ("# caf\xe9\nkernels: []".encode("latin-1"), "save it as UTF-8"),
    ("", "the file is empty"),
    ("#" * (2 << 20), "larger than the limit"),
    ("[" * 100, "nested deeper than the limit"),
    ("&self [*self]", "with aliases expanded"),
    (ALIASES, "with aliases expanded"),
    (SWEEP, "more than the limit of 20000 kernels"),
]


@pytest.mark.parametrize(("text", "cause"), MISTAKES, ids=[cause for _, cause in MISTAKES])
def test_a_mistake_is_named_with_its_file(file, text, cause):
    path = file(text)
    with pytest.raises(ConfigError) as error:
        planned(path)
    assert path.name in str(error.value)
    assert cause in str(error.value)


def test_only_an_entry_that_fits_nowhere_is_warned_of(file, capsys):
    path = file("""kernels:
      - {tile: 64x64x64}
      - {tile: 100x64x64}
      - {tile: 128x128x256}  # it fits gfx1250 alone
      - {tile: 64x64x64, instruction: wgmma}""")
    planned(path, "gfx942", "gfx1250")
    [warning] = capsys.readouterr().err.splitlines()
    assert "entry 2 is left out: tile M is 100" in warning


def test_the_schema_takes_our_configs_and_refuses_mistakes():
    schema = json.loads((ROOT / "docs" / "config.schema.json").read_text())
    for path in (ROOT / "configs" / "kernels").iterdir():
        jsonschema.validate(yaml.safe_load(path.read_text()), schema)
    for keys in ("tile: [1, 2]", "tile: [1, 2, 3], dtypes: [f61]", "tile: [1, 2, 3], wave: 1"):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(yaml.safe_load(entry(keys)), schema)


WORDS = [
    *"[]{}:,-&*#|>'\"\n\t\0?;%@x",
    *("", "0", "1", "3", "48", "4096", "1e9", "0x", "9" * 5000, "null", "2001-13-45", "<<", "= "),
    *("&a ", "*a", "!!set ", "---", "\xb2", "i8", "fp8", "f32", "any", "ccc"),
]


def mutated(text, seed):
    chance = random.Random(seed)
    for _ in range(chance.randint(1, 2)):
        ends = [i for i, letter in enumerate(text) if letter in "[ ,\n"]
        i = chance.randrange(len(ends) - 1)
        start, end = chance.choice([(ends[i] + 1, ends[i + 1]), (ends[i], ends[i])])
        text = text[:start] + chance.choice(WORDS) + text[end:]
    return text


@pytest.mark.parametrize(
    ("read", "text"),
    [(planned, CLEAN), (shape_files.read, SHAPES), (shape_files.read, LOG), (tuned.load, TUNED)],
    ids=["config", "shapes", "log", "tuned"],
)
def test_fuzzed_input_is_read_or_refused(file, read, text):
    refused = 0
    for seed in range(1000):
        try:
            read(file(mutated(text, seed)))
        except ConfigError:
            refused += 1
    assert 0 < refused < 1000


def drawn_entry(chance):
    def sizes(count, *values):
        return chance.choices(values, k=count)

    optional = {
        "ops": ["grouped"],
        "layouts": [chance.choice(names.LAYOUTS)],
        "memory_ops": [chance.choice(kernel_sets.MEMORY_OPS)],
        "waves": sizes(2, 1, 2, 2, 3, 4, 8, 32),
        "pipeline": chance.choice(PIPELINES),
        "epilogue": "direct",
        "output": chance.choice(names.OUTPUTS),
        "blocks_per_cu": chance.randint(1, 32),
        "stages": chance.randint(1, 9),
        "cluster": sizes(2, 1, 2, 3, 4),
    }
    tile = sizes(3, 1, 8, 16, 24, 32, 48, 64, 64, 96, 128, 128, 256, 4096)
    chosen = chance.sample(sorted(optional), chance.randint(0, 3))
    return {"tile": tile, "dtypes": [chance.choice([*names.DTYPES])]} | {
        k: optional[k] for k in chosen
    }


def test_any_well_formed_entry_is_rendered_or_pruned(file, tmp_path):
    chance = random.Random(0)
    path = file(json.dumps({"kernels": [drawn_entry(chance) for _ in range(200)]}))
    one_of_each = {hardware.architecture(n).family: n for n in hardware.architecture_names()}
    manifest = emit.generate(planner.Request(tuple(one_of_each.values()), path), tmp_path / "out")
    for library in manifest["architectures"].values():
        assert library["pruned"]
        assert any(kernel["source"] == path.name for kernel in library["kernels"])


def listed(capsys, *options):
    assert cli.main(["list", "--arch=gfx942", "--json", *map(str, options)]) == 0
    output = capsys.readouterr()
    kernels = json.loads(output.out)["architectures"]["gfx942"]["kernels"]
    return {kernel["name"] for kernel in kernels}, output.err


def test_every_config_counts_and_may_add_to_the_defaults(tmp_path, capsys):
    first, second = tmp_path / "a" / "my.yaml", tmp_path / "b" / "my.yaml"
    for path, keys in ((first, "tile: 96x64x64"), (second, "tile: 32x96x64, dtypes: i8")):
        path.parent.mkdir()
        path.write_text(entry(keys))
    alone = [listed(capsys, "--config", path)[0] for path in (first, second)]
    assert listed(capsys, "--config", first, "--config", second) == (alone[0] | alone[1], "")
    added, _ = listed(capsys, "--config", first, "--with-defaults")
    assert added == alone[0] | listed(capsys)[0] != listed(capsys)[0]


def test_configs_share_their_epilogues_unless_they_disagree(tmp_path, capsys):
    tiles, double, triple = (tmp_path / name for name in "abc")
    tiles.write_text(entry("tile: 96x64x64"))
    double.write_text("epilogues: {times: {expression: 2 * acc}}")
    triple.write_text("epilogues: {times: {expression: 3 * acc}}")
    kernels, _ = listed(capsys, "--config", double, "--config", tiles)
    assert any("96x64x64" in name and name.endswith("_with_times") for name in kernels)
    with pytest.raises(ConfigError, match="define the epilogue times differently"):
        planned((double, triple))
