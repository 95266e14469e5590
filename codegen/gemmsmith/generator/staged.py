"""The plan of a register-staged pipeline: global memory, registers, LDS, fragments."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from gemmsmith.generator import lds
from gemmsmith.generator.hardware import CHUNK_BYTES, SIMDS_PER_CU
from gemmsmith.generator.kernel import Kernel

_BOOKKEEPING_REGISTERS = 20  # LDS addresses and the like
_MAX_ROUNDS = 16  # of interleaving in one phase; more only slows the compiler


@dataclass(frozen=True)
class Loader:
    """How one operand reaches LDS; see VectorLoader in loaders.hpp."""

    tile: lds.Tile
    block_rows: int
    block_k: int
    leading: int
    loads: int  # of one thread in one K tile
    writes: int
    permutes: int


@dataclass(frozen=True)
class Phase:
    """A stretch of the main loop: some matrix instructions and the memory work among them."""

    begin: int
    end: int
    issues: tuple[tuple[str, int], ...]

    @property
    def rounds(self) -> int:
        return max(1, min(_MAX_ROUNDS, *(count for _, count in self.issues)))


@dataclass(frozen=True)
class StagedPlan:
    kernel: Kernel
    box_bytes = 0  # only the copy engine stores boxes

    @property
    def loader(self) -> str:
        return "gather" if self.kernel.layout == "any" else "vector"

    @property
    def threads(self) -> int:
        return self.kernel.wave_count * self.kernel.architecture.wave_size

    @cached_property
    def a(self) -> Loader:
        return self._loader(0, self.kernel.lanes.a, "m")

    @cached_property
    def b(self) -> Loader:
        return self._loader(1, self.kernel.lanes.b, "n")

    @cached_property
    def staging(self) -> lds.Tile:
        return lds.staging(self.kernel)

    @property
    def stages(self) -> int:
        return 2 if self.kernel.pipeline == "double" else 1

    @property
    def lds_bytes(self) -> int:
        kernel = self.kernel
        return max(self.stages * kernel.stage_bytes, kernel.wave_count * self.staging.size)

    @property
    def step_reads(self) -> int:
        reads = max(self.kernel.instruction.operand_bytes // CHUNK_BYTES, 1)
        return sum(self.kernel.fragments) * reads

    @property
    def step_instructions(self) -> int:
        parts = max(CHUNK_BYTES // self.kernel.instruction.operand_bytes, 1)
        return math.prod(self.kernel.fragments) * parts

    @property
    def _other_registers(self) -> int:
        kernel = self.kernel
        held_steps = {"single": 1, "double": 2, "prefetch": kernel.steps}[kernel.pipeline]
        fragments = 4 * self.step_reads * held_steps
        staged = sum(5 * each.loads + 8 * bool(each.permutes) for each in (self.a, self.b))
        return fragments + staged + _BOOKKEEPING_REGISTERS + 6 * (kernel.op == "grouped")

    @property
    def sums_in_agprs(self) -> bool:
        registers = self.kernel.architecture.registers
        overflows = self.kernel.sum_registers + self._other_registers > registers.per_wave // 2
        return registers.agprs == "required" or (registers.agprs == "optional" and overflows)

    @property
    def registers(self) -> int:
        """An estimate; the build checks for scratch."""
        both = (self.kernel.sum_registers, self._other_registers)
        return 2 * max(both) if self.sums_in_agprs else sum(both)

    @property
    def register_limit(self) -> int:
        return self.kernel.register_limit(self.kernel.wave_count)

    @property
    def blocks_per_cu(self) -> int:
        architecture = self.kernel.architecture
        waves = min(
            architecture.registers.per_simd // max(self.registers, 64), architecture.waves_per_simd
        )
        by_lds = architecture.lds.per_cu // (self.lds_bytes + architecture.lds.reserved_per_block)
        return max(1, min(waves * SIMDS_PER_CU // self.kernel.wave_count, by_lds))

    @property
    def waves_per_simd(self) -> int:
        """What the compiler must leave room for."""
        return math.ceil(self.kernel.wave_count * (self.kernel.blocks_per_cu or 1) / SIMDS_PER_CU)

    @property
    def tile_cycles(self) -> float:
        """Of one K tile on a compute unit that is kept busy."""
        kernel = self.kernel
        read = self.threads * self.step_reads * kernel.steps * CHUNK_BYTES
        if kernel.instruction.kind == "fma":  # lanes share what they read
            read //= 4
        lds_cycles = (read + 2 * kernel.stage_bytes) / (4 * kernel.architecture.lds.read_banks)
        gather_cycles = kernel.stage_bytes / kernel.dtype.size / 4 if self.loader == "gather" else 0
        return max(kernel.matrix_cycles, lds_cycles, gather_cycles) + 0.2 * lds_cycles

    def phase(self, begin: int, end: int, steps_read: int = 0, refills: bool = False) -> Phase:
        both = (self.a, self.b)
        issues = (
            ("kLdsRead", steps_read * self.step_reads),
            ("kVector", refills * sum(loader.permutes for loader in both)),
            ("kLdsWrite", refills * sum(loader.writes for loader in both)),
            ("kGlobalRead", refills * sum(loader.loads for loader in both)),
            ("kVector" if self.kernel.instruction.kind == "fma" else "kMatrix", end - begin),
        )
        return Phase(begin, end, tuple(issue for issue in issues if issue[1]))

    def _loader(self, operand: int, lanes: tuple[str, ...], axis: str) -> Loader:
        kernel = self.kernel
        rows, size = kernel.tile[operand], kernel.dtype.size
        vector = CHUNK_BYTES // size
        block_rows, block_k, leading = 1, vector, 1
        if not kernel.k_major[operand]:
            per_thread = rows * kernel.row_bytes // CHUNK_BYTES // self.threads
            block_rows = vector
            block_k = max(4 // size, math.gcd(per_thread or 1, vector))
            leading = math.gcd(rows // vector, 8)
        k_blocks = kernel.tile[2] // block_k
        width = block_k * size
        offsets = (
            (lane % leading + lane // (leading * k_blocks) * leading)
            * block_rows
            * kernel.row_bytes
            + lane // leading % k_blocks * width
            for lane in lds.write_lanes(kernel, width)
        )
        writes = lds.Phase(tuple(offsets), width, kernel.architecture.lds.write_banks)
        tile = lds.tile(rows, kernel.row_bytes, lds.fragment_reads(kernel, lanes, axis), writes)
        passes = math.ceil(rows // block_rows * k_blocks / self.threads)
        loads = passes * block_rows * width // CHUNK_BYTES
        permutes = 0 if block_rows == 1 else 4 * loads * {1: 2, 2: 1, 4: 0}[size]
        return Loader(tile, block_rows, block_k, leading, loads, passes * block_rows, permutes)


def k_holds_whole_steps(kernel: Kernel) -> str | None:
    depth = kernel.step_bytes // kernel.dtype.size
    if kernel.pipeline != "single":
        depth *= 2
    if kernel.tile[2] >= depth and kernel.tile[2].bit_count() == 1:
        return None
    return (
        f"tile K is {kernel.tile[2]}, but {kernel.instruction.name} in the {kernel.pipeline} "
        f"pipeline needs a power of two from {depth}"
    )


def strided_rows_are_whole_chunks(kernel: Kernel) -> str | None:
    vector = CHUNK_BYTES // kernel.dtype.size
    for axis, rows, k_major in zip("MN", kernel.tile, kernel.k_major, strict=False):
        if not k_major and rows % vector:
            return f"tile {axis} is {rows}, but layout {kernel.layout} needs a multiple of {vector}"
    return None


def has_no_ring(kernel: Kernel) -> str | None:
    if kernel.stages or kernel.cluster != (1, 1):
        return f"the {kernel.pipeline} pipeline takes neither stages nor cluster; remove them"
    return None


RULES: tuple[Callable[[Kernel], str | None], ...] = (
    has_no_ring,
    k_holds_whole_steps,
    strided_rows_are_whole_chunks,
)
