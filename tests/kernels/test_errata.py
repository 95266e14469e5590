"""Each rule of inspection/errata.py can fail, and no kernel breaks one."""

import dataclasses
import re

import pytest

import harness
from gemmsmith.inspection import code_object, errata
from gemmsmith.libraries import build
from gemmsmith_codegen import emit
from gemmsmith_codegen.config import epilogues, hardware, names
from gemmsmith_codegen.errors import BuildError
from gemmsmith_codegen.plan import planner

pytestmark = pytest.mark.slow

AMD = [name for name in hardware.architecture_names() if name.startswith("gfx")]
PROLOGUE = "v_nop; global_prefetch_b8 v0, s[64:65] scope:SCOPE_SE; "
COPY = "tensor_load_to_lds s[0:3], s[4:11]; "
SET_MODE = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 25, 1), 1; "
F8F6F4 = "v_mfma_scale_f32_32x32x64_f8f6f4 v[0:15], v[16:23], v[24:31], v[0:15], v32, v32"
F16 = "v_mfma_f32_16x16x16_f16 v[0:3], v[4:5], v[6:7], v[8:11]"
F32 = "v_mfma_f32_16x16x4_f32 v[0:3], v4, v6, v[8:11]"
CDNA1 = "v_mfma_f32_32x32x8f16 a[0:15], v[4:5], v[6:7], a[16:31]"
WMMA = "v_wmma_f32_16x16x32_f16 v[0:7], v[8:15], v[16:23], v[24:31]"
READ = "v_mov_b32_e32 v40, v3"
STORE = "buffer_store_dwordx4 v[0:3], v8, s[4:7], {} offen"


def broken_rules(listing, family):
    """Semicolons separate the listing's instructions and labels."""
    lines = [line.strip() for line in f"{listing}; s_endpgm".split(";")]
    text = "\n".join(f"<{x[:-1]}>:" if x.endswith(":") else f"\t{x}" for x in lines if x)
    return {each.rule for each in errata.violations(code_object.parse(text), family)}


