"""What the compiler makes of AMD kernels: the only measure of their speed that needs no GPU."""

import dataclasses
import json
import math
import re

import pytest

import harness
import sweep
from gemmsmith.inspection import code_object, errata, flow, report
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import epilogues, hardware, names
from gemmsmith_codegen.plan import planner, rules

pytestmark = pytest.mark.slow

FAMILIES = ("gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "gfx1250")
AMD = [name for name in hardware.architecture_names() if name.startswith("gfx")]
# Those that come closest to the limits of registers.
VARIANTS = {
    "gfx942": ("gemm_f16_crr_256x256.*_gated", "gemm_i8_any.*single_with_plain"),
    "gfx950": (
        "gemm_fp8_rcr_128.*_mx_with_gated",
        "grouped_fp4_rcr_256x256.*_mx_with_gated",
        "grouped_fp8_rcr_192x256.*_blocks",
    ),
    "gfx1100": ("gemm_i8_rcr_128.*_blocks_with_plain",),
    "gfx1201": ("grouped_fp8_rcr.*_blocks_with_swiglu",),
    "gfx1250": ("gemm_fp4_rcr_256x256.*_mx", "gemm_fp8_rrr.*_blocks_with_swiglu"),
}
PAIR = """kernels:
  - {ops: &ops [gemm, grouped], dtypes: [f16], tile: [256, 256, 64], waves: [2, 2], instruction: mfma_32x32x8}
  - {ops: *ops, dtypes: [f16], tile: [256, 256, 64], waves: [2, 2], instruction: wmma_16x16x32}
"""  # noqa: E501


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Shared, so that the simulator is compiled once."""
    return tmp_path_factory.mktemp("inspected")


def assert_builds_cleanly(folder, architecture, kernels):
    build.compile_folder(folder, runtime=False)
    assert not build.left_out(folder, architecture)
    for kernel in kernels:
        path = folder / architecture / f"{kernel}.hsaco"
        assert code_object.metadata(path)["private_segment_fixed_size"] == 0, kernel
    assert errata.check_folder(folder, architecture) == {}


@harness.needs("gfx942", "gfx1250")
def test_each_architecture_gets_its_own_instruction(tmp_path):
    config = tmp_path / "pair.yaml"
    config.write_text(PAIR)
    manifest = emit.generate(planner.Request(("gfx942", "gfx1250"), config), tmp_path)
    build.compile_folder(tmp_path, runtime=False)
    for name, opcode in (
        ("gfx942", "v_mfma_f32_32x32x8_f16"),
        ("gfx1250", "v_wmma_f32_16x16x32_f16"),
    ):
        kernels = manifest["architectures"][name]["kernels"]
        own = [kernel for kernel in kernels if kernel["source"] == config.name]
        assert [kernel["op"] for kernel in own] == ["gemm", "grouped"]
        for kernel in own:
            path = tmp_path / name / f"{kernel['name']}.hsaco"
            code = code_object.disassemble(path)
            assert {each.opcode for each in code if each.kind == "matrix"} == {opcode}
            assert code_object.metadata(path)["private_segment_fixed_size"] == 0


def fast_kernels(library):
    """The large tiles, and the small ones with several K tiles in flight.

    All with --full, else the first for each pipeline and way of reading.
    """
    chosen = {}
    for plan in library.plans:
        kernel = plan.kernel
        if plan.body == "flat":  # its loop loads nothing
            continue
        is_large = min(kernel.tile[:2]) >= 128
        is_deep = kernel.layout == "rcr" and (plan.body == "skinny" or plan.in_flight > 1)
        if (is_large or is_deep) and kernel.dtype.name != "f32":
            size = kernel.dtype.precision or kernel.dtype.size
            kind = (kernel.pipeline, is_large and size, sum(kernel.k_major))
            chosen.setdefault(kernel.name if harness.RUN.full else kind, kernel)
    return {kernel.name: kernel for kernel in chosen.values()}


def covered_k_tiles(kernel):
    """Between a load and its wait. A ring waits for a copy within half a K tile of its use."""
    plan = rules.plan_or_reason(kernel)
    if plan.family == "direct_to_lds":  # one of its stages is being read, and so is not in flight
        return max(plan.in_flight - 0.5, 0.5)
    return (kernel.stages or 1) / 2


def other_vector_limit(kernel):
    """For each matrix instruction."""
    if kernel.dtype.is_in_pieces:  # a K tile may branch to an FMA and a move for each accumulator
        return 2.25 * kernel.accumulator_registers / (math.prod(kernel.fragments) * kernel.steps)
    is_large = min(kernel.tile[:2]) >= 128
    return 0.1 if is_large and kernel.dtype.size == 2 and kernel.layout == "rcr" else 0.5


@pytest.mark.parametrize("name", [pytest.param(name, marks=harness.needs(name)) for name in AMD])
def test_main_loops(name, folder):
    if name not in FAMILIES and not harness.RUN.full:
        pytest.skip("a sibling runs with --full")
    (library,) = planner.libraries(planner.Request((name,)))
    kernels = fast_kernels(library)
    helpers = ["upload_list"] + ["reduce_gemm_f32", "reduce_gemm_i32"] * harness.RUN.full
    if any(each.dtype.is_in_pieces for each in kernels.values()):  # they launch two more
        helpers += [
            "split_f32",
            *filter(re.compile("gemm_f32_(rcr_128|any.*single$)").match, library.names),
        ]
    request = planner.Request((name,), only=frozenset([*kernels, *helpers]))
    reports = [each for each in report.inspect(request, folder)[name] if each.name in kernels]
    assert len(reports) == len(kernels) > 0
    for found in reports:
        kernel, loop = kernels[found.name], found.loop
        products = math.prod((*kernel.wave_tile, kernel.tile[2])) // kernel.k_waves
        in_k_tile = products // math.prod(kernel.instruction.shape)
        assert loop.matrix in range(in_k_tile, 5 * in_k_tile, in_k_tile), found
        assert loop.other_vector <= other_vector_limit(kernel) * loop.matrix, found
        assert loop.loads > 0 == loop.narrow_loads, found
        assert loop.load_cover >= in_k_tile * covered_k_tiles(kernel), found
        assert found.bank_conflicts == found.scratch_bytes == 0, found
    assert errata.check_folder(folder, name) == {}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=harness.needs(name)) for name in VARIANTS]
)
def test_variants_need_no_scratch(name, tmp_path):
    """With --full, every variant."""
    formulas = (sweep.PLAIN, sweep.GATED, epilogues.SWIGLU)
    request = planner.Request((name,), epilogues=formulas, scales=names.SCALES)
    kernels = [each.kernel for each in planner.libraries(request)[0].plans]
    variants = [kernel.name for kernel in kernels if kernel.formula or kernel.scales]
    sample = [next(x for x in variants if re.fullmatch(pattern, x)) for pattern in VARIANTS[name]]
    only = frozenset(variants if harness.RUN.full else sample)
    emit.generate(dataclasses.replace(request, only=only), tmp_path)
    assert_builds_cleanly(tmp_path, name, only)


@pytest.mark.parametrize("name", [pytest.param(x, marks=harness.needs(x)) for x in AMD])
def test_flat_kernels(name, tmp_path):
    """With --full, every one. Only the ends of an operand are loaded by elements."""
    if name not in ("gfx942", "gfx1100", "gfx1250") and not harness.RUN.full:
        pytest.skip("runs with --full")
    plans = planner.libraries(planner.Request((name,)))[0].plans
    kernels = [x.kernel for x in plans if x.body == "flat"]
    only = frozenset(x.name for x in (kernels if harness.RUN.full else kernels[1:2]))
    reports = report.inspect(planner.Request((name,), only=only), tmp_path)[name]
    assert [found.scratch_bytes for found in reports] == [0] * len(only) != []
    assert errata.check_folder(tmp_path, name) == {}
    for kernel in only:
        code = code_object.disassemble(tmp_path / name / f"{kernel}.hsaco")
        loads = [each.opcode for each in code if each.kind == "load"]
        narrow = [x for x in loads if not x.endswith(("x4", "b128", "x2", "b64"))]
        assert len(narrow) <= 2 * 8 < len(loads), kernel


def high_registers(listing):
    """Each instruction's, after the first bank switch; a disassembler cannot know them before."""
    lines = listing.partition("s_set_vgpr_msb")[2].splitlines()
    return [found for line in lines if (found := re.findall(r"/\*(v[^*]+)\*/", line))]


@harness.needs("gfx1250")
def test_registers_are_in_the_banks_that_the_compiler_meant(tmp_path, monkeypatch):
    """Its listing names those that it allocated; a disassembly, those that the switches select."""
    # The assembler then runs by itself, and needs the feature that errata.cmake gives the compiler.
    assembler = "+-Xclangas +-target-feature +-Xclangas +-real-true16"
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", f"# +-save-temps {assembler}")
    monkeypatch.chdir(tmp_path)  # the search for a compiler then saves its files too
    request = planner.Request(("gfx1250",), epilogues=(epilogues.SWIGLU,), scales=names.SCALES)
    pattern = ".*" if harness.RUN.full else "gemm_i8_rrr.*_blocks"
    kernels = [each.kernel.name for each in planner.libraries(request)[0].plans]
    only = frozenset(name for name in kernels if re.match(pattern, name))
    emit.generate(dataclasses.replace(request, only=only), tmp_path)
    build.compile_folder(tmp_path, runtime=False)
    compared = 0
    for path in (tmp_path / "gfx1250").glob("*.hsaco"):
        (listing,) = path.parent.glob(f"{path.stem}-*.s")
        meant = high_registers(listing.read_text())
        code = "\n".join(each.text for each in code_object.disassemble(path))
        assert high_registers(code) == meant, path.stem
        compared += len(meant)
    assert compared > 0


@harness.needs("gfx1100")
def test_transposing_tiles_near_the_register_limit(tmp_path):
    config = tmp_path / "tight.yaml"
    entries = [{"dtypes": "f16", "layouts": "crr", "tile": x} for x in ("128x128x64", "192x128x32")]
    config.write_text(json.dumps({"kernels": entries}))
    kernels = [
        each.kernel for each in planner.libraries(planner.Request(("gfx1100",), config))[0].plans
    ]
    only = frozenset(kernel.name for kernel in kernels if kernel.source == config.name)
    emit.generate(planner.Request(("gfx1100",), config, only=only), tmp_path)
    assert len(only) == len(entries)
    assert_builds_cleanly(tmp_path, "gfx1100", only)


@harness.needs("gfx942")
def test_inspect_command(tmp_path, monkeypatch):
    config = tmp_path / "small.yaml"
    config.write_text("kernels: [{dtypes: [f16], tile: [128, 128, 32], instruction: mfma_32x32x8}]")
    options = ("inspect", "--arch", "gfx942", "--config", config, "--out", tmp_path / "out")
    done = harness.cli(*options, "--json")
    assert done.returncode == 0, done.stderr
    first = json.loads(done.stdout)["architectures"]["gfx942"][0]
    mix = [first["loop"][key] for key in ("matrix", "lds_reads", "lds_writes", "loads")]
    assert mix == [16, 8, 4, 4]
    assert first["lds_bytes"] == 2 * 128 * 32 * 2
    assert first["name"] in harness.cli(*options).stdout

    # Built again without its fences, the kernel breaks a rule.
    (tmp_path / "out" / "gfx942" / f"{first['name']}.hsaco").unlink()
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "# +-D__builtin_amdgcn_fence(...)=")
    done = harness.cli(*options, "--json")
    assert done.returncode == 1
    assert f"gfx942/{first['name']} breaks the rule barrier-wait: `s_barrier`" in done.stderr
    assert {each["rule"] for each in json.loads(done.stdout)["violations"]} == {"barrier-wait"}


