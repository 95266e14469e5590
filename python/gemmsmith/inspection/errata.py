"""The rules that AMD code must obey and that some clang breaks, checked on the disassembly.

Numbers are LLVM's pull requests and issues. The workarounds are in cmake/errata.cmake and
kernels/gemmsmith/target/errata.hpp.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gemmsmith.inspection import code_object, flow, hazards
from gemmsmith.inspection.code_object import Instruction
from gemmsmith_codegen.config import hardware

# Takes the code and its family; yields each offending instruction's index and its fault.
Check = Callable[[list[Instruction], str], Iterable[tuple[int, str]]]

_MFMA = ("cdna1", "cdna2", "cdna3", "cdna4")
_WMMA = ("rdna3", "rdna4", "cdna5")
_MAX_TENSOR_COPIES = 11


@dataclass(frozen=True)
class Rule:
    name: str
    families: tuple[str, ...]
    check: Check


@dataclass(frozen=True)
class Violation:
    rule: str
    instruction: str
    cause: str

    def __str__(self) -> str:
        return f"{self.rule}: `{self.instruction}` {self.cause}"


def check_folder(folder: Path, architecture: str) -> dict[str, list[Violation]]:
    """The built kernels and helpers that break a rule. One that was left out is an empty file."""
    family = hardware.architecture(architecture).family
    return {
        path.stem: found
        for path in sorted((folder / architecture).glob("*.hsaco"))
        if path.stat().st_size and (found := violations(code_object.disassemble(path), family))
    }


def violations(code: list[Instruction], family: str) -> list[Violation]:
    return [
        Violation(rule.name, code[index].text, cause)
        for rule in RULES
        if family in rule.families
        for index, cause in dict(rule.check(code, family)).items()
    ]


def _forbid(is_wrong: Callable[[Instruction], object], cause: str) -> Check:
    return lambda code, _: ((i, cause) for i, each in enumerate(code) if is_wrong(each))


def _search(find: Callable[[list[Instruction]], Iterable[int]], cause: str) -> Check:
    return lambda code, _: ((i, cause) for i in find(code))


def _keep_apart(
    first: str,
    needed: Callable[[Instruction, Instruction, str], int],
    longest: int,
    length: Callable[[Instruction], int] = hazards.wait_states,
) -> Check:
    """Follows every path from the opcodes that match `first`, as far as `longest`."""
    unit = length.__name__.replace("_", " ")

    def check(code: list[Instruction], family: str) -> Iterator[tuple[int, str]]:
        for start, each in enumerate(code):
            if re.match(first, each.opcode):
                for index, distance in flow.following(code, start, longest, length).items():
                    if distance < (least := needed(each, code[index], family)):
                        yield index, f"has {distance} of {least} {unit} after `{each.text}`"

    return check


def _sources_share_parity(each: Instruction) -> bool:
    if "::" not in each.text:
        return False
    x, y = (half.operands[1:3] for half in each.dual_issue_parts)
    pairs = (itertools.product(*slot) for slot in zip(x, y, strict=False))
    return any(a != b and (a[1] - b[1]) % 2 == 0 for a, b in itertools.chain(*pairs))


def _scale_is_scalar(each: Instruction) -> bool:
    return each.opcode.startswith("v_mfma_scale") and not re.search(r", v\d+, v\d+\b", each.text)


def _ors_scalar_into_upper_half(each: Instruction) -> bool:
    """Disassemblers spell the upper half in two ways."""
    is_upper = re.match(r"v_or_b16 (v\d+\.h|.*op_sel:\[\d,\d,1)", each.text)
    return bool(is_upper) and not all(each.operands[1:3])


def _f64_pair_reads_last_register(each: Instruction) -> bool:
    """A wave's registers come in granules of 16, so its last is the last of a granule."""
    if not re.match(r"v_dual_\w+_f64", each.opcode):
        return False
    return any(
        number % 16 == 15
        for source in each.dual_issue_parts[1].operands[1:]
        for _, number in source
    )


