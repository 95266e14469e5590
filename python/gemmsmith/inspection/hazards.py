"""How far apart dependent instructions must be, where the hardware has no interlock.

The figures are those of LLVM's GCNHazardRecognizer. Each function gives the distance that
`second` needs from `first`, which is 0 if they are independent.
"""

import re

from gemmsmith.inspection.code_object import Instruction


def wait_states(each: Instruction) -> int:
    return each.immediate + 1 if each.opcode == "s_nop" else 1


def vector_slots(each: Instruction) -> int:
    return int(each.opcode.startswith("v_"))


def after_mfma(first: Instruction, second: Instruction, family: str) -> int:
    d, _, _, c = first.operands[:4]
    if second.registers.isdisjoint(d) and second.writes.isdisjoint(c):
        return 0
    passes = _passes(first, family)
    # In wait states beyond the passes: for any use of D, for D as another MFMA's C, and for a
    # write to C. From CDNA3 on, f32 inputs do not go through the XDL pipeline.
    if family == "cdna1":
        use, as_c, overwrite = -1 if second.writes & d else 2, 2 - passes, -3
    elif family == "cdna2":
        use, as_c, overwrite = 3, 0, -1
    elif re.search(r"\d_f32$", first.opcode):
        use, as_c, overwrite = 2, 0, -passes
    else:
        use, as_c, overwrite = (4, 2, -1) if family == "cdna4" else (3, 1, -1)

    if second.kind != "matrix":
        return passes + (use if second.registers & d else overwrite)
    if d & (second.operands[1] | second.operands[2]):
        return 4 if family == "cdna1" else passes + use
    is_forwarded = second.operands[3] == d and second.opcode == first.opcode
    return passes + as_c if d & second.operands[3] and not is_forwarded else 0


def _passes(mfma: Instruction, family: str) -> int:
    """The MFMA's latency in passes of four cycles each."""
    passes = 8 if "_16x16x" in mfma.opcode else 16
    if family in ("cdna1", "cdna2") or re.search(r"\d_f(32|64)$", mfma.opcode):
        return passes
    # Formats 0 and 1 are the 8-bit ones, and the default is 0.
    has_8_bits = len(re.findall(r"(?:cbsz|blgp):[2-4]", mfma.text)) < 2
    return passes if "f8f6f4" in mfma.opcode and has_8_bits else passes // 2


def after_valu(first: Instruction, second: Instruction, family: str) -> int:
    """The distance from a VALU write to an MFMA's read. On CDNA1, AGPR moves count as MFMAs."""
    is_cdna1 = family == "cdna1"
    if is_cdna1 and re.match("ds_|buffer_|global_|flat_|scratch_", second.opcode):
        sources = second.operands[bool(second.writes) :]
        is_read = any(first.writes & source for source in sources)
        return 2 if is_read and first.opcode.startswith("v_accvgpr_read") else 0
    if not second.opcode.startswith(("v_mfma", "v_accvgpr") if is_cdna1 else "v_mfma"):
        return 0
    if first.opcode.startswith("v_cmpx"):
        return 0 if second.opcode.startswith("v_accvgpr_read") else 4
    slots = [slot for slot, source in enumerate(second.operands) if slot and first.writes & source]
    if slots and is_cdna1 and first.opcode.startswith("v_accvgpr_write"):
        return 1 if slots == [3] else 3  # 3 is C
    return 2 if slots else 0


def after_wide_store(first: Instruction, second: Instruction, family: str) -> int:
    """The store reads its data late. An SGPR offset delays the next instruction by one state."""
    is_buffer = first.opcode.startswith("buffer_")
    data = first.operands[0 if is_buffer else 1]
    if not (second.opcode.startswith("v_") and second.writes & data):
        return 0
    has_sgpr_offset = is_buffer and re.search(r"\], s\d", first.text) is not None
    return 1 + (family in ("cdna3", "cdna4")) - has_sgpr_offset


def after_wmma(first: Instruction, second: Instruction, family: str) -> int:
    """On CDNA5, other vector instructions run while a WMMA still reads and writes."""
    slots = _coexecution_slots(first) if family == "cdna5" else 0
    d, a, b, c = first.operands[:4]
    if second.kind == "matrix":
        return slots + 1 if d & (second.operands[1] | second.operands[2]) else 0
    is_dependent = second.registers & d or second.writes & (a | b | c)
    return slots if is_dependent and second.opcode.startswith("v_") else 0


def _coexecution_slots(wmma: Instruction) -> int:
    if wmma.opcode.endswith("x4_f32"):
        return 0
    if re.search("x64_[bf][fp]8", wmma.opcode) or wmma.text.count("MATRIX_FMT_FP4") == 2:
        return 1
    return 8 if wmma.opcode.endswith("iu8") else 4


def after_dpp(first: Instruction, second: Instruction, _family: str) -> int:
    """LLVM has no figure. This one was found by trial on a gfx1150."""
    return 26 if len(second.dual_issue_parts) > 1 and first.writes & second.registers else 0
