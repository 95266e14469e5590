"""One GEMM kernel with every choice made, and the geometry that all pipelines share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.config.epilogues import Epilogue
from gemmsmith_codegen.config.hardware import CHUNK_BYTES, SIMDS_PER_CU, Architecture, Instruction
from gemmsmith_codegen.config.names import Dtype
from gemmsmith_codegen.config.types import TYPES, WEIGHT_BITS


@dataclass(frozen=True)
class Input:
    """A or B, viewed as [rows, K]."""

    name: str
    size: int  # the bytes of an element in memory
    operand_bytes: int  # that a lane passes to the matrix instruction
    k_major: bool
    rows: int  # of one LDS tile
    tiles: int  # a gated B has two
    depth: int
    fragments: int  # of a wave
    axis: str  # the name of its rows in `lanes`
    lanes: tuple[str, ...]

    @property
    def row_bytes(self) -> int:
        return self.depth * self.size

    @property
    def lines(self) -> tuple[int, int]:
        """How many contiguous lines a K tile has, and their bytes."""
        return (self.rows, self.row_bytes) if self.k_major else (self.depth, self.rows * self.size)

    @property
    def fragment_chunks(self) -> int:
        return max(self.operand_bytes // CHUNK_BYTES, 1)


@dataclass(frozen=True)
class Kernel:
    architecture: Architecture
    source: str  # the config file's name
    op: str
    dtype: Dtype
    layout: str  # D is row-major
    tile: tuple[int, int, int]
    waves: tuple[int, int]
    k_waves: int
    instruction: Instruction
    pipeline: str
    epilogue: str  # how accumulators are stored: through LDS, or directly
    formula: Epilogue | None
    scales: str | None
    weights: str | None  # the format of a quantised B, whose type is then that of A
    group: int  # wgmma takes the groups of weights under 128, or else the others
    memory_op: str
    output: str
    blocks_per_cu: int | None
    stages: int | None
    cluster: tuple[int, int]
    teams: int  # ping-pong consumers: sets of `waves` that alternate output tiles

    @cached_property
    def name(self) -> str:
        def times(sizes: tuple[int, ...]) -> str:
            return "x".join(map(str, sizes))

        stores = self.memory_op == "store"
        default_output = self.dtype.scaled(self.scales).default_output
        parts = (
            self.op,
            self.dtype.name,
            self.layout,
            times(self.tile),
            f"w{times(self.waves)}",
            self.instruction.name,
            self.pipeline != self.instruction.name and self.pipeline,
            self.k_waves > 1 and f"k{self.k_waves}",
            self.teams > 1 and f"t{self.teams}",
            self.stages and f"s{self.stages}",
            self.cluster != (1, 1) and f"c{times(self.cluster)}",
            self.blocks_per_cu and f"b{self.blocks_per_cu}",
            self.epilogue != "lds" and self.epilogue,
            stores and self.output != default_output and f"to_{self.output}",
            not stores and self.memory_op,
            self.scales,
            self.weights,
            self.group != 128 and f"g{self.group}",
            self.formula and f"with_{self.formula.name}",
        )
        return "_".join(part for part in parts if part)

    @property
    def gated_parts(self) -> int:
        """2 if the tile is gated and so loads both gate and up columns of B; otherwise 1."""
        return self.formula.gated_parts if self.formula else 1

    @cached_property
    def inputs(self) -> tuple[Input, ...]:
        sides = (("A", self.dtype.a, 1, "m"), ("B", self.dtype.b, self.gated_parts, "n"))
        return tuple(
            Input(
                name=name,
                size=TYPES[element].size,
                operand_bytes=self.instruction.operand_bytes,
                k_major=self.k_major[i],
                rows=self.tile[i] // tiles,
                tiles=tiles,
                depth=self.tile[2],
                fragments=self.fragments[i],
                axis=axis,
                lanes=(self.lanes.a, self.lanes.b)[i],
            )
            for i, (name, element, tiles, axis) in enumerate(sides)
        )

    @property
    def accumulator(self) -> str:
        """The type that reaches the epilogue."""
        return self.dtype.scaled(self.scales).accumulator

    @property
    def accumulator_size(self) -> int:
        return TYPES[self.accumulator].size

    @property
    def swaps_operands(self) -> bool:
        """Whether B is passed first.

        On AMD a lane then holds adjacent columns, for one wide store. With wgmma, whose warps then
        lie along N, a call can narrow the tile's M.
        """
        if self.instruction.kind == "wgmma":
            return self.waves[1] > 1
        first = hardware.catalogue().layouts[self.instruction.layout].d_index[:1]
        return first in (("m1",), ("m2",), ("m4",))

    @property
    def combines(self) -> bool:
        """Whether its blocks can share a tile's K within one launch; see epilogue/combine.hpp."""
        is_dense = (self.op, self.memory_op) == ("gemm", "store") and self.layout != "any"
        is_tiny = self.wave_count == 1 or self.instruction.kind == "fma"
        has_registers = (
            self.pipeline == "wgmma" or not self.scales or self.accumulator_registers <= 64
        )
        agprs = self.architecture.registers.agprs
        if agprs == "required" or (agprs == "optional" and self.pipeline == "ring"):
            has_registers &= self.accumulator_registers < 256  # measured: full AGPRs would spill
        is_apart = self.pipeline in ("skinny", "flat") or self.dtype.is_in_pieces
        return is_dense and has_registers and not (is_tiny or is_apart)

    @property
    def has_totals(self) -> bool:
        """Whether FMAs move the matrix instruction's sums to a second set of accumulators."""
        return self.scales is not None or self.dtype.is_in_pieces

    @property
    def is_guarded(self) -> bool:
        """Whether it can be one of the two launches of an emulated call; see pieces/layout.hpp."""
        return self.op == "gemm" and (self.dtype.is_in_pieces or self.dtype.name == "f32")

    @property
    def narrow_axis(self) -> int:
        """The axis of the tile that is the `width` of a call."""
        return 0 if self.instruction.kind == "wgmma" and self.swaps_operands else 1

    @property
    def fragment_shape(self) -> tuple[int, int]:
        m, n, _ = self.instruction.shape
        return (n, m) if self.swaps_operands else (m, n)

    @property
    def loads_two_rows(self) -> bool:
        """Whether a lane gathers its share of an mma.sync itself, since ldmatrix cannot."""
        is_skinny = self.pipeline == "skinny" and self.instruction.kind == "mma"
        return is_skinny or self.instruction.layout == "mma_loaded"

    @property
    def read_bytes(self) -> int:
        """What a lane takes from one row of LDS at a time; see WaveTile::read."""
        return CHUNK_BYTES // (1 + self.loads_two_rows)

    @cached_property
    def lanes(self) -> hardware.LaneLayout:
        layout = hardware.catalogue().layouts[
            "mma_loaded" if self.loads_two_rows else self.instruction.layout
        ]
        return layout.transposed() if self.swaps_operands else layout

    @property
    def run(self) -> int:
        """The number of adjacent output columns that one lane holds."""
        run = 1
        for bit in self.lanes.d_index:
            if bit != f"n{run}":
                break
            run *= 2
        return run

    @property
    def k_major(self) -> tuple[bool, bool]:
        """Whether K is the contiguous axis of A, and of B."""
        return self.layout[0] != "c", self.layout[1] != "r"

    @property
    def wave_count(self) -> int:
        return math.prod(self.waves) * self.k_waves

    @property
    def wave_tile(self) -> tuple[int, int]:
        return self.tile[0] // self.waves[0], self.tile[1] // self.waves[1]

    @property
    def fragments(self) -> tuple[int, int]:
        m, n = self.fragment_shape
        return self.wave_tile[0] // m, self.wave_tile[1] // n

    @property
    def lane_groups(self) -> int:
        """The number of lane groups that read different 16-byte chunks of one row."""
        return sum(hardware.weights(self.lanes.a, "k")) + 1

    @property
    def stores_by_k(self) -> bool:
        """Whether LDS has a row for each k, since a lane's operand is one k of several rows."""
        return self.instruction.kind == "outer"

    @property
    def chunk_weights(self) -> int:
        """The quantised weights in 16 bytes."""
        return 8 * CHUNK_BYTES // WEIGHT_BITS[str(self.weights)]

    @property
    def step_depth(self) -> int:
        """The elements of K that one fragment covers."""
        if self.weights and self.pipeline == "skinny":
            return self.lane_groups * self.chunk_weights
        a = self.inputs[0]
        chunks = 1 if self.loads_two_rows else a.fragment_chunks  # of one row
        return 1 if self.stores_by_k else self.lane_groups * chunks * CHUNK_BYTES // a.size

    @property
    def steps(self) -> int:
        return self.tile[2] // self.step_depth

    @property
    def accumulator_registers(self) -> int:
        return math.prod(self.wave_tile) // self.architecture.wave_size * self.accumulator_size // 4

    @property
    def matrix_cycles(self) -> float:
        """Matrix-core cycles per K tile. Only the type's widest instruction runs at peak."""
        rates = self.architecture.model.flops_per_cycle
        best, *_ = hardware.instructions_for(self.architecture, self.dtype, self.scales)
        widest = best.operand_bytes
        # Measured: register bank conflicts slow f32's FMAs down.
        if self.instruction.kind == "fma" and self.dtype.size == 4:
            widest = self.instruction.operand_bytes + 1
        # A pair of fp4 takes as long as one fp8.
        rate = rates[{"fp4": "fp8", "bf8": "fp8", "bf16x3": "bf16"}.get(self.dtype.a, self.dtype.a)]
        if (self.instruction.kind, best.kind) == ("mma", "wgmma"):  # measured: it peaks well below
            widest = round(widest * (3 if self.dtype.is_fp8 else 1.5))
        return 2 * math.prod(self.tile) / rate * widest / self.instruction.operand_bytes

    def resident_blocks(self, registers: int, lds_bytes: int) -> int:
        """The blocks that fit on a compute unit, with these registers for each lane."""
        limits = self.architecture
        waves = min(limits.registers.per_simd // registers, limits.waves_per_simd)
        by_lds = limits.lds.per_cu // (lds_bytes + limits.lds.reserved_per_block)
        return min(waves * SIMDS_PER_CU // self.wave_count, by_lds)

    def register_limit(self, waves: int) -> int:
        """The registers available per lane in a block of `waves` waves."""
        per_simd = math.ceil(waves * (self.blocks_per_cu or 1) / SIMDS_PER_CU)
        registers = self.architecture.registers
        return min(registers.per_wave, registers.per_simd // per_simd // 8 * 8)

    @property
    def lds_limit(self) -> int:
        lds = self.architecture.lds
        return min(lds.per_block, lds.per_cu // (self.blocks_per_cu or 1) - lds.reserved_per_block)


@dataclass(frozen=True)
class WavePlan:
    """The base of the plans in which every wave loads and multiplies, and tiles have one width."""

    kernel: Kernel

    def rules(self) -> Iterator[str]:
        if self.kernel.cluster != (1, 1):
            yield "only the wgmma pipeline takes a cluster; remove it"

    @property
    def threads(self) -> int:
        return self.kernel.wave_count * self.kernel.architecture.wave_size

    @property
    def waves_per_simd(self) -> int:
        """The occupancy that the compiler must leave registers for."""
        return math.ceil(self.kernel.wave_count * (self.kernel.blocks_per_cu or 1) / SIMDS_PER_CU)

    @property
    def register_limit(self) -> int:
        return min(self.kernel.register_limit(self.kernel.wave_count), 256)

    @property
    def tile_cycles(self) -> float:
        return self.kernel.matrix_cycles

    @property
    def width_step(self) -> int:
        return self.kernel.tile[1]
