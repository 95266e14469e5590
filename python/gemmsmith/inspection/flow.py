"""Follows a kernel's control flow: finds its main loop, and checks its waits."""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass

from gemmsmith.inspection.code_object import Instruction

_WIDE = ("dwordx4", "b128", "to_lds")  # the last is a whole box


@dataclass(frozen=True)
class MainLoop:
    """One wave's instructions in one trip, which may cover several K tiles."""

    matrix: int
    lds_reads: int
    lds_writes: int
    loads: int
    narrow_loads: int  # of less than 16 bytes a lane
    other_vector: int  # arithmetic, accumulator moves and scratch accesses
    barriers: int
    load_cover: int  # the fewest matrix instructions between a load and the wait for it


def main_loop(code: list[Instruction]) -> MainLoop:
    """The loop that is densest in multiplications."""
    multiplies = "v_(mfma|wmma)" if any(each.kind == "matrix" for each in code) else "v_.*fma"

    def density(loop: list[Instruction]) -> float:
        return sum(bool(re.match(multiplies, each.opcode)) for each in loop) / len(loop)

    kind = "barrier" if any(each.kind == "barrier" for each in code) else "lds_read"  # one wave
    members = [i for i, each in enumerate(code) if each.kind == kind]
    members += [i for i, each in enumerate(code) if each.kind == "matrix"][:1]  # with no LDS
    loops = (_innermost_loop(code, i) for i in members)
    body = max(filter(None, loops), key=density)
    counts = Counter(each.kind for each in body)
    wide = sum(each.kind == "load" and each.opcode.endswith(_WIDE) for each in body)
    return MainLoop(
        matrix=counts["matrix"],
        lds_reads=counts["lds_read"],
        lds_writes=counts["lds_write"],
        loads=counts["load"],
        narrow_loads=counts["load"] - wide,
        other_vector=counts["other_vector"],
        barriers=counts["barrier"],
        load_cover=_load_cover(body),
    )


def following(
    code: list[Instruction], start: int, reach: int, length: Callable[[Instruction], int]
) -> dict[int, int]:
    """Maps each instruction within `reach` after `start` to its minimum distance, by `length`."""
    distances: dict[int, int] = {}
    paths = [(index, 0) for index in code[start].successors]
    while paths:
        index, distance = paths.pop()
        if distance < distances.get(index, reach):
            distances[index] = distance
            paths += [(i, distance + length(code[index])) for i in code[index].successors]
    return distances


def unwaited_barriers(code: list[Instruction]) -> list[int]:
    """Barriers that some path reaches with an LDS write still in flight."""
    # LDS operations finish in order, so a wait covers a write if it allows only later ones.
    fewest_later: dict[int, int] = {}
    paths = [(i, 0) for each in code if each.kind == "lds_write" for i in each.successors]
    while paths:
        index, later = paths.pop()
        each = code[index]
        if later < min(fewest_later.get(index, later + 1), each.waits.get("lds", later + 1)):
            fewest_later[index] = later
            paths += [(i, later + each.opcode.startswith("ds_")) for i in each.successors]
    return sorted(index for index in fewest_later if code[index].kind == "barrier")


def tensor_copies_beyond(code: list[Instruction], limit: int) -> list[int]:
    """Tensor copies that some path starts with `limit` others in flight."""
    most: dict[int, int] = {}
    paths = [(0, 0)]
    while paths:
        index, pending = paths.pop()
        each = code[index]
        if pending > most.get(index, -1):
            most[index] = pending
            pending += each.opcode.startswith("tensor_")
            pending = min(pending, each.immediate if each.opcode == "s_wait_tensorcnt" else limit)
            paths += [(i, pending) for i in each.successors]
    return sorted(i for i, n in most.items() if n >= limit and code[i].opcode.startswith("tensor_"))


def _innermost_loop(code: list[Instruction], member: int) -> list[Instruction]:
    """Peels the loops around an instruction, by cutting the edges back to where each is entered."""
    edges = {(i, j) for i, each in enumerate(code) for j in each.successors}
    reachable = {0} | _reach(0, edges)  # padding before an aligned loop is not a way into it
    edges = {(i, j) for i, j in edges if i in reachable}
    uncut, loop = edges, set()
    while inner := _reach(member, uncut) & _reach(member, {(j, i) for i, j in uncut}):
        loop = inner
        entries = {j for i, j in edges if i not in loop and j in loop} or {min(loop)}
        uncut = {(i, j) for i, j in uncut if i in loop and j in loop and j not in entries}
    return [code[i] for i in sorted(loop)]


def _reach(start: int, edges: set[tuple[int, int]]) -> set[int]:
    successors = defaultdict(list)
    for i, j in edges:
        successors[i].append(j)
    reached, unvisited = set(), [start]
    while unvisited:
        for index in successors.pop(unvisited.pop(), ()):
            reached.add(index)
            unvisited.append(index)
    return reached


def _load_cover(trip: list[Instruction]) -> int:
    issued_at: deque[int] = deque()
    covers = []
    now = 0
    for each in trip * 8:  # enough trips for the deepest ring to come round
        now += each.kind == "matrix"
        if each.kind == "load":
            issued_at.append(now)
        while len(issued_at) > each.waits.get("load", len(issued_at)):
            covers.append(now - issued_at.popleft())
    return min(covers, default=0)
