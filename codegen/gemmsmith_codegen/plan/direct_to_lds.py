"""Plans the direct-to-LDS pipelines; see load/direct_to_lds.hpp."""

from dataclasses import dataclass
from functools import cached_property

from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.config.hardware import CHUNK_BYTES, SIMDS_PER_CU
from gemmsmith_codegen.plan import lds, tiled
from gemmsmith_codegen.plan.kernel import Kernel

PIPELINES = ("pingpong", "ring")
_DEFAULT_STAGES = 4  # fewer if they do not fit
_MAX_PENDING = 63  # the most copies in flight that a wait instruction can count
_MAX_BOX_LINE_BYTES = 1024  # the longest line that the tensor data mover can pad


@dataclass(frozen=True)
class Copier:
    tile: lds.Tile  # in the operand's own layout
    copies: int  # direct-to-LDS copies per wave per K tile
    reads: int  # LDS reads per wave per K step


@dataclass(frozen=True)
class DirectToLdsPlan(tiled.TiledPlan):
    family = "direct_to_lds"

    @property
    def copies_boxes(self) -> bool:
        return "box_copies" in self.kernel.architecture.features

    @property
    def transposing_read(self) -> hardware.TransposingRead | None:
        return hardware.transposing_read_for(self.kernel.architecture, self.kernel.dtype)

    @cached_property
    def a(self) -> Copier:
        return self._copier(0, self.kernel.lanes.a, "m")

    @cached_property
    def b(self) -> Copier:
        return self._copier(1, self.kernel.lanes.b, "n")

    @property
    def copies(self) -> int:
        return self.a.copies + self.kernel.gated_parts * self.b.copies

    @property
    def stages(self) -> int:
        """The default leaves LDS for a second block, if two blocks can fit at all."""
        limit = self.kernel.lds_limit // self.stage_bytes
        if limit >= 4 and not self.kernel.blocks_per_cu:
            limit //= 2
        limit = min(limit, self.countable_stages)
        return self.kernel.stages or max(2, min(limit, _DEFAULT_STAGES))

    @property
    def countable_stages(self) -> int:
        """The most stages whose copies a wait instruction can count."""
        return _MAX_PENDING // self.copies + 1

    @property
    def first_stages(self) -> int:
        """The stages filled before the main loop. Ping-pong refills a stage one K tile later."""
        return self.stages - (self.kernel.pipeline == "pingpong")

    @property
    def first_wait(self) -> int:
        """The copies that may still be in flight when the first stage is read."""
        return (self.first_stages - 1) * self.copies

    @property
    def loop_wait(self) -> int:
        """The copies that may stay in flight in the loop, before the current stage's refill."""
        return (self.stages - 2) * self.copies

    @property
    def lds_tiles(self) -> tuple[lds.Tile, lds.Tile]:
        return self.a.tile, self.b.tile

    @property
    def step_reads(self) -> int:
        return self.a.reads + self.b.reads

    @property
    def _loop_registers(self) -> int:
        held_steps = 1 if self.kernel.pipeline == "pingpong" else 2
        # A swizzle gives each transposing read of a step an address of its own.
        addresses = 0 if self.copies_boxes or all(self.kernel.k_major) else self.step_reads
        return 4 * self.step_chunks * held_steps + self.copies + addresses

    @property
    def _refill(self) -> list[tiled.Issues]:
        return [] if self.copies_boxes else [(("kGlobalRead", self.copies),)]

    def _copier(self, operand: int, lanes: tuple[str, ...], axis: str) -> Copier:
        kernel, read = self.kernel, self.transposing_read
        reads = kernel.fragments[operand] * self.fragment_chunks
        if read is None or kernel.k_major[operand]:
            phase = lds.fragment_reads(kernel, lanes, axis)
        else:
            phase = lds.transposing_reads(kernel, lanes, axis, kernel.loaded_rows[operand], read)
            reads *= CHUNK_BYTES // read.lane_bytes
        if self.copies_boxes:
            tile = lds.padded_tile(*_lines(kernel, operand), phase)
            return Copier(tile, max(tile.rows // tile.band_rows // kernel.wave_count, 1), reads)
        tile = lds.tile(*_lines(kernel, operand), phase)
        return Copier(tile, tile.size // CHUNK_BYTES // self.threads, reads)


def _lines(kernel: Kernel, operand: int) -> tuple[int, int]:
    """How many contiguous lines an operand's K tile has, and their bytes."""
    if kernel.k_major[operand]:
        return kernel.loaded_rows[operand], kernel.row_bytes
    return kernel.tile[2], kernel.loaded_rows[operand] * kernel.dtype.size


def architecture_copies(kernel: Kernel) -> str | None:
    if {"lane_copies", "box_copies"}.isdisjoint(kernel.architecture.features):
        return f"{kernel.architecture.name} cannot copy straight to LDS, as a ring of stages does"
    return None


def layout_is_readable(kernel: Kernel) -> str | None:
    transposes = hardware.transposing_read_for(kernel.architecture, kernel.dtype)
    if kernel.layout == "any" or not (transposes or all(kernel.k_major)):
        return f"the {kernel.pipeline} pipeline cannot read {kernel.dtype.name} as {kernel.layout}"
    return None


def waves_share_copies(kernel: Kernel) -> str | None:
    architecture = kernel.architecture
    for operand, axis in enumerate("MN"):
        lines, size = _lines(kernel, operand)
        if "box_copies" in architecture.features:
            fits = size.bit_count() == 1 and size <= _MAX_BOX_LINE_BYTES
            fits = fits and lines % kernel.wave_count == 0
        else:
            fits = lines * size % (kernel.wave_count * architecture.wave_size * CHUNK_BYTES) == 0
        if not fits:
            return (
                f"{kernel.wave_count} waves cannot share the copies of tile {axis}, "
                f"{lines} lines of {size} bytes; use powers of two, or fewer waves"
            )
    return None


def stages_can_be_counted(kernel: Kernel) -> str | None:
    plan = DirectToLdsPlan(kernel)
    limit = plan.countable_stages
    if not 2 <= plan.stages <= limit:
        return f"stages is {plan.stages}, but this tile's waits can count from 2 to {limit}"
    return None


def waves_pair_up(kernel: Kernel) -> str | None:
    if kernel.pipeline == "pingpong" and kernel.wave_count != 2 * SIMDS_PER_CU:
        return f"the pingpong pipeline takes {2 * SIMDS_PER_CU} waves, not {kernel.wave_count}"
    return None


RULES: tuple[tiled.Rule, ...] = (
    *tiled.RULES,
    architecture_copies,
    layout_is_readable,
    tiled.k_holds_two_steps,
    waves_share_copies,
    stages_can_be_counted,
    waves_pair_up,
)
