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

Code = list[Instruction]
# Takes the code and its family; yields each offending instruction's index and its fault.
Check = Callable[[Code, str], Iterable[tuple[int, str]]]

_MFMA = ("cdna1", "cdna2", "cdna3", "cdna4")
_WMMA = ("rdna3", "rdna4", "cdna5")
_MAX_TENSOR_COPIES = 11
_Find = Callable[[Code], Iterable[int]]
_Test = Callable[[Instruction], object]


@dataclass(frozen=True)
class Rule:
    name: str
    families: tuple[str, ...]
    check: Check


RULES: list[Rule] = []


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


def violations(code: Code, family: str) -> list[Violation]:
    return [
        Violation(rule.name, code[index].text, cause)
        for rule in RULES
        if family in rule.families
        for index, cause in dict(rule.check(code, family)).items()
    ]


def _finds(name: str, families: tuple[str, ...], cause: str) -> Callable[[_Find], None]:
    """Makes a rule of a function that finds the offending instructions."""
    return lambda find: RULES.append(
        Rule(name, families, lambda code, _: ((i, cause) for i in find(code)))
    )


def _forbids(name: str, families: tuple[str, ...], cause: str) -> Callable[[_Test], None]:
    """Makes a rule of a test of one instruction."""
    add = _finds(name, families, cause)
    return lambda is_wrong: add(lambda code: (i for i, x in enumerate(code) if is_wrong(x)))


def _keep_apart(
    name: str,
    families: tuple[str, ...],
    first: str,
    needed: Callable[[Instruction, Instruction, str], int],
    longest: int,
    length: Callable[[Instruction], int] = hazards.wait_states,
) -> None:
    """Adds a rule that follows each path from the opcodes that match `first`, up to `longest`."""
    unit = length.__name__.replace("_", " ")

    def check(code: Code, family: str) -> Iterator[tuple[int, str]]:
        for start, each in enumerate(code):
            if re.match(first, each.opcode):
                for index, distance in flow.following(code, start, longest, length).items():
                    if distance < (least := needed(each, code[index], family)):
                        yield index, f"has {distance} of {least} {unit} after `{each.text}`"

    RULES.append(Rule(name, families, check))


# Clang looks back only 19 states (222040), and along only one path to each block.
_keep_apart("mfma-result", _MFMA, "v_mfma", hazards.after_mfma, 20)
_keep_apart("mfma-operand", _MFMA, "v_(?!mfma)", hazards.after_valu, 4)
# 197267, 203770
_keep_apart("wide-store", _MFMA, r"\w+_store_dwordx[34]", hazards.after_wide_store, 2)
# Clang overlooks dual issue (183573), transcendentals (186269) and writes to C (222932).
_keep_apart("wmma-result", _WMMA, "v_wmma", hazards.after_wmma, 9, hazards.vector_slots)
# ROCm/aotriton 183
_keep_apart("dual-issue-dpp", ("rdna3",), r"v_\w+_dpp", hazards.after_dpp, 26)


@_finds("barrier-wait", _MFMA + _WMMA, "can be reached with LDS writes in flight")
def _unwaited_barriers(code: Code) -> Iterable[int]:
    return flow.unwaited_barriers(code)


@_forbids("packed-f32", ("cdna4",), "can read zero for its low half while an MFMA runs")
def _crosses_halves(each: Instruction) -> object:  # ROCm/rocMLIR 2459
    return re.match(r"v_pk_(add|mul|fma)_f32 .*op_sel:\[0,1", each.text)


@_forbids("mfma-scale", ("cdna4",), "reads the wrong bits of a scale that is in no vector register")
def _scale_is_scalar(each: Instruction) -> bool:  # 158117
    return each.opcode.startswith("v_mfma_scale") and not re.search(r", v\d+, v\d+\b", each.text)


@_forbids("dual-issue-parity", ("rdna3",), "can read a stale value: two sources share a parity")
def _sources_share_parity(each: Instruction) -> bool:  # 220348
    if "::" not in each.text:
        return False
    x, y = (half.operands[1:3] for half in each.dual_issue_parts)
    pairs = (itertools.product(*slot) for slot in zip(x, y, strict=False))
    return any(a != b and (a[1] - b[1]) % 2 == 0 for a, b in itertools.chain(*pairs))


# 220843; disabling 16-bit register halves also avoids the race of 16-bit loads in 157795.
@_forbids("half-register-or", _WMMA, "may take the wrong half of its scalar operand")
def _ors_scalar_into_upper_half(each: Instruction) -> bool:
    """Disassemblers spell the upper half in two ways."""
    is_upper = re.match(r"v_or_b16 (v\d+\.h|.*op_sel:\[\d,\d,1)", each.text)
    return bool(is_upper) and not all(each.operands[1:3])


@_forbids("dual-issue-f64", ("cdna5",), "can misread the wave's last register")
def _f64_pair_reads_last_register(each: Instruction) -> bool:  # 224741
    """A wave's registers come in granules of 16, so its last is the last of a granule."""
    if not re.match(r"v_dual_\w+_f64", each.opcode):
        return False
    sources = each.dual_issue_parts[1].operands[1:]
    return any(number % 16 == 15 for source in sources for _, number in source)


@_finds("entry-prologue", ("cdna5",), "precedes a v_nop and an unclaused prefetch with scalar base")
def _entry_prologue(code: Code) -> Iterator[int]:  # 208467, 209517, 210874, 217215
    """The first vector instructions are v_nop and a memory access outside any clause."""
    vector = r"v_|ds_|(buffer|global|flat|scratch|tensor)_|s_(c?branch|endpgm)"
    entry = [i for i, each in enumerate(code) if re.match(vector, each.opcode)][:2]
    # A prefetch with no scalar base takes its address from undefined registers, and faults.
    wanted = ["v_nop", r"global_wb|global_prefetch_b8 v\d+[^,]*, s\["]
    for index in entry:
        found = next((text for text in wanted if re.match(text, code[index].text)), None)
        if found is None or (index > 0 and code[index - 1].opcode == "s_clause"):
            yield index
            return
        wanted.remove(found)


@_finds("tensor-depth", ("cdna5",), f"can start with {_MAX_TENSOR_COPIES} copies in flight")
def _deep_tensor_copies(code: Code) -> Iterable[int]:  # LLVM's FeatureNeedsTDMDrain
    return flow.tensor_copies_beyond(code, _MAX_TENSOR_COPIES)


@_finds("bank-switch", ("cdna5",), "is dropped, since it follows a write to MODE")
def _dropped_bank_switches(code: Code) -> Iterator[int]:  # 184904, 209524
    for index, (first, second) in enumerate(itertools.pairwise(code), 1):
        if second.opcode == "s_set_vgpr_msb" and re.match(r"s_setreg.*_MODE", first.text):
            yield index


@_forbids("long-branch", ("cdna5",), "is broken in the hardware")
def _is_long_branch(each: Instruction) -> bool:  # 175644
    return each.opcode == "s_add_pc_i64"