# The rule, a family, two instructions, and the distance that LLVM keeps between them.
DISTANCES = [
    ("mfma-result", "cdna4", F8F6F4, READ, 20),
    ("mfma-result", "cdna4", f"{F8F6F4} cbsz:4", READ, 20),
    ("mfma-result", "cdna4", f"{F8F6F4} cbsz:4 blgp:4", READ, 12),
    ("mfma-result", "cdna4", F16, "ds_write_b32 v40, v2", 8),
    ("mfma-result", "cdna3", F16, READ, 7),
    ("mfma-result", "cdna3", F16, "ds_read_b32 v1, v40", 7),
    ("mfma-result", "cdna3", F16, "v_mov_b32_e32 v9, 0", 3),
    ("mfma-result", "cdna3", F16, "v_mfma_f32_16x16x16_f16 v[12:15], v[0:1], v[6:7], 0", 7),
    ("mfma-result", "cdna3", F16, "v_mfma_f32_16x16x16_f16 v[12:15], v[6:7], v[6:7], v[2:5]", 5),
    ("mfma-result", "cdna3", F32, READ, 10),
    ("mfma-result", "cdna2", "v_mfma_f32_16x16x16f16 v[0:3], v[4:5], v[6:7], 0", READ, 11),
    ("mfma-result", "cdna1", CDNA1, "v_accvgpr_read_b32 v0, a15", 18),
    ("mfma-result", "cdna1", CDNA1, "v_accvgpr_write_b32 a15, v0", 15),
    ("mfma-result", "cdna1", CDNA1, "v_accvgpr_write_b32 a16, v0", 13),
    ("mfma-operand", "cdna3", "v_mov_b32_e32 v5, 0", F16, 2),
    ("mfma-operand", "cdna3", "v_cmpx_gt_i32_e32 vcc, 0, v40", F16, 4),
    ("mfma-operand", "cdna1", "v_accvgpr_write_b32 a16, v0", CDNA1, 1),
    ("mfma-operand", "cdna1", "v_accvgpr_write_b32 a1, v0", "v_accvgpr_read_b32 v1, a1", 3),
    ("mfma-operand", "cdna1", "v_accvgpr_read_b32 v1, a1", "ds_write_b32 v0, v1", 2),
    ("wide-store", "cdna2", "global_store_dwordx4 v[8:9], v[0:3], off", "v_mov_b32 v3, 0", 1),
    ("wide-store", "cdna3", STORE.format(0), "v_mov_b32 v3, 0", 2),
    ("wide-store", "cdna4", STORE.format("s8"), "v_mov_b32 v3, 0", 1),
    ("wmma-result", "cdna5", WMMA, READ, 4),
    ("wmma-result", "cdna5", WMMA, "v_dual_mov_b32 v40, 0 :: v_dual_mov_b32 v9, 0", 4),
    ("wmma-result", "cdna5", WMMA, "v_mov_b32_e32 v24, 0", 4),
    ("wmma-result", "cdna5", "v_wmma_i32_16x16x64_iu8 v[0:7], v[8:15], v[16:23], 0", READ, 8),
    ("wmma-result", "cdna5", WMMA, "v_wmma_f32_16x16x32_f16 v[32:39], v[0:7], v[16:23], 0", 5),
    ("wmma-result", "rdna4", WMMA, "v_wmma_f32_16x16x16_f16 v[32:39], v[0:3], v[16:19], 0", 1),
    (
        "dual-issue-dpp",
        "rdna3",
        "v_mov_b32_dpp v3, v0 row_shr:1",
        "v_dual_mov_b32 v4, v3 :: v_dual_mov_b32 v5, 0",
        26,
    ),
]
# The rule, a family, a listing that breaks it, and a similar one that does not.
LISTINGS = [
    (
        "barrier-wait",
        "rdna4",
        "ds_store_b32 v0, v1; s_wait_storecnt_dscnt 0x1; s_barrier_signal -1",
        "ds_store_b32 v0, v1; s_wait_storecnt_dscnt 0x100; s_barrier_signal -1",
    ),
    (
        "barrier-wait",
        "cdna3",
        "ds_write_b32 v0, v1; s_cbranch_scc0 L0; s_waitcnt lgkmcnt(0); L0:; s_barrier",
        "ds_write_b32 v0, v1; ds_read_b32 v2, v0; s_waitcnt lgkmcnt(1); s_barrier",
    ),
    (
        "mfma-result",
        "cdna3",
        f"{F16}; s_cbranch_scc0 L0; s_nop 7; L0:; s_nop 4; {READ}",
        f"{F16}; s_cbranch_scc0 L0; s_nop 7; L0:; s_nop 5; {READ}",
    ),
    (
        "mfma-result",
        "cdna3",
        f"L0:; {READ}; {F16}; s_nop 4; s_cbranch_scc0 L0",
        f"L0:; {READ}; {F16}; s_nop 5; s_cbranch_scc0 L0",
    ),
    (
        "mfma-result",
        "cdna4",
        f"{F16}; v_mfma_f32_16x16x32_f16 v[0:3], v[12:15], v[16:19], v[0:3]",
        f"{F16}; v_mfma_f32_16x16x16_f16 v[0:3], v[12:13], v[16:17], v[0:3]",
    ),
    (
        "wmma-result",
        "cdna5",
        f"{PROLOGUE}{WMMA}; s_nop 7; v_mov_b32_e32 v40, v3",
        f"{PROLOGUE}{WMMA}; v_mov_b32_e32 v40, v3 /*v259*/",
    ),
    (
        "packed-f32",
        "cdna4",
        "v_pk_fma_f32 v[0:1], v[2:3], v[4:5], v[0:1] op_sel:[0,1,0]",
        "v_pk_fma_f32 v[0:1], v[4:5], v[2:3], v[0:1] op_sel:[1,0,0]",
    ),
    ("mfma-scale", "cdna4", F8F6F4.replace("v32, v32", "s80, v32"), F8F6F4),
    ("half-register-or", "rdna3", "v_or_b16 v2.h, v1.l, 0x3c00", "v_or_b16 v2.h, v1.l, v2.h"),
    ("half-register-or", "rdna4", "v_or_b16 v2, v1, s0 op_sel:[0,0,1]", "v_or_b16 v2, v1, s0"),
    (
        "dual-issue-parity",
        "rdna3",
        "v_dual_fmac_f32 v0, v2, v5 :: v_dual_fmac_f32 v1, v3, v7",
        "v_dual_fmac_f32 v0, v2, v5 :: v_dual_fmac_f32 v1, v3, v6",
    ),
    (
        "dual-issue-f64",
        "cdna5",
        f"{PROLOGUE}v_dual_add_f64 v[0:1], v[2:3], v[4:5] :: v_dual_mov_b32 v7, v31",
        f"{PROLOGUE}v_dual_add_f64 v[0:1], v[2:3], v[4:5] :: v_dual_mov_b32 v31, v30",
    ),
    ("entry-prologue", "cdna5", f"{READ}; {PROLOGUE}", f"s_mov_b64 s[64:65], 0; {PROLOGUE}{READ}"),
    ("entry-prologue", "cdna5", "v_nop; s_clause 0x1; global_wb", "global_wb; v_nop"),
    ("entry-prologue", "cdna5", "global_prefetch_b8 v[0:1], off; v_nop", PROLOGUE),
    ("tensor-depth", "cdna5", PROLOGUE + COPY * 12, PROLOGUE + COPY * 11),
    (
        "tensor-depth",
        "cdna5",
        f"{PROLOGUE}L0:; s_wait_tensorcnt 0xb; {COPY}s_cbranch_scc0 L0",
        f"{PROLOGUE}L0:; s_wait_tensorcnt 0xa; {COPY}s_cbranch_scc0 L0",
    ),
    (
        "bank-switch",
        "cdna5",
        f"{SET_MODE}s_set_vgpr_msb 0x40; {PROLOGUE}",
        f"{SET_MODE}s_nop 0; s_set_vgpr_msb 0x40; {PROLOGUE}",
    ),
    ("long-branch", "cdna5", f"{PROLOGUE}s_add_pc_i64 0x20000", f"{PROLOGUE}s_get_pc_i64 s[0:1]"),
]


