"""The plan of a register-staged pipeline: global memory, registers, LDS, fragments."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from gemmsmith_codegen.config.hardware import CHUNK_BYTES
from gemmsmith_codegen.plan import lds, tiled
from gemmsmith_codegen.plan.kernel import Input

_TRANSPOSING_REGISTERS = 8
_PANEL_ROWS = 16  # see weights/layout.hpp
_TRANSPOSED_SIDE = 8  # a transposing load transposes a square of this many elements a side


@dataclass(frozen=True)
class Loader:
    """How one operand reaches LDS; see VectorLoader in load/register_staged.hpp."""

    tile: lds.Tile
    block_rows: int
    block_k: int
    leading: int
    loads: int  # global loads per thread per K tile
    writes: int
    permutes: int
    transposer: str = "permutes"

    @property
    def scatters_rows(self) -> bool:
        """Whether a thread writes several rows, each with an address of its own."""
        return self.permutes > 0 or self.transposer == "stores"


@dataclass(frozen=True)
class RegisterStagedPlan(tiled.TiledPlan[Loader]):
    family = "register_staged"

    def rules(self) -> Iterator[str]:
        kernel = self.kernel
        if kernel.stages and kernel.pipeline not in ("single", "prefetch"):
            yield f"the {kernel.pipeline} pipeline takes no stages; remove them"
        if kernel.stages and kernel.layout == "any":
            yield "layout any takes no stages; remove them"
        if kernel.stores_by_k and (kernel.layout == "any" or kernel.tile[2] < 4):
            yield "outer products need a fixed layout, and a tile K of 4 or more"
        yield from super().rules()

    @property
    def _loaders(self) -> list[Loader]:
        return [loader for x, loader in self.loads for _ in range(x.tiles)]

    @property
    def permutes(self) -> int:
        """For each lane and K tile."""
        is_exempt = self.loads_scalars or self.kernel.weights
        return 0 if is_exempt else sum(loader.permutes for loader in self._loaders)

    @property
    def stages(self) -> int:
        return 2 if self.kernel.pipeline in ("double", "streamed") else 1

    @property
    def loaded_ahead(self) -> int:
        """Each has a set of staging registers."""
        return self.kernel.stages or 1

    @property
    def unrolled(self) -> int:
        return self.stages * self.loaded_ahead

    @property
    def fences_steps(self) -> bool:
        """Whether a K tile's fragments cannot all be in registers at once."""
        kernel = self.kernel
        later_steps = 4 * self.step_chunks * (kernel.steps - 1)
        overflows = self.registers + later_steps > self.register_limit
        return kernel.architecture.vendor == "amd" and overflows

    @property
    def _loop_registers(self) -> int:
        held_steps = {"double": 2, "prefetch": self.kernel.steps}.get(self.kernel.pipeline, 1)
        staged = sum((4 if loader.scatters_rows else 5) * loader.loads for loader in self._loaders)
        staged += 4 * (self.loaded_ahead - 1) * sum(loader.loads for loader in self._loaders)
        # Measured: the compiler needs more for bytes, and where the loop is unrolled twice.
        transposes = sum(loader.scatters_rows for loader in self._loaders)
        if transposes > 2:  # gated, with all three loaders transposing
            transposes *= 2
        if transposes:
            transposes += any(x.size == 1 for x in self.kernel.inputs) + (self.stages == 2)
        held = 4 * self.step_chunks * held_steps + staged
        if self.kernel.scales == "blocks" and self.stages == 2:  # one set per unrolled K tile
            held += self.kernel.accumulator_registers
        return held + transposes * _TRANSPOSING_REGISTERS + self._element_store_registers

    @property
    def _element_store_registers(self) -> int:
        """Measured cost of element stores: addresses per step, and fragments across a branch."""
        if self._loaders[0].transposer != "stores":
            return 0
        # Some threads skip the last pass if the row count is not a power of two.
        branches = self.stages == 2 and any(x.rows.bit_count() > 1 for x in self.kernel.inputs)
        return 12 * max(self.kernel.steps - 2, 0) + branches * 4 * self.step_chunks

    @property
    def _refill(self) -> list[tiled.Issues]:
        parts: list[tiled.Issues] = []
        for loader in self._loaders:
            writes, loads = ("kLdsWrite", loader.writes), ("kGlobalRead", loader.loads)
            if loader.transposer == "dequantiser":  # a word comes with each chunk
                loads = ("kGlobalRead", 2 * loader.loads)
            if loader.block_rows == 1 or loader.transposer == "loads":
                parts += [(writes, loads)]
            else:  # every write of a transposed block takes a part of every load
                parts += [(("kVector", loader.permutes), writes), (loads,)]
        return parts

    def _transposer(self, x: Input) -> str:
        """Picks how to transpose. On RDNA, permuting both operands delays the WMMAs too much."""
        kernel, features = self.kernel, self.kernel.architecture.features
        if x.size == 2 and not any(kernel.k_major):
            if "transposing_loads" in features:
                return "loads"
            # Element stores need more registers, which a deep tile on `single` already lacks.
            has_room = kernel.steps <= 2 or kernel.pipeline != "single"
            if "wmma_gfx11" in features and x.name == "A" and has_room and self._lds_keeps_up:
                return "stores"
        return "permutes"

    @property
    def _lds_keeps_up(self) -> bool:
        return self._lds_cycles <= self.kernel.matrix_cycles

    def _loads(self, x: Input) -> Loader:
        kernel = self.kernel
        if kernel.stores_by_k:
            return self._loader_by_k(x)
        if kernel.weights and x.name == "B":
            return self._weight_loader(x)
        rows, size = x.rows, x.size
        per_thread = rows * x.row_bytes // CHUNK_BYTES // self.threads or 1
        reads, transposer = lds.fragment_reads(kernel, x), self._transposer(x)
        if transposer == "loads":
            return self._transposing_loader(x, per_thread, reads)
        vector = CHUNK_BYTES // size
        block_rows, block_k, leading = 1, vector, 1
        if not x.k_major:
            block_rows = vector
            # Element stores reach all banks only if each lane has just one word of a row.
            block_k = max(4 // size, 1 if transposer == "stores" else math.gcd(per_thread, vector))
            leading = math.gcd(rows // vector, 8)
        k_blocks = kernel.tile[2] // block_k
        width = block_k * size
        offsets = (
            (lane % leading + lane // (leading * k_blocks) * leading) * block_rows * x.row_bytes
            + lane // leading % k_blocks * width
            for lane in lds.write_lanes(kernel, width)
        )
        writes = lds.Phase(tuple(offsets), width, kernel.architecture.lds.write_banks)
        tile = lds.tile(rows, x.row_bytes, reads, writes)
        passes = math.ceil(rows // block_rows * k_blocks / self.threads)
        loads = passes * block_rows * width // CHUNK_BYTES
        if transposer == "stores":
            return Loader(tile, block_rows, block_k, leading, loads, loads * vector, 0, transposer)
        permutes = 0 if block_rows == 1 else 4 * loads * {1: 2, 2: 1, 4: 0, 8: 0}[size]
        return Loader(tile, block_rows, block_k, leading, loads, passes * block_rows, permutes)

    def _transposing_loader(self, x: Input, per_thread: int, reads: lds.Phase) -> Loader:
        """Eight lanes share a block, and each writes one of its rows."""
        kernel, rows, side = self.kernel, x.rows, _TRANSPOSED_SIDE
        offsets = tuple(row * x.row_bytes for row in range(side))
        writes = lds.Phase(offsets, CHUNK_BYTES, kernel.architecture.lds.write_banks)
        tile = lds.tile(rows, x.row_bytes, reads, writes)
        chunks = math.gcd(per_thread, kernel.tile[2] // side)  # of one lane in one block
        loads = chunks * math.ceil(tile.size / CHUNK_BYTES / self.threads / chunks)
        leading = math.gcd(rows // side, self.threads // side, 8)
        return Loader(tile, side, chunks * side, leading, loads, loads, 0, "loads")

    def _weight_loader(self, x: Input) -> Loader:
        """Adjacent lanes write the rows of a panel; see StagedWeights in weights/loaders.hpp."""
        kernel, values = self.kernel, self.kernel.chunk_weights
        offsets = (lane * x.row_bytes for lane in lds.write_lanes(kernel, CHUNK_BYTES))
        writes = lds.Phase(tuple(offsets), CHUNK_BYTES, kernel.architecture.lds.write_banks)
        tile = lds.tile(x.rows, x.row_bytes, lds.fragment_reads(kernel, x), writes)
        loads = math.ceil(x.rows * x.depth / values / self.threads)
        vector = loads * values * (3 if kernel.dtype.a == "bf16" else 2)  # instructions, about
        return Loader(
            tile,
            _PANEL_ROWS,
            values,
            _PANEL_ROWS,
            loads,
            loads * values * x.size // CHUNK_BYTES,
            vector,
            "dequantiser",
        )

    def _loader_by_k(self, x: Input) -> Loader:
        """A chunk along K is scattered over four rows of LDS; one along the rows stays whole."""
        rows, depth = x.rows, x.depth
        loads = math.ceil(rows * depth / 4 / self.threads)
        if x.k_major:  # padded: a swizzle would take an address register for each k
            return Loader(
                lds.Tile(depth, 4 * rows, padding=CHUNK_BYTES), 1, 4, 1, loads, 4 * loads, 0
            )
        return Loader(lds.Tile(depth, 4 * rows), 4, 1, math.gcd(rows // 4, 32), loads, loads, 0)
