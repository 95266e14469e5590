"""What scale_a and scale_b mean; docs/epilogues.md has the rule."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gemmsmith.calls.arrays import E8M0, Shape, View
from gemmsmith.calls.device import ELEMENTS
from gemmsmith_codegen.config.hardware import Architecture, instructions_for
from gemmsmith_codegen.config.names import DTYPES, SCALE_BLOCKS

BLOCK, MX_BLOCK = SCALE_BLOCKS["blocks"], SCALE_BLOCKS["mx"]
FLOATS = ("float16", "bfloat16", "float32", "float64")  # that a scale may be given in
Axes = tuple[bool, bool]  # whether an array has an axis for rows, and one for columns


class Scale(NamedTuple):
    """A scale array, with how it lines up with its operand."""

    view: View
    axes: Axes
    k_block: int | None  # the values along K that share a scale, unless all do
    block: int | None  # the rows of A or columns of B that share one, unless all do

    @property
    def has_blocks(self) -> bool:
        """Whether blocks of 128 share a scale along either axis."""
        return BLOCK in (self.k_block, self.block)


def read(view: View, operand: View, batch: Shape) -> Scale:
    """`view` is scale_a or scale_b, and `batch` the shape of the batch or the groups."""
    name, dtype, shape, element = view.name, view.dtype, view.shape, ELEMENTS.get(operand.dtype)
    # MX checkpoints store E8M0 as plain bytes.
    is_e8m0 = dtype == E8M0 or (dtype == "uint8" and _takes_mx(operand.dtype))
    if not is_e8m0 and dtype not in FLOATS:
        raise TypeError(
            f"{name} is {dtype}, but must be floating-point or E8M0; "
            "uint8 stands for E8M0 only with fp8, bf8 or fp4 operands"
        )

    is_a = name == "scale_a"
    step = 1 if is_a else -1  # puts M or N before K, and back
    size, k = operand.shape[-2:][::step]
    k *= element.values if element else 1
    blocks = _block_sizes(size, (1, BLOCK))
    k_blocks = _block_sizes(k, (BLOCK, MX_BLOCK) if is_e8m0 else (BLOCK,))

    def fits(full: Shape) -> bool:
        across, along = full[-2:][::step]
        if (
            across not in blocks
            or along not in k_blocks
            or not broadcasts(full[:-2], batch or (1,))
        ):
            return False
        return (blocks[across], k_blocks[along]) != (BLOCK, MX_BLOCK)

    forms = _forms(shape, is_a, is_e8m0, size, len(operand.shape))
    readings = {(1, *padded(shape, *axes))[-max(len(shape), 3) :]: axes for axes in forms}
    fitting = sorted(filter(fits, readings))
    if len(fitting) > 1:
        raise ValueError(
            f"{name} is {list(shape)}, which is ambiguous at these sizes: reshape it to "
            f"{list(fitting[1])} if its first axis counts batches or groups, and else to "
            f"{list(fitting[0])}"
        )
    if not fitting:
        blocked = [size if is_a else math.ceil(size / BLOCK), math.ceil(k / BLOCK)][::step]
        mx = f", or {[size, math.ceil(k / MX_BLOCK)][::step]} in E8M0 for MX"
        raise ValueError(
            f"{name} is {list(shape)}, but must be one value, {[size, 1][::step]}, or {blocked} "
            f"for blocks{mx}{f', with or without the leading axes {list(batch)}' * bool(batch)}"
        )
    across, along = fitting[0][-2:][::step]
    view = view._replace(dtype=E8M0) if is_e8m0 else view
    return Scale(view, readings[fitting[0]], k_blocks[along], blocks[across])


def axes_of_vector(name: str, shape: Shape, operand: Shape, batch: Shape) -> Axes:
    """The axes of a scale without blocks that `read` has accepted. Sizes may be symbolic."""
    is_a = name == "scale_a"
    size = operand[-2] if is_a else operand[-1]
    full = (*(batch or (1,)), *((size, 1) if is_a else (1, size)))
    forms = _forms(shape, is_a, False, size, len(operand))
    return next((axes for axes in forms if broadcasts(padded(shape, *axes), full)), forms[0])


def broadcasts(shape: Shape, full: Shape) -> bool:
    pairs = zip(reversed(shape), reversed(full), strict=False)
    return len(shape) <= len(full) and all(size == 1 or size == wanted for size, wanted in pairs)


def padded(shape: Shape, has_rows: bool, has_columns: bool) -> Shape:
    """The shape with axes for rows and columns. An array that has too few lacks the first."""
    shape = shape if has_columns else (*shape, 1)
    shape = shape if has_rows else (*shape[:-1], 1, shape[-1])
    return (1,) * (2 - len(shape)) + shape


def _block_sizes(extent: int, sizes: Shape) -> dict[int, int | None]:
    """Maps a scale axis's length to its block size. Sizes that collide are equivalent."""
    return {math.ceil(extent / size): size for size in sizes} | {min(extent, 1): None, 1: None}


def _forms(shape: Shape, is_a: bool, is_e8m0: bool, size: int, rank: int) -> list[Axes]:
    """The axes that a scale of this shape may have. `rank` is that of its operand."""
    whole, vectors = (True, True), (is_a, not is_a)
    if len(shape) == 1:  # [G], or else [M] or [N]
        return [(False, False), *([vectors] if shape[0] == size else [])]
    if len(shape) != 2:
        return [whole]
    if rank >= 3:  # [G, M] or [G, N]; [G, 1] only for B, since for A that is [M, 1]
        by_groups = shape[1] == size or (shape[1] == 1 and not is_a)
    else:  # [G, N], though B is shared; in E8M0 that is the shape of MX
        by_groups = shape[1] == size > 1 and not is_a and not is_e8m0
    return [whole, *([vectors] if by_groups else [])]


def _takes_mx(dtype: str) -> bool:
    return dtype in ELEMENTS and bool(ELEMENTS[dtype].uses & {"kFp8", "kMx"})


def scaling(scales: Sequence[Scale], dtype: str, architecture: Architecture) -> str | None:
    """Which kind of scales the main loop of a call applies. `dtype` is that of A."""
    if (_takes_mx(dtype) and "kMx" in ELEMENTS[dtype].uses) or any(
        each.k_block == MX_BLOCK for each in scales
    ):
        return "mx"
    if any(each.has_blocks for each in scales):
        return "blocks"
    # With one scale along K both paths are right, but only MX cannot overflow between scales.
    if _takes_mx(dtype) and any(each.view.dtype == E8M0 for each in scales):
        return "mx" if instructions_for(architecture, DTYPES["fp8"], "mx") else None
    return None


def block(scales: Sequence[Scale], name: str, default: int) -> int:
    """The call's block_m (for scale_a) or block_n (for scale_b)."""
    sizes = {x.block for x in scales if x.view.name == name and x.has_blocks and x.block}
    if len(sizes) > 1:
        raise ValueError(f"the blocks of {name} must be of one size in all problems of a list")
    return sizes.pop() if sizes else default
