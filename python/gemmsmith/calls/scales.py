"""What scale_a and scale_b mean, and their form for the C API; docs/epilogues.md has the rule."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gemmsmith.calls import terms
from gemmsmith.calls.arrays import E8M0, FP4_PAIRS, Array, Arrays, View, dtype_name
from gemmsmith_codegen.config.hardware import Architecture, instructions_for
from gemmsmith_codegen.config.names import DTYPES, SCALE_BLOCKS

if TYPE_CHECKING:
    from gemmsmith._native import Strided

BLOCK, MX_BLOCK = SCALE_BLOCKS["blocks"], SCALE_BLOCKS["mx"]
Shape = tuple[int, ...]


class Scale(NamedTuple):
    """A scale array, with how it lines up with its operand."""

    name: str
    array: Array  # with three axes
    k_block: int | None  # the values along K that share a scale, unless all do
    block: int | None  # the rows of A or columns of B that share one, unless all do

    @property
    def has_blocks(self) -> bool:
        """Whether blocks of 128 share a scale along either axis."""
        return BLOCK in (self.k_block, self.block)


def read(arrays: Arrays, array: Array, name: str, operand: View, groups: int) -> Scale | None:
    """`name` is scale_a or scale_b, and `groups` the number of batches or groups."""
    if array is None:
        return None
    if isinstance(array, numbers.Real):
        array = arrays.scalar(float(array))
    _, dtype, shape, _ = arrays.view(array, name)
    # MX checkpoints store E8M0 as plain bytes.
    is_e8m0 = dtype == E8M0 or (dtype == "uint8" and operand.dtype.startswith(("float8", "float4")))
    if not is_e8m0 and dtype not in terms.FLOATS:
        raise TypeError(
            f"{name} is {dtype}, but must be floating-point or E8M0; "
            "uint8 stands for E8M0 only with fp8, bf8 or fp4 operands"
        )

    is_a = name == "scale_a"
    step = 1 if is_a else -1  # puts M or N before K, and back
    size, k = operand.shape[-2:][::step]
    k *= 2 if operand.dtype == FP4_PAIRS else 1
    blocks = _block_sizes(size, (1, BLOCK))
    k_blocks = _block_sizes(k, (BLOCK, MX_BLOCK) if is_e8m0 else (BLOCK,))

    def fits(full: Shape) -> bool:
        across, along = full[1:][::step]
        if full[0] not in (1, groups) or across not in blocks or along not in k_blocks:
            return False
        return (blocks[across], k_blocks[along]) != (BLOCK, MX_BLOCK)

    readings = _readings(shape, is_a, is_e8m0, size, len(operand.shape))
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
            f"for blocks{mx}{f', with or without a leading axis of {groups}' * (groups != 1)}"
        )
    across, along = fitting[0][1:][::step]
    array = arrays.reinterpret(array, E8M0) if is_e8m0 else array
    return Scale(name, array.reshape(fitting[0]), k_blocks[along], blocks[across])


def _block_sizes(extent: int, sizes: Shape) -> dict[int, int | None]:
    """Maps a scale axis's length to its block size. Sizes that collide are equivalent."""
    return {math.ceil(extent / size): size for size in sizes} | {min(extent, 1): None, 1: None}


def _readings(shape: Shape, is_a: bool, is_e8m0: bool, size: int, rank: int) -> set[Shape]:
    """The shapes of three axes that a scale may be short for. `rank` is that of its operand."""

    def vectors(groups: int, length: int) -> Shape:
        return (groups, length, 1) if is_a else (groups, 1, length)

    if len(shape) == 1:  # [G], or else [M] or [N]
        return {vectors(shape[0], 1), *([vectors(1, size)] if shape[0] == size else [])}
    if len(shape) != 2:
        return {shape or (1, 1, 1)} if len(shape) <= 3 else set()
    if rank == 3:  # [G, M] or [G, N]; [G, 1] only for B, since for A that is [M, 1]
        by_groups = shape[1] == size or (shape[1] == 1 and not is_a)
    else:  # [G, N], though B is shared; in E8M0 that is the shape of MX
        by_groups = shape[1] == size > 1 and not is_a and not is_e8m0
    return {(1, *shape), *([vectors(*shape)] if by_groups else [])}


def scaling(scales: Sequence[Scale], dtype: str, architecture: Architecture) -> str | None:
    """Which kind of scales the main loop of a call applies. `dtype` is that of A."""
    if dtype.startswith("float4") or any(each.k_block == MX_BLOCK for each in scales):
        return "mx"
    if any(each.has_blocks for each in scales):
        return "blocks"
    # With one scale along K both paths are right, but only MX cannot overflow between scales.
    has_e8m0 = any(dtype_name(each.array) == E8M0 for each in scales)
    if has_e8m0 and dtype.startswith("float8"):
        return "mx" if instructions_for(architecture, DTYPES["fp8"], "mx") else None
    return None


def block(scales: Sequence[Scale], name: str, default: int) -> int:
    """The call's block_m (for scale_a) or block_n (for scale_b)."""
    sizes = {each.block for each in scales if each.name == name and each.has_blocks and each.block}
    if len(sizes) > 1:
        raise ValueError(f"the blocks of {name} must be of one size in all problems of a list")
    return sizes.pop() if sizes else default


def describe(arrays: Arrays, scale: Scale | None, kind: str | None) -> tuple[Strided, Strided]:
    """Returns (epilogue scale, main-loop scale), at least one of which is absent."""
    if scale is None:
        return terms.ABSENT, terms.ABSENT
    if kind == "mx" and dtype_name(scale.array) == E8M0 and not scale.has_blocks:
        return terms.ABSENT, terms.strided(arrays, scale.array, scale.name)
    strided = terms.strided(arrays, terms.as_f32(arrays, scale.array, scale.name), scale.name)
    return (terms.ABSENT, strided) if scale.has_blocks else (strided, terms.ABSENT)
