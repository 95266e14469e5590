"""The sweep must catch each mistake that a pipeline could make.

A mutation applies at one place of the source at a time: at each with --full, else at the last.
"""

import re

import pytest

import harness
import planting
import sweep
from gemmsmith_codegen.config.names import PIPELINES

pytestmark = pytest.mark.slow

SUBJECTS = {
    "single": ("gfx942", {"pipeline": "single"}),
    "double": ("gfx942", {"pipeline": "double"}),
    "prefetch": ("gfx942", {"pipeline": "prefetch"}),
    "prefetch in stages": ("gfx942", {"pipeline": "prefetch", "stages": 2}),
    "streamed": ("gfx942", {"pipeline": "streamed"}),
    "ring": ("gfx950", {"pipeline": "ring", "stages": 3}),
    "pingpong": ("gfx950", {"pipeline": "pingpong", "waves": [2, 4], "stages": 3}),
    "lockstep": ("gfx950", {"pipeline": "lockstep", "stages": 3}),
    "tensor ring": ("gfx1250", {"pipeline": "ring", "stages": 4}),
    "wgmma": ("sm_90", {"pipeline": "wgmma"}),
    "transposed": ("sm_90", {"pipeline": "wgmma", "waves": [1, 4]}),
    "skinny": ("gfx942", {"pipeline": "skinny", "k_waves": 2, "tile": [16, 16, 128]}),
    "flat": ("gfx942", {"pipeline": "flat", "blocks_per_cu": 2}),
}
FORMS = {
    "dense": {"dtypes": ["f16"], "tile": [64, 64, 64]},
    "scaled groups": {"ops": ["grouped"], "dtypes": ["fp8"], "scales": "blocks"},
    "weights": {"ops": ["grouped"], "dtypes": ["f16"], "weights": ["int4"]},
    "pieces": {"dtypes": ["bf16x3"], "tile": [64, 64, 64]},
    "mx": {"dtypes": ["fp8"], "scales": "mx"},
}
ONE_STAGE, TWO_STAGES = ("single", "prefetch", "prefetch in stages"), ("double", "streamed")
STAGED, COPIED = (*ONE_STAGE, *TWO_STAGES), ("ring", "pingpong", "lockstep", "tensor ring")
TILED, WGMMA, ALL = (*STAGED, *COPIED), ("wgmma",), tuple(set(SUBJECTS) - {"flat"})
LOADED, TRANSPOSED = ("single", "skinny"), ("transposed",)  # the ways of quantised weights
SKINNY, FLAT, SCALED = ("skinny",), ("flat",), (*TILED, *WGMMA)


def one_more(match):
    return f"{match[1]}{int(match[2]) + 1}"


def other_stage(match):
    return f"{match[1]}{int(match[2] == '0')}"


