"""The plan of the skinny pipeline: waves divide K, and load both operands straight to registers."""

from collections.abc import Iterator
from dataclasses import dataclass

from gemmsmith_codegen.config.hardware import CHUNK_BYTES
from gemmsmith_codegen.plan.kernel import WavePlan

_BOOKKEEPING_REGISTERS = 36
_WIDENING_REGISTERS = {"gemm": 20, "grouped": 28}  # measured


@dataclass(frozen=True)
class SkinnyPlan(WavePlan):
    family = body = "skinny"
    wave_grids = ((1, 1),)
    stages = 1

    def rules(self) -> Iterator[str]:
        yield from super().rules()
        kernel, waves = self.kernel, self.kernel.k_waves
        if kernel.layout != "rcr" or kernel.instruction.kind in ("fma", "outer"):
            yield "the skinny pipeline needs layout rcr, and a matrix instruction"
        if kernel.scales or kernel.dtype.own_scales:
            yield "the skinny pipeline takes no scales along K"
        if kernel.waves != (1, 1) or kernel.stages:
            yield "the skinny pipeline takes k_waves, and neither waves nor stages"
        if kernel.tile[2] % (depth := waves * kernel.step_depth):
            yield f"tile K is {kernel.tile[2]}, but {waves} waves need a multiple of {depth}"

    @property
    def steps(self) -> int:
        """Those of one wave in a K tile, which are all in flight together."""
        return self.kernel.steps // self.kernel.k_waves

    @property
    def row_bytes(self) -> int:
        """Of a wave's accumulators in LDS. The padding spreads rows over the banks."""
        return 4 * self.kernel.tile[1] + CHUNK_BYTES

    @property
    def lds_bytes(self) -> int:
        return self.kernel.k_waves * self.kernel.tile[0] * self.row_bytes

    @property
    def widens(self) -> bool:
        """Whether fp8 is converted to f16 in registers, as for Hopper's mma.sync."""
        return self.kernel.dtype.is_fp8 and self.kernel.instruction.kind == "mma"

    @property
    def lacks_registers(self) -> bool:
        """Whether the output is located only after the main loop, which would otherwise spill."""
        return self.widens or (self.kernel.weights == "fp8" and self.promised_blocks > 1)

    @property
    def registers(self) -> int:
        kernel = self.kernel
        in_step = sum(x.tiles * x.rows * kernel.step_depth * x.size for x in kernel.inputs)
        copies = 2 if "-" in kernel.lanes.a else 1  # both halves of an RDNA3 wave hold every row
        loads = self.steps * copies * in_step // 4 // kernel.architecture.wave_size
        if kernel.weights:  # each chunk comes with a word, and each of these has an offset
            lanes = kernel.architecture.wave_size // copies // kernel.lane_groups
            a, b = (rows // lanes for rows in kernel.tile[:2])
            loads = self.steps * (a * kernel.chunk_weights // 2 + 5 * b) + 2 * b
        loads += self.widens * _WIDENING_REGISTERS[kernel.op]
        return loads + kernel.accumulator_registers + _BOOKKEEPING_REGISTERS

    @property
    def blocks_per_cu(self) -> int:
        fitting = self.kernel.resident_blocks(self.registers, self.lds_bytes)
        return self.kernel.blocks_per_cu or max(1, fitting)

    @property
    def promised_blocks(self) -> int:
        """Those that ptxas must leave registers for, or it may take twice as many as it needs."""
        return self.kernel.blocks_per_cu or (1 if self.kernel.formula else self.blocks_per_cu)

    @property
    def order(self) -> object:
        return self.kernel.instruction, self.kernel.tile[2], self.kernel.k_waves, "skinny"
