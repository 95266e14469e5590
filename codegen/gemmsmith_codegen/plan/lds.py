"""LDS tiles, and the search for a swizzle or padding without bank conflicts."""

import functools
import math
from collections import Counter
from dataclasses import dataclass, replace

from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.config.hardware import CHUNK_BYTES, TransposingRead
from gemmsmith_codegen.plan.kernel import Input, Kernel

Swizzle = tuple[tuple[int, int], ...]  # each (shift, mask) XORs in offset >> shift & mask
_STAGED_ACCUMULATORS = 1024  # per wave per epilogue pass
_BAND_ROWS = 16  # the two half-waves read bytes this far apart in K


@dataclass(frozen=True)
class Phase:
    """Lanes that LDS serves in one cycle. Layouts are linear, so one phase stands for all."""

    offsets: tuple[int, ...]
    width: int
    banks: int


@dataclass(frozen=True)
class Tile:
    rows: int
    row_bytes: int
    swizzle: Swizzle = ()
    padding: int | None = None  # bytes after each row, in place of a swizzle
    gap: int = 0  # further bytes after each band of rows

    @property
    def band_rows(self) -> int:
        return _BAND_ROWS if self.gap else self.rows

    @property
    def size(self) -> int:
        return self.start(self.rows)

    def start(self, row: int) -> int:
        return row * (self.row_bytes + (self.padding or 0)) + row // self.band_rows * self.gap


def tile(rows: int, row_bytes: int, *phases: Phase) -> Tile:
    # Flipping a bit must not lead out of the tile.
    line = math.gcd(rows * row_bytes, 4 * max(phase.banks for phase in phases))
    return Tile(rows, row_bytes, _best_swizzle(phases, line))


def padded_tile(rows: int, row_bytes: int, reads: Phase) -> Tile:
    """Finds the best padding. Gaps are a last resort, since each band needs its own copy."""

    def collisions(tile: Tile) -> int:
        offsets = (tile.start(offset // row_bytes) + offset % row_bytes for offset in reads.offsets)
        return _collisions((replace(reads, offsets=tuple(offsets)),), ())

    sizes = range(0, 129, CHUNK_BYTES)
    tiles = (Tile(rows, row_bytes, padding=padding, gap=gap) for gap in sizes for padding in sizes)
    return min(tiles, key=lambda tile: (collisions(tile), tile.gap > 0, tile.size))


def write_lanes(kernel: Kernel, width: int) -> range:
    """The lanes of the first phase of a write."""
    architecture = kernel.architecture
    return range(min(architecture.wave_size, architecture.lds.write_banks * 4 // width))


def fragment_reads(kernel: Kernel, x: Input) -> Phase:
    lds, width = kernel.architecture.lds, kernel.read_bytes
    lanes = lds.read_phase if width == CHUNK_BYTES else range(4 * lds.read_banks // width)
    offsets = (
        hardware.coordinate(x.lanes, x.axis, lane) * x.row_bytes
        + hardware.coordinate(x.lanes, "k", lane) * width
        for lane in lanes
    )
    return Phase(tuple(offsets), width, lds.read_banks)


def transposing_reads(kernel: Kernel, x: Input, read: TransposingRead) -> Phase:
    """The first phase of a transposing read from a tile with a row for each k."""
    banks = kernel.architecture.lds.read_banks

    def offset(lane: int) -> int:
        own = hardware.coordinate(x.lanes, x.axis, lane)
        k = hardware.coordinate(x.lanes, "k", lane) * kernel.read_bytes // x.size
        row = (own & ~15) + hardware.coordinate(read.lanes, "m", own)
        k += hardware.coordinate(read.lanes, "k", own)
        return (k * x.rows + row) * x.size

    return Phase(tuple(map(offset, range(4 * banks // read.lane_bytes))), read.lane_bytes, banks)


def staging(kernel: Kernel) -> Tile:
    """The LDS tile through which one wave rearranges its accumulators in the epilogue."""
    rows, columns = kernel.fragment_shape
    are_adjacent = kernel.narrow_axis == 1  # the fragments of a row
    widest = max(are_adjacent * _STAGED_ACCUMULATORS // rows, kernel.gated_parts * columns)
    size = kernel.accumulator_size
    row_bytes = size * math.gcd(kernel.wave_tile[1], widest)
    width = min(size * kernel.run, CHUNK_BYTES)
    offsets = (
        hardware.coordinate(kernel.lanes.d_lane, "m", lane) * row_bytes
        + hardware.coordinate(kernel.lanes.d_lane, "n", lane) * size
        for lane in write_lanes(kernel, width)
    )
    return tile(rows, row_bytes, Phase(tuple(offsets), width, kernel.architecture.lds.write_banks))


def _collisions(phases: tuple[Phase, ...], swizzle: Swizzle) -> int:
    count = 0
    for phase in phases:
        slots: Counter[int] = Counter()
        for offset in set(phase.offsets):
            moved = offset
            for shift, mask in swizzle:
                moved ^= offset >> shift & mask
            slots[moved % (4 * phase.banks) // phase.width] += 1
        count += slots.total() - len(slots)
    return count


@functools.cache
def _best_swizzle(phases: tuple[Phase, ...], line: int) -> Swizzle:
    """Searches greedily. Terms read only bits above a bank line, so a swizzle inverts itself."""
    terms = [
        (shift, mask)
        for shift in range(1, 11)
        for mask in range(CHUNK_BYTES, line, CHUNK_BYTES)
        if (mask & -mask) << shift >= line
    ]
    swizzle: Swizzle = ()
    while terms and (left := _collisions(phases, swizzle)):
        better = min(((*swizzle, term) for term in terms), key=lambda s: _collisions(phases, s))
        if _collisions(phases, better) >= left:
            break
        swizzle = better
    return swizzle