# A kind of mistake, the subjects and the form that it is planted in, a pattern, its replacement.
MUTATIONS = [
    ("wrong K tile", STAGED, "dense", r"(\b[ab]\.load\(k\.at\()tile", r"\g<1>0"),
    ("wrong K tile", COPIED, "dense", r"(copy_whole\([ab]\d, k\.at\()tile", r"\g<1>0"),
    ("wrong K tile", WGMMA, "dense", r"(\b[ab]\.load<.*, )tile", r"\1min(tile, 6)"),
    ("wrong stage", ONE_STAGE, "dense", r"(read\((?:back|fragments), a0, b0, )\w+", r"\g<1>0"),
    ("wrong stage", TWO_STAGES, "dense", r"(wave\.read\(\w+, a)(\d)", other_stage),
    ("wrong stage", COPIED, "dense", r"(wave\.read\(\w+, \{a)(\d)", other_stage),
    ("wrong stage", WGMMA, "dense", r"(acc\[i\], )ring\.offset\(\)", r"\g<1>0"),
    ("wrong K tile", SKINNY, "dense", r"(\b[ab]\.load\(.*i64\{)tile", r"\g<1>0"),
    ("wrong stage", SKINNY, "dense", r"(b_steps\[)step(\]\.operand)", r"\g<1>0\2"),
    ("dropped tail", SKINNY, "dense", r"k\.tail \* 2", "(k.tail - 8) * 2"),
    ("wait short", SKINNY, "dense", r"(?m)^ {4}barrier\(\);", ""),
    ("wait short", TRANSPOSED, "dense", r"warpgroup_barrier\(warp_ / 4\);", "wave_sync();"),
    ("wrong stage", TRANSPOSED, "dense", r"next_ \^= Pass::kBytes;", ""),
    ("wrong group", SKINNY, "dense", r"matrix\(kB, work\)", "matrix(kB, Work{})"),
    ("wrong K tile", FLAT, "dense", r"(step\(Constant<false>\{\}, )k", r"\g<1>0"),
    ("wrong stage", FLAT, "dense", r"b\(\)\.load\(\);", r"if (index == block_id()) \g<0>"),
    ("dropped tail", FLAT, "dense", r"step\(Constant<true>\{\}, whole\);", ""),
    ("dropped tail", FLAT, "dense", r"move_ends\(column, first, chunk\);", "{}"),
    ("wait short", FLAT, "dense", r"(?m)^ {4}barrier\(\);", ""),
    ("swapped scale", FLAT, "dense", r"\*= d_\.alpha", "*= -d_.alpha"),
    ("wrong group", FLAT, "dense", r"(lds \+ )matrix( \* input\.lines)", r"\g<1>0\2"),
    ("dropped tail", TILED, "dense", r"k\.full, k\.tail", "k.full, max(k.tail - 16, 0)"),
    (
        "dropped tail",
        WGMMA,
        "dense",
        r"(k_tiles\(const .*ceil_div\()work\.depth",
        r"\1work.depth - 1",
    ),
    ("wait short", STAGED, "dense", r"(?m)^ {6}barrier\(\);", ""),
    # The wait with a comment is in the tensor data mover's copier, which gfx950 does not use.
    ("wait short", COPIED, "dense", r"(wait_for_copies<)(\d+)(?=>\(\);\n)", one_more),
    ("wait short", ("tensor ring",), "dense", r"(wait_for_copies<)(0)(?=>\(\); +//)", one_more),
    ("wait short", WGMMA, "dense", r"(commit\(\);\s+wgmma_wait<)(1)", one_more),
    ("wait short", WGMMA, "scaled groups", r"(< Count \? .*wgmma_wait<)(0)", one_more),
    ("wait short", WGMMA, "scaled groups", r"(< Count \? wgmma_wait<)(1)", one_more),
    ("wait short", WGMMA, "dense", r"(?m)^ +wait_until_empty\(\);", ""),
    ("swapped scale", ALL, "dense", r"with_operand\(kScaleA, half", "with_operand(kScaleB, half"),
    ("swapped scale", TILED, "scaled groups", r"b_\.at\(j, wave_", "a_.at(j, wave_"),
    ("swapped scale", TILED, "scaled groups", r"at\(turn_\+\+\) \*", "at(turn_) *"),
    ("swapped scale", COPIED, "mx", r"min\(tiles_\.at\(turn_\+\+\)", "min(int(turn_++)"),
    ("swapped scale", COPIED, "mx", r"(front\(\)\.)a(\[step\])", r"\1b\2"),
    ("swapped scale", WGMMA, "scaled groups", r"\+ 8 \* row\)", "+ 8 * (1 - row))"),
    ("swapped scale", WGMMA, "scaled groups", r"address\(b_, 0, tile\)", "address(b_, 0, 0)"),
    ("wrong group", TILED, "scaled groups", r"matrix\(kB, work\)", "matrix(kB, Work{})"),
    ("wrong group", WGMMA, "scaled groups", r"(layer_\(.*)work\.group", r"\g<1>0"),
    ("wrong group", SCALED, "scaled groups", r"(whole = \w+\.matrix\(operand, )work", r"\1Work{}"),
    ("wrong K tile", LOADED, "weights", r"u64\{first_k_ \+ k\}", "u64{first_k_}"),
    ("swapped scale", LOADED, "weights", r"u64\{\(first_k_ \+ k\) >> shift_\}", "u64{0}"),
    ("swapped scale", LOADED, "weights", r"\(k >> shift_\) \* group_stride_", "0"),
    ("wrong group", LOADED, "weights", r"matrix\(kBlocksB, work\)", "matrix(kBlocksB, Work{})"),
    ("swapped scale", TRANSPOSED, "weights", r"\+ 8 \* half\)", "+ 8 * (1 - half))"),
    ("swapped scale", TRANSPOSED, "weights", r"k >> shift_, layer_", "0, layer_"),
    ("wrong group", TRANSPOSED, "weights", r"(layer_\(.*\[kB\].*)work\.group", r"\g<1>0"),
    ("wait short", TRANSPOSED, "weights", r"(multiply\(1\);\s+wgmma_wait<)(1)", one_more),
    ("wait short", TRANSPOSED, "weights", r"(dequantise\(0\);\s+wgmma_wait<)(0)", one_more),
    ("wrong group", TILED, "scaled groups", r"(matrix_\(\w+\.matrix\(operand, )work", r"\1Work{}"),
    ("wrong stage", WGMMA, "pieces", r"multiply\(kLow, kHigh\)", "multiply(kLow, kLow)"),
    ("wrong stage", WGMMA, "pieces", r"multiply\(kHigh, kLow\)", "multiply(kLow, kLow)"),
    ("wait short", WGMMA, "pieces", r"(kHigh\);\s+wgmma_wait<)(\d)", one_more),
    ("wrong K tile", ("ring",), "pieces", r"kLow(, kHigh)?>", r"kMiddle\1>"),
]
CASES = [
    pytest.param(subject, form, marks=harness.needs(SUBJECTS[subject][0]))
    for subject in SUBJECTS
    for form in FORMS
    if any(subject in subjects and form == own for _, subjects, own, _, _ in MUTATIONS)
]


