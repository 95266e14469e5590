"""Plans the direct-to-LDS pipelines; see load/direct_to_lds.hpp."""

from collections.abc import Iterator
from dataclasses import dataclass

from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.config.hardware import CHUNK_BYTES, SIMDS_PER_CU
from gemmsmith_codegen.plan import lds, tiled
from gemmsmith_codegen.plan.kernel import Input

PIPELINES = ("pingpong", "ring", "lockstep")
_DEFAULT_STAGES = 4  # fewer if they do not fit
_MAX_PENDING = 63  # the most copies in flight that a wait instruction can count
_MAX_BOX_LINE_BYTES = 1024  # the longest line that the tensor data mover can pad


@dataclass(frozen=True)
class Copier:
    tile: lds.Tile  # in the operand's own layout
    copies: int  # direct-to-LDS copies per wave per K tile
    reads: int  # LDS reads per wave per K step
    transposing_read: hardware.TransposingRead | None


@dataclass(frozen=True)
class DirectToLdsPlan(tiled.TiledPlan[Copier]):
    family = "direct_to_lds"

    def rules(self) -> Iterator[str]:
        kernel, architecture, pipeline = self.kernel, self.kernel.architecture, self.kernel.pipeline
        if {"lane_copies", "box_copies"}.isdisjoint(architecture.features):
            yield f"{architecture.name} cannot copy straight to LDS, as a ring of stages does"
        sizes = (x.size for x in kernel.inputs if not x.k_major)
        transposes = all(hardware.transposing_read_for(architecture, size) for size in sizes)
        if kernel.layout == "any" or not transposes:
            yield f"the {pipeline} pipeline cannot read {kernel.dtype.name} as {kernel.layout}"
        if kernel.stores_by_k:
            yield f"the {pipeline} pipeline cannot arrange tiles for {kernel.instruction.name}"
        yield from super().rules()
        for x in kernel.inputs:
            lines, size = x.lines
            if self.copies_boxes:
                fits = size.bit_count() == 1 and size <= _MAX_BOX_LINE_BYTES
                fits = fits and lines % kernel.wave_count == 0
            else:
                fits = lines * size % (self.threads * CHUNK_BYTES) == 0
            if not fits:
                yield (
                    f"{kernel.wave_count} waves cannot share the copies of tile {x.axis.upper()}, "
                    f"{lines} lines of {size} bytes; use powers of two, or fewer waves"
                )
        limit = self.countable_stages
        if not 2 <= self.stages <= limit:
            yield f"stages is {self.stages}, but this tile's waits can count from 2 to {limit}"
        if pipeline == "pingpong" and architecture.vendor == "nvidia":
            yield "the pingpong pipeline is AMD's; wgmma has teams"
        if pipeline == "pingpong" and kernel.wave_count != 2 * SIMDS_PER_CU:
            yield f"the pingpong pipeline takes {2 * SIMDS_PER_CU} waves, not {kernel.wave_count}"

    @property
    def copies_boxes(self) -> bool:
        return "box_copies" in self.kernel.architecture.features

    @property
    def gathers_rows(self) -> bool:
        return super().gathers_rows and not self.copies_boxes

    @property
    def copies(self) -> int:
        return sum(x.tiles * copier.copies for x, copier in self.loads)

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
        """The stages filled before the main loop. Only `ring` refills a stage in its own turn."""
        return self.stages - (self.kernel.pipeline != "ring")

    @property
    def loaded_ahead(self) -> int:
        """On gfx950 a wait counts the loads of scales too, and so covers newer copies."""
        return 1 if self.kernel.scales and not self.copies_boxes else self.stages - 1

    @property
    def unrolled(self) -> int:
        return self.stages

    @property
    def first_wait(self) -> int:
        """The copies that may still be in flight when the first stage is read."""
        return (self.first_stages - 1) * self.copies

    @property
    def loop_wait(self) -> int:
        """The copies that may stay in flight in the loop, before the current stage's refill."""
        return (self.stages - 2) * self.copies

    @property
    def copy_steps(self) -> dict[str, int]:
        """When `lockstep` refills each operand. On Hopper, a burst of copies delays LDS reads."""
        is_spread = self.kernel.architecture.vendor == "nvidia"
        return {"a": 0, "b": is_spread * self.kernel.steps // 2}

    @property
    def step_reads(self) -> int:
        return sum(copier.reads for _, copier in self.loads)

    @property
    def _loop_registers(self) -> int:
        held_steps = 2 if self.kernel.pipeline == "ring" else 1
        # A swizzle gives each transposing read of a step an address of its own.
        are_shared = self.copies_boxes or all(self.kernel.k_major) or self.kernel.loads_two_rows
        addresses = 0 if are_shared else self.step_reads
        return 4 * self.step_chunks * held_steps + self.copies + addresses

    @property
    def _refill(self) -> list[tiled.Issues]:
        return [] if self.copies_boxes else [(("kGlobalRead", self.copies),)]

    def _loads(self, x: Input) -> Copier:
        kernel, reads = self.kernel, x.fragments * x.fragment_chunks
        read = None if x.k_major else hardware.transposing_read_for(kernel.architecture, x.size)
        if read is None:
            phase = lds.fragment_reads(kernel, x)
        else:
            phase = lds.transposing_reads(kernel, x, read)
            reads *= CHUNK_BYTES // read.lane_bytes
        if self.copies_boxes:
            tile = lds.padded_tile(*x.lines, phase)
            copies = max(tile.rows // tile.band_rows // kernel.wave_count, 1)
        else:
            tile = lds.tile(*x.lines, phase)
            copies = tile.size // CHUNK_BYTES // self.threads
        return Copier(tile, copies, reads, read)
