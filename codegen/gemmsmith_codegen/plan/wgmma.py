"""The plan of the wgmma pipeline: a producer warp feeds consumer warpgroups through a ring."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from gemmsmith_codegen.config.types import TYPES, WEIGHT_BITS
from gemmsmith_codegen.plan import lds
from gemmsmith_codegen.plan.kernel import Input, Kernel

WARPGROUP = 4  # warps
ROW_BYTES = 128  # the width of TMA's widest swizzle
_BARRIER_BYTES = 768  # the work queue and the barriers
_MAX_STAGES = 16
_MAX_BOX_ROWS = 256  # of a tensor map
_BOOKKEEPING_REGISTERS = 36
_BAND_COLUMNS = 32


@dataclass(frozen=True)
class WgmmaPlan:
    kernel: Kernel
    family = body = "wgmma"
    order = "wgmma"  # every tile takes K from its start, 128 bytes at a time
    wave_grids = ((8, 1), (12, 1), (4, 1))

    def rules(self) -> Iterator[str]:
        kernel = self.kernel
        if kernel.wave_count % WARPGROUP or min(kernel.waves) != 1:
            yield "wgmma needs waves of [4, 1], [8, 1] or [12, 1], or the same along N"
        if kernel.swaps_operands and kernel.gated_parts > 1 and kernel.fragments[1] != 2:
            yield "gated wgmma with waves along N needs 32 columns for each wave"
        depth = 128 if kernel.weights and kernel.tile[2] == 128 else ROW_BYTES // kernel.dtype.size
        unit = 16 * self.wide.tiles
        if kernel.tile[2] != depth or self.width % unit or self.width > 256:
            yield (
                f"wgmma needs a tile K of {depth} and a tile {self.wide.axis.upper()} "
                f"that is a multiple of {unit}, up to 256"
            )

        if kernel.layout == "any":
            yield "TMA needs a fixed layout"
        if kernel.op == "grouped" and kernel.layout == "ccr":
            yield "only lists can be grouped in layout ccr, and wgmma takes no lists"
        if kernel.dtype.size != 2 and kernel.layout != "rcr":
            yield f"wgmma takes {8 * kernel.dtype.size}-bit types only in layout rcr"
        if not kernel.k_major[1] and kernel.gated_parts > 1 and kernel.tile[1] % 128:
            yield f"gated wgmma in layout {kernel.layout} needs a tile N that is a multiple of 128"
        # A K-major operand is one box for each block that shares it.
        limit = _MAX_BOX_ROWS * kernel.cluster[kernel.narrow_axis]
        if self.tall.k_major and self.tall.rows > limit:
            yield (
                f"needs a tile {self.tall.axis.upper()} of up to {limit} for wgmma in layout "
                f"{kernel.layout}, since a TMA box has at most {_MAX_BOX_ROWS} rows"
            )

        columns = kernel.inputs[1].rows
        is_odd = columns % _BAND_COLUMNS and _BAND_COLUMNS % columns
        is_unfit = is_odd or kernel.fragments[0] > 2 or kernel.swaps_operands
        if kernel.scales and (is_unfit or not kernel.dtype.is_fp8):
            yield (
                "wgmma takes block scales for fp8, on warps of up to 32 rows, "
                f"and columns that divide {_BAND_COLUMNS} or are a multiple of it"
            )
        if kernel.weights and (not kernel.swaps_operands or kernel.cluster[0] > 1):
            yield "wgmma takes quantised weights with waves along N, and shares none in a cluster"
        if kernel.weights and self.width % (step := self.width_step):
            yield f"with quantised weights, wgmma needs a tile M that is a multiple of {step}"

        if math.prod(kernel.cluster) > 2:
            yield "cluster must be [1, 1], [2, 1] or [1, 2]"
        if kernel.stages == 1:
            yield "the ring needs at least 2 stages"
        if kernel.dtype.is_in_pieces and (self.strips > 1 or self.stages < 3):
            yield "wgmma takes bf16x3 with 16 rows for each wave, and at least 3 stages"

    @property
    def table_fields(self) -> dict[str, object]:
        """Those of WgmmaKernel in runtime/library/table.hpp."""
        return {
            "consumers": self.kernel.teams,
            "skews": self.handoff == "skew",
            "box_columns": self.box_columns,
            "ring_bytes": self.ring_bytes,
            "scale_bytes": self.scale_bytes,
            "word_depth": self.kernel.group,
            "boxes": self._boxes,
        }

    @property
    def tall(self) -> Input:
        """The operand that warpgroups divide among them, and wgmma takes first."""
        return self.kernel.inputs[1 - self.kernel.narrow_axis]

    @property
    def wide(self) -> Input:
        return self.kernel.inputs[self.kernel.narrow_axis]

    @property
    def width(self) -> int:
        return self.kernel.tile[self.kernel.narrow_axis]

    @property
    def warps(self) -> int:
        """The number of consumer warps."""
        return self.kernel.wave_count * self.kernel.teams

    @property
    def producer_registers(self) -> int:
        """The producer gets fewer when ping-pong or three consumer warpgroups need them."""
        if self.kernel.teams > 1 and self.kernel.op == "gemm" and not self.kernel.scales:
            return 24
        return 32 if self.warps > 2 * WARPGROUP else 40

    @property
    def strips(self) -> int:
        return self.tall.fragments

    @property
    def strip_step(self) -> int:
        """The rows from one of a warpgroup's strips to the next, which may be the gated half."""
        return self.tall.rows if self.tall.tiles > 1 else 64

    @property
    def warpgroup_step(self) -> int:
        return 64 * self.strips // self.tall.tiles

    @property
    def registers(self) -> int:
        acc = self.kernel.accumulator_registers
        if self.kernel.weights:  # a K tile's operands, and the chunks that they come from
            depth = self.kernel.tile[2]
            acc += self.strips * (depth // 4 + 2 * depth // self.kernel.chunk_weights)
        promotes = self.kernel.dtype.is_fp8 or self.kernel.has_totals
        return acc + promotes * acc // self.strips + _BOOKKEEPING_REGISTERS

    @property
    def moves_registers(self) -> bool:
        """Whether the producer must give up registers, which only a whole warpgroup can."""
        kernel = self.kernel
        # ptxas wants room for one wgmma even in the registers that the kernel starts with.
        can = self.width // 2 + 26 <= kernel.register_limit(self.warps + WARPGROUP)
        return can and self.registers + 16 > kernel.register_limit(self.warps + 1)

    @property
    def register_limit(self) -> int:
        if not self.moves_registers:
            return self.kernel.register_limit(self.warps + 1)
        consumers = self.warps // WARPGROUP
        pool = (consumers + 1) * self.kernel.register_limit(self.warps + WARPGROUP)
        return min(248, (pool - self.producer_registers) // consumers // 8 * 8)

    @property
    def threads(self) -> int:
        return 32 * (self.warps + (WARPGROUP if self.moves_registers else 1))

    @cached_property
    def staging(self) -> lds.Tile:
        return lds.staging(self.kernel)

    @property
    def box_columns(self) -> int:
        """The columns in one TMA box of the output, or 0 if TMA does not store it."""
        kernel = self.kernel
        if kernel.epilogue == "direct" or kernel.memory_op != "store":
            return 0
        return next(x for x in (64, 32, 16) if x <= kernel.tile[1] // kernel.gated_parts)

    @property
    def stores_whole_boxes(self) -> bool:
        """Whether a short copy of the plain store, with no edges, pays for its code."""
        return self.box_columns > 0 and not self.kernel.swaps_operands and self.warps > WARPGROUP

    @property
    def spare_registers(self) -> int:
        return self.register_limit - self.kernel.accumulator_registers - _BOOKKEEPING_REGISTERS

    @property
    def scales_by_vectors(self) -> bool:
        """Whether calls usually have a scale for each row or column, as 8-bit values do."""
        kernel = self.kernel
        if kernel.weights:
            return WEIGHT_BITS[kernel.weights] == 8 and kernel.group == 128
        return kernel.dtype.size == 1 and not kernel.scales

    @property
    def preloads_vectors(self) -> bool:
        """Whether the bias and scales can wait in registers while the main loop runs."""
        wanted = (self.width // 32 + 2 * self.strips) * (1 + self.scales_by_vectors)
        return self.registers + wanted <= self.register_limit

    @property
    def batch_bytes(self) -> int:
        """The register bytes per lane that the epilogue may use for loads in flight."""
        return 4 * next(x for x in (32, 16, 8, 4) if 2 * x <= self.spare_registers or x == 4)

    @property
    def paired_width(self) -> int:
        """The widest fp8 tile that has two K tiles' products in registers at once."""
        return min(self.spare_registers, 64) if self.strips == 1 else 0

    @property
    def combining_registers(self) -> int:
        """Those that split-K's loads may take."""
        return max(16, min(self.spare_registers - 16, 96))

    @property
    def scale_bytes(self) -> int:
        """The end of each stage that holds block scales; see sm90/block_scales.hpp."""
        if self.kernel.weights:
            _, rows, depth = self.kernel.tile
            return math.ceil(4 * rows * max(depth // self.kernel.group, 1) / 1024) * 1024
        return math.ceil((32 + self.kernel.tile[0]) / 256) * 1024 if self.kernel.scales else 0

    @property
    def scale_bands(self) -> int:
        """The runs of a tile's columns that each take one of B's scales."""
        return self.width // math.gcd(_BAND_COLUMNS, self.wide.rows)

    @property
    def handoff(self) -> str:
        """The unit of work at which consumer warpgroups take turns; see sm90/ping_pong.hpp."""
        kernel = self.kernel
        if kernel.teams > 1:
            return "tile"
        # A warpgroup that converts or adds between its wgmmas cannot fill the tensor cores alone.
        only_multiplies = not (kernel.weights or kernel.dtype.is_fp8 or kernel.dtype.is_in_pieces)
        return "skew" if only_multiplies and self.warps > WARPGROUP else "nothing"

    @property
    def stages(self) -> int:
        room = self._room - self.warps * self._min_warp_bytes
        return self.kernel.stages or max(2, min(_MAX_STAGES, room // self._stage_bytes))

    @property
    def ring_bytes(self) -> int:
        """The ring takes all that the epilogue leaves, so narrowed tiles get more stages."""
        if self.kernel.stages:
            return self.stages * self._stage_bytes
        spare = (self._room - self.warps * self.warp_bytes) // 1024 * 1024
        return max(spare, self.stages * self._stage_bytes)

    @property
    def width_step(self) -> int:
        """A call may narrow the tile to any multiple of this."""
        kernel = self.kernel
        is_direct = kernel.memory_op == "store" and not self.box_columns
        if self.wide.tiles > 1 or is_direct:
            return self.width
        if kernel.scales:
            return self.width // self.scale_bands
        if kernel.weights:  # each width has its own copy of the dequantising
            return max(8 * kernel.cluster[1], min(self.width // 4 // 8 * 8, 32))
        if kernel.cluster[1 - kernel.narrow_axis] > 1:  # each block loads half, in eights of rows
            return 16
        if kernel.dtype.accumulator == "i32":  # integers have no N of 40 or 56
            return 8 if self.width <= 32 else 16
        return (
            8 if self.width <= 64 or kernel.swaps_operands else 16
        )  # rows of D keep whole sectors

    @property
    def warp_bytes(self) -> int:
        """Each warp's shared memory for the epilogue: what the stages leave, up to two boxes."""
        kernel = self.kernel
        left = (self._room - self.stages * self._stage_bytes) // self.warps
        if kernel.swaps_operands:
            return self._min_warp_bytes
        whole = min(4096, math.prod(kernel.wave_tile) * TYPES[kernel.output].size)
        return max(self._min_warp_bytes, min(left, whole) // 2048 * 2048)

    @property
    def barriers(self) -> int:
        """The offset of the barriers in shared memory."""
        return self.ring_bytes + self.warps * self.warp_bytes

    @property
    def lds_bytes(self) -> int:
        return self.barriers + _BARRIER_BYTES

    @property
    def blocks_per_cu(self) -> int:
        return self.kernel.blocks_per_cu or 1

    @property
    def tile_cycles(self) -> float:
        """Three K tiles of pieces make six products."""
        return self.kernel.matrix_cycles * (2 if self.kernel.dtype.is_in_pieces else 1)

    @property
    def k_boxes(self) -> int:
        """The TMA boxes of A along a K tile. Only quantised weights make it deeper than one."""
        return self.kernel.inputs[0].row_bytes // ROW_BYTES

    @property
    def _boxes(self) -> list[list[int]]:
        """The rows and bytes of a box of A and of B. A stage holds whole ones."""
        kernel = self.kernel
        if kernel.weights:
            panel_bytes = 256 * kernel.tile[2] // kernel.chunk_weights
            return [[8, 8 * self.k_boxes * ROW_BYTES], [16, panel_bytes]]
        a, b = kernel.k_major
        return [[rows, rows * ROW_BYTES] for rows in (16 if a else 64, 8 if b else 64)]

    @property
    def _stage_bytes(self) -> int:
        boxes = zip(self.kernel.tile, self._boxes, strict=False)
        return self.scale_bytes + sum(math.ceil(x / rows) * size for x, (rows, size) in boxes)

    @property
    def _room(self) -> int:
        return self.kernel.lds_limit - _BARRIER_BYTES

    @property
    def _min_warp_bytes(self) -> int:
        """Room for one pass of each epilogue; see sm90/store.hpp."""
        if self.kernel.swaps_operands:
            return 2048  # see sm90/transposed_store.hpp
        row_bytes = min(512, self.kernel.tile[1] * TYPES[self.kernel.output].size)
        return max(self.staging.size, math.ceil(8 * row_bytes / 2048) * 2048)
