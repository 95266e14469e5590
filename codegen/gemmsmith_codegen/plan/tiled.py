"""The base of the plans whose waves read fragments from LDS and multiply them in registers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import ClassVar, Generic, Protocol, TypeVar

from gemmsmith_codegen.config.hardware import CHUNK_BYTES
from gemmsmith_codegen.config.names import SCALE_BLOCKS
from gemmsmith_codegen.plan import lds
from gemmsmith_codegen.plan.kernel import Input, WavePlan

_BOOKKEEPING_REGISTERS = {"gemm": 20, "grouped": 26}  # LDS addresses, the scheduler's state
_SCALING_REGISTERS = 24  # measured: temporaries
_MAX_TOTALS = 128
_MAX_QUEUED_SCALES = 40  # registers
_PENDING_PRODUCTS = 4  # see BlockScaledAccumulators
_FEW_ROWS = 64
_LINE_BYTES = 128  # of a cache
_MAX_ROUNDS = 16  # interleaving rounds per stretch; more only slows the compiler
# Limits per wave per K tile. Above them clang takes minutes, so interleaving is not requested.
_MAX_INTERLEAVED_REFILL = 128
_MAX_INTERLEAVED_MULTIPLIES = 512

Issues = tuple[tuple[str, int], ...]  # how many instructions of each Unit of mma/wave_tile.hpp


@dataclass(frozen=True)
class Stretch:
    """A part of the main loop: some matrix instructions and the memory work among them."""

    issues: Issues

    @property
    def rounds(self) -> int:
        return min([_MAX_ROUNDS, *(count for _, count in self.issues)])


class Loads(Protocol):
    @property
    def tile(self) -> lds.Tile: ...


_Loads = TypeVar("_Loads", bound=Loads)


@dataclass(frozen=True)
class TiledPlan(WavePlan, ABC, Generic[_Loads]):
    family: ClassVar[str]  # the folder of its templates
    body = "tiled"
    wave_grids = ((2, 2), (4, 2), (1, 4), (4, 1), (1, 2), (2, 1), (1, 1))

    @property
    @abstractmethod
    def stages(self) -> int: ...

    @property
    @abstractmethod
    def loaded_ahead(self) -> int:
        """The K tiles that are on their way from memory while one is multiplied."""

    @property
    @abstractmethod
    def unrolled(self) -> int:
        """The K tiles in one trip of the main loop."""

    @abstractmethod
    def _loads(self, x: Input) -> _Loads:
        """How A or B reaches LDS."""

    @property
    @abstractmethod
    def _loop_registers(self) -> int:
        """The registers that hold fragments, and K tiles on their way to LDS."""

    @property
    @abstractmethod
    def _refill(self) -> list[Issues]:
        """What one wave issues to bring one K tile to LDS, in parts that cannot overlap."""

    def rules(self) -> Iterator[str]:
        yield from super().rules()
        kernel, depth, name = self.kernel, self.kernel.tile[2], self.kernel.instruction.name
        if depth < kernel.step_depth or depth.bit_count() != 1:
            yield f"tile K is {depth}, but {name} needs a power of two from {kernel.step_depth}"
        for x in kernel.inputs:
            if not x.k_major and x.rows % (vector := CHUNK_BYTES // x.size):
                yield (
                    f"tile {x.axis.upper()} is {x.rows}, "
                    f"but layout {kernel.layout} needs a multiple of {vector}"
                )
        if kernel.scales == "blocks":
            columns, block = kernel.wave_tile[1] // kernel.gated_parts, SCALE_BLOCKS["blocks"]
            if kernel.layout != "any" and block % columns:
                yield f"block scales need a wave's {columns} columns to divide {block}"
            if kernel.pipeline == "prefetch" and depth > (most := 2 * block):  # it takes halves
                yield f"with block scales, the prefetch pipeline needs a tile K of up to {most}"
        # On gfx1250, `opt_barrier_vgpr` can constrain only the first 256 registers.
        if self._adds_totals and kernel.accumulator_registers > _MAX_TOTALS:
            yield (
                f"needs {kernel.accumulator_registers} scaled accumulators a lane "
                f"of {_MAX_TOTALS}; use a smaller tile or more waves"
            )
        # The other pipelines overlap one K step with the next.
        if kernel.steps < 2 and kernel.pipeline not in ("single", "streamed", "lockstep"):
            yield (
                f"tile K is {depth}, but {name} in the {kernel.pipeline} "
                f"pipeline needs a power of two from {2 * depth}"
            )

    @cached_property
    def loads(self) -> list[tuple[Input, _Loads]]:
        return [(x, self._loads(x)) for x in self.kernel.inputs]

    @property
    def loads_scalars(self) -> bool:
        return self.kernel.layout == "any"

    @property
    def reads_weights_once(self) -> bool:
        """Low tiles serve few rows, so the blocks that read one part of B all run together."""
        kernel = self.kernel
        is_low = kernel.tile[0] <= _FEW_ROWS and kernel.k_major[0]
        return is_low and kernel.architecture.vendor == "amd" and not self.loads_scalars

    def streams(self, x: Input) -> bool:
        """Whether its loads are non-temporal. Parts of a cache line would be fetched twice."""
        return x.name == "B" and self.reads_weights_once and x.lines[1] >= _LINE_BYTES

    @property
    def order(self) -> object:
        """What fixes the order of a row's additions. The last K tile comes first.

        A batch-invariant call staggers no K tiles.
        """
        kernel = self.kernel
        return kernel.instruction, kernel.tile[2], kernel.scales == "blocks" and self.loads_scalars

    @property
    def combining_registers(self) -> int:
        """Those that split-K's loads may take, once the main loop has freed its own."""
        return min(64, self._loop_registers // 2)

    @property
    def table_fields(self) -> dict[str, object]:
        """Those of TiledKernel in runtime/library/table.hpp."""
        return {
            "loads_scalars": self.loads_scalars,
            "gathers_rows": self.gathers_rows,
            "lds_cycles": round(self._lds_cycles),
            "in_flight": self.in_flight,
        }

    @property
    def gathers_rows(self) -> bool:
        """Whether it can take the rows of A by index, as the first product of experts has them."""
        kernel = self.kernel
        is_layer = kernel.op == "grouped" and kernel.dtype.name in ("f16", "bf16", "f32")
        return is_layer and kernel.k_major[0] and not self.loads_scalars

    @property
    def cuts_ranges(self) -> bool:
        """Only the general kernel takes scales with a ragged K; see `first_range`."""
        return bool(self.kernel.scales) and self.loads_scalars and self.kernel.op == "grouped"

    @cached_property
    def staging(self) -> lds.Tile:
        return lds.staging(self.kernel)

    @property
    def stage_bytes(self) -> int:
        return sum(x.tiles * loads.tile.size for x, loads in self.loads)

    @property
    def stage_offsets(self) -> list[tuple[int, int]]:
        """Where each stage's A and B tiles begin in LDS. All of A's come first."""
        a = self.loads[0][1].tile.size
        b = self.stage_bytes - a
        return [(stage * a, self.stages * a + stage * b) for stage in range(self.stages)]

    @property
    def lds_bytes(self) -> int:
        return max(self.stages * self.stage_bytes, self.kernel.wave_count * self.staging.size)

    @property
    def step_chunks(self) -> int:
        """The 16-byte chunks that one lane reads from LDS in one K step."""
        return sum(x.fragments * x.fragment_chunks for x in self.kernel.inputs)

    @property
    def step_reads(self) -> int:
        return self.step_chunks

    @property
    def step_instructions(self) -> int:
        parts = max(CHUNK_BYTES // self.kernel.instruction.operand_bytes, 1)
        return math.prod(self.kernel.fragments) * parts

    @property
    def _scalar_loads(self) -> int:
        """The elements of a K tile that each thread loads one by one."""
        elements = sum(self.kernel.tile[:2]) * self.kernel.tile[2]
        return elements // self.threads if self.loads_scalars else 0

    @property
    def scales_each_product(self) -> bool:
        """Whether one instruction covers a block, whose scales are applied just after it."""
        kernel = self.kernel
        covers = kernel.instruction.shape[2] == SCALE_BLOCKS["blocks"]
        return covers and kernel.scales == "blocks" and kernel.pipeline == "lockstep"

    @property
    def _scale_rows(self) -> int:
        """The rows of A and B whose scales a lane loads."""
        kernel = self.kernel
        if kernel.scales == "blocks":
            return kernel.fragments[0]  # B's are the same in all lanes
        if kernel.instruction.lane_scales == 1 and not self.loads_scalars:  # lanes share them out
            return sum(math.ceil(rows / kernel.architecture.wave_size) for rows in kernel.wave_tile)
        return sum(kernel.fragments)

    @property
    def _scale_words(self) -> int:
        """What a lane loads at a time: the scales of a block or, with MX, of a K tile."""
        return self._scale_rows * (self.kernel.steps if self.kernel.scales == "mx" else 1)

    @property
    def _scale_loads(self) -> int:
        """How often a K tile loads them."""
        kernel = self.kernel
        return 1 if kernel.scales == "mx" else math.ceil(kernel.tile[2] / SCALE_BLOCKS["blocks"])

    @property
    def _queues_running_scales(self) -> bool:
        return self.kernel.scales == "mx" or self.scales_each_product

    @property
    def queued_scales(self) -> int:
        """The length of the ScaleQueue. That of a whole trip rotates without moves."""
        in_trip = self.unrolled * self._scale_loads
        is_small = self.reads_weights_once and in_trip * self._scale_words <= _MAX_QUEUED_SCALES
        return max(in_trip * is_small, 1 + self._queues_running_scales)

    @property
    def in_flight(self) -> float:
        """The K tiles that hide a load's latency. A wait for scales covers older loads too."""
        if not self.kernel.scales:
            return self.loaded_ahead
        scaled = (self.queued_scales - self._queues_running_scales) / self._scale_loads
        return min(self.loaded_ahead, scaled)

    @property
    def _adds_totals(self) -> bool:
        """With MX, the matrix instruction writes them itself."""
        return self.kernel.has_totals and self.kernel.scales != "mx"

    @property
    def _scale_registers(self) -> int:
        kernel = self.kernel
        if not kernel.scales:
            return kernel.has_totals * kernel.accumulator_registers
        addresses = 2 * (self._scalar_loads + self._scale_rows)
        loads = addresses + self.queued_scales * self._scale_words
        if kernel.scales == "mx":
            return loads + _SCALING_REGISTERS
        if self.scales_each_product:
            return loads + (_PENDING_PRODUCTS << len(kernel.lanes.d_index))
        # A block's own accumulators, and a factor for each row of fragments.
        return loads + kernel.accumulator_registers + kernel.fragments[0] + _SCALING_REGISTERS

    @property
    def _other_registers(self) -> int:
        return self._loop_registers + self._scale_registers + _BOOKKEEPING_REGISTERS[self.kernel.op]

    @property
    def accumulators_in_agprs(self) -> bool:
        if self.kernel.instruction.kind == "fma":  # only matrix instructions can add to AGPRs
            return False
        registers = self.kernel.architecture.registers
        overflows = (
            self.kernel.accumulator_registers + self._other_registers > registers.per_wave // 2
        )
        return registers.agprs == "required" or (registers.agprs == "optional" and overflows)

    @property
    def registers(self) -> int:
        """Estimated registers per lane. The build catches kernels that spill anyway."""
        both = (self.kernel.accumulator_registers, self._other_registers)
        return 2 * max(both) if self.accumulators_in_agprs else sum(both)

    @property
    def register_limit(self) -> int:
        kernel, registers = self.kernel, self.kernel.architecture.registers
        limit = kernel.register_limit(kernel.wave_count)
        if self._adds_totals and registers.agprs == "optional":  # FMAs cannot read AGPRs
            return min(limit, registers.per_wave // 2)
        return limit

    @property
    def blocks_per_cu(self) -> int:
        if self.kernel.blocks_per_cu:
            return self.kernel.blocks_per_cu
        registers = max(self.registers + 3 * self._scalar_loads, 64)  # measured
        return max(1, self.kernel.resident_blocks(registers, self.lds_bytes))

    @property
    def _lds_cycles(self) -> float:
        kernel = self.kernel
        read = self.threads * self.step_chunks * kernel.steps * CHUNK_BYTES
        if kernel.instruction.kind in ("fma", "outer"):  # lanes share what they read
            read //= 4
        written = sum(x.tiles * x.rows * x.row_bytes for x in kernel.inputs)
        return (read + 2 * written) / (4 * kernel.architecture.lds.read_banks)

    def phase(self, multiplies: int, steps_read: int = 0, refills: bool = False) -> list[Stretch]:
        """Spreads the matrix instructions in proportion to the memory work that they hide."""
        if (
            sum(count for part in self._refill for _, count in part) > _MAX_INTERLEAVED_REFILL
            or self.step_instructions * self.kernel.steps > _MAX_INTERLEAVED_MULTIPLIES
        ):
            return []
        parts: list[Issues] = [(("kLdsRead", steps_read * self.step_reads),)] if steps_read else []
        parts += self._refill if refills else []
        ends = [0, *accumulate(part[-1][1] for part in parts)]
        unit = "kVector" if self.kernel.instruction.kind in ("fma", "outer") else "kMatrix"
        stretches = []
        for part, begin, end in zip(parts, ends, ends[1:], strict=False):
            share = multiplies * end // ends[-1] - multiplies * begin // ends[-1]
            stretches.append(Stretch(tuple(issue for issue in (*part, (unit, share)) if issue[1])))
        return stretches