def test_inspect_refuses_nvidia():
    done = harness.cli("inspect", "--arch", "sm_90")
    assert done.returncode == 1
    assert "AMD code objects" in done.stderr


@pytest.mark.parametrize("name", [pytest.param(x, marks=harness.needs(x)) for x in FAMILIES])
def test_quantised_weights(name, tmp_path):
    """With --full, every kernel. A chunk of weights comes with one narrow load, of its scales."""
    request = planner.Request((name,), weights=names.WEIGHTS)
    kernels = {x.kernel.name: x.kernel for x in planner.libraries(request)[0].plans}
    sample = r"gemm_bf16_rcr_(16x32|128x128).*_int4|gemm_fp8_rcr_128.*_mxfp4"
    only = {x for x, kernel in kernels.items() if kernel.weights}
    if not harness.RUN.full:
        if name not in ("gfx942", "gfx1100", "gfx1250"):
            pytest.skip("runs with --full")
        only = {x for x in only if re.fullmatch(sample, x)}
    emit.generate(dataclasses.replace(request, only=frozenset(only)), tmp_path)
    assert_builds_cleanly(tmp_path, name, only)
    for kernel in (kernels[x] for x in only if kernels[x].layout == "rcr"):
        loop = flow.main_loop(code_object.disassemble(tmp_path / name / f"{kernel.name}.hsaco"))
        assert kernel.scales or 0 < 2 * loop.narrow_loads < loop.loads, kernel.name
        assert loop.load_cover >= loop.matrix / 8, kernel.name