@pytest.mark.parametrize(("rule", "family", "first", "second", "distance"), DISTANCES)
def test_distances(rule, family, first, second, distance):
    def broken_at(count):
        return broken_rules(f"{PROLOGUE}{first}; {'v_nop; ' * count}{second}", family)

    assert broken_at(distance - 1) == {rule}
    assert broken_at(distance) == set()


@pytest.mark.parametrize(("rule", "family", "wrong", "right"), LISTINGS)
def test_listings(rule, family, wrong, right):
    assert broken_rules(wrong, family) == {rule}
    assert broken_rules(right, family) == set()


def test_every_rule_has_a_case_and_every_family_has_rules():
    assert {case[0] for case in DISTANCES + LISTINGS} == {rule.name for rule in errata.RULES}
    families = {family for rule in errata.RULES for family in rule.families}
    assert families == {hardware.architecture(name).family for name in AMD}


def test_an_instruction_that_cannot_be_read_is_an_error():
    with pytest.raises(BuildError, match="0xffffffff"):
        broken_rules(".long 0xffffffff", "cdna3")


# Kernels that break a rule without the workarounds, or come nearest to it.
SAMPLES = {
    "gfx908": "gemm_f32_any.*_single",
    "gfx90a": "gemm_f16_any_64.*_single|grouped_i8_rcr_32x128.*_s3_blocks",
    "gfx942": "gemm_i8_any.*_single_blocks",
    "gfx950": "gemm_fp8_rcr_128.*_32x32x64_ring_blocks|gemm_fp8_any.*_32x32x64_single",
    "gfx1100": "gemm_f32_any.*_single|reduce_gemm_f32",
    "gfx1250": "gemm_i8_rrr_128.*_blocks_with_swiglu|reduce_gemm_f32|pack_8bit|upload_list",
}


@pytest.mark.parametrize("name", [pytest.param(x, marks=harness.needs(x)) for x in SAMPLES])
def test_kernels_and_helpers_obey(name, tmp_path):
    """With --full, all the default ones. test_disassembly.py checks those that it builds."""
    request = planner.Request((name,), epilogues=(epilogues.SWIGLU,), scales=names.SCALES)
    (library,) = planner.libraries(request)
    candidates = [each.name for each in (*library.helpers, *(x.kernel for x in library.plans))]
    patterns = SAMPLES[name].split("|")
    only = frozenset(next(x for x in candidates if re.fullmatch(each, x)) for each in patterns)
    if harness.RUN.full:
        (defaults,) = planner.libraries(planner.Request((name,)))
        only |= {each.name for each in (*library.helpers, *(x.kernel for x in defaults.plans))}
    emit.generate(dataclasses.replace(request, only=only), tmp_path)
    build.compile_folder(tmp_path, runtime=False)
    assert {x.stem for x in (tmp_path / name).glob("*.hsaco") if x.stat().st_size} == only
    assert errata.check_folder(tmp_path, name) == {}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=harness.needs(name)) for name in ("gfx942", "gfx1201")]
)
def test_bare_barrier_is_found(name, tmp_path):
    config = tmp_path / "single.yaml"
    config.write_text("kernels: [{dtypes: [f16], tile: [64, 64, 64], pipeline: single}]")
    kernel = planner.libraries(planner.Request((name,), config))[0].plans[0].kernel.name
    emit.generate(planner.Request((name,), config, only=frozenset([kernel])), tmp_path)
    path = tmp_path / name / f"{kernel}.hip"
    path.write_text(path.read_text().replace("barrier();", "__builtin_amdgcn_s_barrier();", 1))
    build.compile_folder(tmp_path, runtime=False)
    assert [each.rule for each in errata.check_folder(tmp_path, name)[kernel]] == ["barrier-wait"]


@harness.needs("gfx1100")
def test_dual_issue_is_found_in_a_helper(tmp_path, monkeypatch):
    monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", "# s/-amdgpu-enable-vopd=0/-amdgpu-enable-vopd=1/")
    emit.generate(planner.Request(("gfx1100",), only=frozenset(["reduce_gemm_f32"])), tmp_path)
    build.compile_folder(tmp_path, runtime=False)
    found = errata.check_folder(tmp_path, "gfx1100")["reduce_gemm_f32"]
    assert {each.rule for each in found} == {"dual-issue-parity"}
