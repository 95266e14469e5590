"""Reads an AMD code object with LLVM's tools: its metadata, and its instructions as a graph."""

import functools
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gemmsmith_codegen.errors import BuildError
from gemmsmith_codegen.paths import PROJECT

# The first pattern that matches the start of an instruction names its kind.
_KINDS = {
    "matrix": r"v_mfma|v_wmma",
    "lds_read": r"ds_(read|load)",
    "lds_write": r"ds_(write|store)",
    "load": r"(buffer|global|flat|tensor)_load",
    "other_vector": r"v_|scratch_",
    "barrier": r"s_barrier(_signal|$)",
}
_COUNTERS = {"lgkm": "lds", "ds": "lds", "vm": "load", "load": "load", "tensor": "load"}
_REGISTERS = re.compile(r"\b([va])\[?(\d+)(?::(\d+))?")
_WRITES_FIRST_OPERAND = re.compile(r"v_|ds_(read|load|b?permute|swizzle)|\w+_load(?!.*\blds\b)")

Registers = frozenset[tuple[str, int]]  # each as its file, "v" or "a", and its number


@dataclass(frozen=True)
class Instruction:
    text: str
    successors: tuple[int, ...]  # indices of the instructions that may run next

    @functools.cached_property
    def opcode(self) -> str:
        return self.text.split()[0]

    @functools.cached_property
    def kind(self) -> str:
        return next((k for k, start in _KINDS.items() if re.match(start, self.opcode)), "other")

    @functools.cached_property
    def dual_issue_parts(self) -> tuple["Instruction", ...]:
        """The two operations of a dual-issue instruction, or else just this one."""
        return tuple(Instruction(half.strip(), ()) for half in self.text.split("::"))

    @functools.cached_property
    def operands(self) -> tuple[Registers, ...]:
        """The vector registers of each operand."""
        return tuple(map(_registers, re.split(",|::", self.text.removeprefix(self.opcode))))

    @functools.cached_property
    def registers(self) -> Registers:
        return frozenset().union(*self.operands)

    @functools.cached_property
    def writes(self) -> Registers:
        writers = (half for half in self.dual_issue_parts if _WRITES_FIRST_OPERAND.match(half.text))
        return frozenset().union(*(half.operands[0] for half in writers))

    @functools.cached_property
    def waits(self) -> dict[str, int]:
        """How many "lds" and "load" operations may still be in flight after it."""
        if self.opcode == "s_waitcnt":
            counts = {name: int(n) for name, n in re.findall(r"(\w+)cnt\((\d+)\)", self.text)}
        elif found := re.fullmatch(r"s_wait_(\w+)cnt_dscnt", self.opcode):
            counts = dict(zip((found[1], "ds"), divmod(self.immediate, 256), strict=True))
        elif found := re.fullmatch(r"s_wait_(\w+)cnt", self.opcode):
            counts = {found[1]: self.immediate}
        else:
            return {}
        return {_COUNTERS[name]: count for name, count in counts.items() if name in _COUNTERS}

    @property
    def immediate(self) -> int:
        return int(self.text.split()[1], 0)


def _registers(operand: str) -> Registers:
    # Above v255, a comment follows with the true numbers.
    return frozenset(
        (file, number)
        for file, first, last in _REGISTERS.findall(operand)[-1:]
        for number in range(int(first), int(last or first) + 1)
    )


def metadata(path: Path) -> dict[str, Any]:
    notes = _run("llvm-readelf", "--notes", str(path))
    document = notes[notes.index("---") : notes.rindex("...")]
    (kernel,) = yaml.safe_load(document)["amdhsa.kernels"]
    return {key.lstrip("."): value for key, value in kernel.items()}


def disassemble(path: Path) -> list[Instruction]:
    return parse(_run("llvm-objdump", "--disassemble", "--symbolize-operands", str(path)))


def parse(listing: str) -> list[Instruction]:
    texts: list[str] = []
    labels = {}
    for line in listing.splitlines():
        if label := re.search(r"<(\w+)>:$", line):
            labels[label[1]] = len(texts)
        elif re.match(r"\s+(\.long|<unknown>)", line):  # no rule could be checked on it
            word = line.split("//")[0].strip()
            raise BuildError(f"llvm-objdump cannot read `{word}`; install one as new as the clang")
        elif re.match(r"\s+[a-z]", line) and "s_code_end" not in line:
            texts.append(line.rsplit("//", 1)[0].strip())  # an operand may end in "*/"

    def successors(index: int) -> tuple[int, ...]:
        opcode, *operands = texts[index].split()
        jumps = (labels[operands[0]],) if re.match("s_c?branch", opcode) else ()
        stops = opcode in ("s_branch", "s_endpgm") or index + 1 == len(texts)
        return jumps if stops else (index + 1, *jumps)

    return [Instruction(text, successors(index)) for index, text in enumerate(texts)]


@functools.cache
def _tool(name: str) -> str:
    """Finds the newest version of an LLVM tool: an old one cannot read a newer clang's code."""
    rocm = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
    folders = (PROJECT / ".toolchain/bin", rocm / "llvm/bin", os.environ.get("PATH", os.defpath))
    spellings = (name, *(f"{name}-{major}" for major in range(20, 31)))
    found = [path for x in folders for each in spellings if (path := shutil.which(each, path=x))]
    if not found:
        raise BuildError(f"{name} was not found. Run: apt install llvm-22")
    return max(found, key=_major_version)


def _major_version(tool: str) -> int:
    banner = subprocess.run([tool, "--version"], capture_output=True, text=True, check=False).stdout
    return int(found[1]) if (found := re.search(r"LLVM version (\d+)", banner)) else 0


def _run(tool: str, *arguments: str) -> str:
    done = subprocess.run([_tool(tool), *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise BuildError(f"{tool} failed: {done.stderr.strip()}")
    return done.stdout