def _entry_prologue(code: list[Instruction], _family: str) -> Iterator[tuple[int, str]]:
    """The first vector instructions are v_nop and a memory access outside any clause."""
    vector = r"v_|ds_|(buffer|global|flat|scratch|tensor)_|s_(c?branch|endpgm)"
    entry = [i for i, each in enumerate(code) if re.match(vector, each.opcode)][:2]
    # A prefetch with no scalar base takes its address from undefined registers, and faults.
    wanted = ["v_nop", r"global_wb|global_prefetch_b8 v\d+[^,]*, s\["]
    for index in entry:
        found = next((text for text in wanted if re.match(text, code[index].text)), None)
        if found is None or (index > 0 and code[index - 1].opcode == "s_clause"):
            yield index, "comes before a v_nop and an unclaused prefetch from a scalar base"
            return
        wanted.remove(found)


def _dropped_bank_switches(code: list[Instruction]) -> Iterator[int]:
    for index, (first, second) in enumerate(itertools.pairwise(code), 1):
        if second.opcode == "s_set_vgpr_msb" and re.match(r"s_setreg.*_MODE", first.text):
            yield index


RULES = (
    Rule(
        "barrier-wait",
        _MFMA + _WMMA,
        _search(flow.unwaited_barriers, "can be reached with LDS writes in flight"),
    ),
    # Clang looks back only 19 states (222040), and along only one path to each block.
    Rule("mfma-result", _MFMA, _keep_apart("v_mfma", hazards.after_mfma, 20)),
    Rule("mfma-operand", _MFMA, _keep_apart("v_(?!mfma)", hazards.after_valu, 4)),
    # 197267, 203770
    Rule("wide-store", _MFMA, _keep_apart(r"\w+_store_dwordx[34]", hazards.after_wide_store, 2)),
    # ROCm/rocMLIR 2459
    Rule(
        "packed-f32",
        ("cdna4",),
        _forbid(
            lambda each: re.match(r"v_pk_(add|mul|fma)_f32 .*op_sel:\[0,1", each.text),
            "can read zero for its low half while an MFMA runs",
        ),
    ),
    # 158117
    Rule(
        "mfma-scale",
        ("cdna4",),
        _forbid(_scale_is_scalar, "reads the wrong bits of a scale that is in no vector register"),
    ),
    # Clang overlooks dual issue (183573), transcendentals (186269) and writes to C (222932).
    Rule("wmma-result", _WMMA, _keep_apart("v_wmma", hazards.after_wmma, 9, hazards.vector_slots)),
    # 220348
    Rule(
        "dual-issue-parity",
        ("rdna3",),
        _forbid(_sources_share_parity, "can read a stale value: two sources have the same parity"),
    ),
    # ROCm/aotriton 183
    Rule("dual-issue-dpp", ("rdna3",), _keep_apart(r"v_\w+_dpp", hazards.after_dpp, 26)),
    # 220843; disabling 16-bit register halves also avoids the race of 16-bit loads in 157795.
    Rule(
        "half-register-or",
        _WMMA,
        _forbid(_ors_scalar_into_upper_half, "may take the wrong half of its scalar operand"),
    ),
    # 224741
    Rule(
        "dual-issue-f64",
        ("cdna5",),
        _forbid(_f64_pair_reads_last_register, "can misread the wave's last register"),
    ),
    # 208467, 209517, 210874, 217215
    Rule("entry-prologue", ("cdna5",), _entry_prologue),
    # LLVM's FeatureNeedsTDMDrain
    Rule(
        "tensor-depth",
        ("cdna5",),
        _search(
            lambda code: flow.tensor_copies_beyond(code, _MAX_TENSOR_COPIES),
            f"can start with {_MAX_TENSOR_COPIES} copies in flight",
        ),
    ),
    # 184904, 209524
    Rule(
        "bank-switch",
        ("cdna5",),
        _search(_dropped_bank_switches, "is dropped, since it follows a write to MODE"),
    ),
    # 175644
    Rule(
        "long-branch",
        ("cdna5",),
        _forbid(lambda each: each.opcode == "s_add_pc_i64", "is broken in the hardware"),
    ),
)