@pytest.fixture(scope="module")
def planter(tmp_path_factory):
    return planting.Planter(tmp_path_factory)


def survives(planter, source):
    simulator = planter.simulator(source)
    try:
        sweep.check_kernel(simulator, planter.manifest)
    except AssertionError:
        return False
    except RuntimeError as error:
        if "the simulator stopped" in str(error):
            return False
        raise
    return True


def test_each_pipeline_gets_each_kind_of_mistake():
    planted = {
        (kind, SUBJECTS[subject][1]["pipeline"])
        for kind, subjects, *_ in MUTATIONS
        for subject in subjects
    }
    assert planted == {(kind, pipeline) for kind, _ in planted for pipeline in PIPELINES}


@pytest.mark.parametrize(("subject", "form"), CASES)
def test_no_mutant_survives(planter, subject, form):
    architecture, entry = SUBJECTS[subject]
    depth = 256 if subject in COPIED else 128  # a K tile of two instructions
    entry = {"tile": [64, 64, depth], **FORMS[form], **entry}
    if (subject, form) == ("skinny", "weights"):
        entry["tile"] = [16, 16, 256]
    source = planting.with_headers(planter.generate(architecture, entry))
    assert survives(planter, source)
    survivors = []
    for kind, subjects, own, pattern, replacement in MUTATIONS:
        if subject not in subjects or own != form:
            continue
        places = list(re.finditer(pattern, source))
        assert places, pattern
        for place in places if harness.RUN.full else places[-1:]:
            text = replacement(place) if callable(replacement) else place.expand(replacement)
            if survives(planter, source[: place.start()] + text + source[place.end() :]):
                survivors.append(f"{kind}: {source[place.start() - 80 : place.end()]} -> {text}")
    assert not survivors, "\n".join(survivors)


@harness.needs("gfx1250")
def test_a_ring_that_reloads_its_first_tile(planter):
    entry = {"dtypes": ["f16"], "tile": [128, 128, 64], "pipeline": "ring"}
    source, count = re.subn(
        r"(copy_whole\(\w+, k\.at\()tile", r"\g<1>0", planter.generate("gfx1250", entry)
    )
    assert count > 0
    assert not survives(planter, source)
