"""The plan of the flat pipeline: a block holds whole small matrices in LDS, in any alignment."""

from collections.abc import Iterator
from dataclasses import dataclass

from gemmsmith_codegen.config.types import TYPES
from gemmsmith_codegen.plan.kernel import WavePlan

_BOOKKEEPING_REGISTERS = 16
_CHUNK_REGISTERS = 10  # an unaligned chunk is a window of six words, and its place


@dataclass(frozen=True)
class FlatPlan(WavePlan):
    family = body = order = "flat"
    wave_grids = ((2, 2),)
    stages = 1

    def rules(self) -> Iterator[str]:
        yield from super().rules()
        kernel = self.kernel
        if (kernel.op, kernel.memory_op) != ("gemm", "store") or kernel.layout == "any":
            yield "the flat pipeline stores the products of a batch, in a fixed layout"
        if kernel.formula or kernel.weights or kernel.stages:
            yield "the flat pipeline takes no custom epilogue, quantised weights or stages"
        if not {kernel.dtype.size, TYPES[kernel.output].size} <= {2, 4}:
            yield "the flat pipeline takes and gives f16, bf16 and f32"
        if kernel.stores_by_k:
            yield f"the flat pipeline cannot use {kernel.instruction.name}"
        if any(size % (unit := self.unit) for size in kernel.wave_tile):
            yield f"the flat pipeline needs a multiple of {unit} rows and columns for each wave"

    @property
    def table_fields(self) -> dict[str, object]:
        """Those of FlatKernel in runtime/library/table.hpp."""
        return {
            "waves": self.kernel.wave_count,
            "wave_tile": self.kernel.wave_tile,
            "unit": self.unit,
            "in_flight": self.in_flight,
        }

    @property
    def unit(self) -> int:
        """There is a main loop for each multiple of this many rows and columns of a wave tile."""
        return max(16, *self.kernel.fragment_shape)

    @property
    def in_flight(self) -> int:
        """The chunks that a thread loads at once."""
        return min((self.register_limit - _BOOKKEEPING_REGISTERS) // _CHUNK_REGISTERS, 8)

    @property
    def lds_bytes(self) -> int:
        return self.kernel.lds_limit // 1024 * 1024

    @property
    def registers(self) -> int:
        fragments = sum(4 * x.fragments * x.fragment_chunks for x in self.kernel.inputs)
        return self.kernel.accumulator_registers + fragments + _BOOKKEEPING_REGISTERS

    @property
    def blocks_per_cu(self) -> int:
        return self.kernel.blocks_per_cu or 1
