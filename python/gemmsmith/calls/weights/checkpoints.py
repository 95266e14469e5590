"""Unpacks quantised weights as checkpoints store them. A leading axis of experts may come first."""

import math
from dataclasses import replace
from typing import Any

from gemmsmith.calls.arrays import Array, dtype_name, library_of
from gemmsmith.calls.options import place_of
from gemmsmith.calls.weights.arranging import prepare
from gemmsmith.calls.weights.weight import Weight

_AWQ_NIBBLES = [0, 4, 1, 5, 2, 6, 3, 7]  # where a word has each of its eight columns


def from_gptq(
    qweight: Array,
    qzeros: Array,
    scales: Array,
    g_idx: Array,
    checkpoint_format: str = "gptq",
    **keywords: Any,
) -> Weight:
    """qweight is [K * bits / 32, N], qzeros [groups, N * bits / 32] and scales [groups, N]."""
    if checkpoint_format not in ("gptq", "gptq_v2"):
        raise ValueError(f"checkpoint_format is {checkpoint_format!r}, not gptq or gptq_v2")
    _require_words(qweight=qweight, qzeros=qzeros)
    n = qweight.shape[-1]
    _require_shape("scales", scales, (*qweight.shape[:-2], qzeros.shape[-2], n))
    bits = _bits(qzeros.shape[-1], n, "qzeros")
    zeros = _unpacked(qzeros, bits)[..., :n]
    if checkpoint_format == "gptq":  # it stores each zero point less one
        zeros = (zeros + 1) & (2**bits - 1)
    values = _unpacked(qweight.mT, bits)
    return _sorted(values, f"int{bits}", scales.mT, zeros.mT, g_idx, keywords)


def from_awq(qweight: Array, qzeros: Array, scales: Array, **keywords: Any) -> Weight:
    """qweight is [K, N / 8], qzeros [groups, N / 8] and scales [groups, N]."""
    _require_words(qweight=qweight, qzeros=qzeros)
    *batch, _, words = qweight.shape
    _require_shape("qzeros", qzeros, (*batch, qzeros.shape[-2], words))
    _require_shape("scales", scales, (*qzeros.shape[:-1], 8 * words))

    def by_rows(packed: Array) -> Array:
        nibbles = _unpacked(packed, 4).reshape(*packed.shape, 8)[..., _AWQ_NIBBLES]
        return nibbles.reshape(*packed.shape[:-1], 8 * words).mT

    return prepare(by_rows(qweight), "int4", scales.mT, by_rows(qzeros), **keywords)


def from_compressed_tensors(
    weight_packed: Array = None,
    weight_scale: Array = None,
    weight_zero_point: Array = None,
    weight_g_idx: Array = None,
    weight_shape: Any = None,
    *,
    weight: Array = None,
    num_bits: int | None = None,
    **keywords: Any,
) -> Weight:
    """Packed integers have half their range added. Their zero points are packed along N."""
    stored, zeros = weight if weight_packed is None else weight_packed, weight_zero_point
    if stored is None or weight_scale is None:
        raise TypeError("it needs weight_packed or weight, and weight_scale")
    dtype = dtype_name(stored)
    if dtype == "uint8":
        blocks = stored.reshape(*stored.shape[:-1], stored.shape[-1] // 16, 16)
        return from_mxfp4(blocks, weight_scale, **keywords)
    if dtype == "int8" or dtype.startswith("float8"):
        format = "int8" if dtype == "int8" else "fp8"
        zeros = None if format == "fp8" else zeros  # fp8 is symmetric
        return _sorted(stored, format, weight_scale, zeros, weight_g_idx, keywords)
    _require_words(weight_packed=stored)
    n, words = stored.shape[-2:]
    k = weight_g_idx.shape[-1] if weight_g_idx is not None else None
    k = k if weight_shape is None else int(weight_shape[-1])
    if num_bits not in (None, 4, 8):
        raise ValueError(f"num_bits is {num_bits}, but must be 4 or 8")
    if k is None and num_bits is None and zeros is not None and dtype_name(zeros) == "int32":
        num_bits = _bits(zeros.shape[-2], n, "weight_zero_point")
    bits = num_bits or (4 if k is None else _bits(words, k, "weight_packed"))
    if zeros is not None and dtype_name(zeros) == "int32":
        _bits(zeros.shape[-2], n, "weight_zero_point", (bits,))
        zeros = _unpacked(zeros.mT, bits)[..., :n].mT
    elif zeros is not None:
        xp = library_of(zeros)
        zeros = xp.asarray(zeros, dtype=xp.int32) + 2 ** (bits - 1)
    values = _unpacked(stored, bits)[..., :k]
    return _sorted(values, f"int{bits}", weight_scale, zeros, weight_g_idx, keywords)


def from_mxfp4(blocks: Array, scales: Array, **keywords: Any) -> Weight:
    place_of(blocks, "blocks")
    if dtype_name(blocks) != "uint8" or blocks.ndim < 3 or blocks.shape[-1] != 16:
        raise ValueError(
            f"blocks is {dtype_name(blocks)} of {list(blocks.shape)}, "
            "but must be uint8 of [N, K / 32, 16], with or without an axis of experts"
        )
    _require_shape("scales", scales, tuple(blocks.shape[:-1]))
    values = _unpacked(blocks, 4).reshape(*blocks.shape[:-2], 32 * blocks.shape[-2])
    return prepare(values, "mxfp4", scales, **keywords)


def _sorted(
    values: Array, format: str, scales: Array, zeros: Array, g_idx: Array, keywords: dict[str, Any]
) -> Weight:
    """Act-order scatters a group's columns. They are sorted here, and A's in each call."""
    xp, k = library_of(values), values.shape[-1]
    if g_idx is None or 0 in g_idx.shape:
        return prepare(values, format, scales, zeros, **keywords)
    if g_idx.shape[-1] != k:
        raise ValueError(f"g_idx is {list(g_idx.shape)}, but the weights have a K of {k}")
    first = g_idx.reshape(-1, k)[0]
    if bool((g_idx != first).any()):
        raise ValueError("the experts have different g_idx; prepare each, and pass them as a list")
    columns, size = xp.argsort(first, stable=True), max(int((first == 0).sum()), 1)
    ordered = xp.arange(k, device=values.device)
    if bool((first[columns] != ordered // size).any()):
        raise ValueError("g_idx must number groups of one size from 0; only the last may be short")
    if bool((columns == ordered).all()):
        return prepare(values, format, scales, zeros, **{"group_size": size} | keywords)
    weight = prepare(values[..., columns], format, scales, zeros, **{"group_size": size} | keywords)
    return replace(weight, columns=columns)


def _unpacked(packed: Array, bits: int) -> Array:
    """Each value in a byte, along the last axis and from the lowest bits."""
    xp, (*rows, count) = library_of(packed), packed.shape
    octets = packed.reshape(-1).view(xp.uint8) if count else xp.asarray(packed, dtype=xp.uint8)
    values = xp.stack([octets & 15, octets >> 4], -1) if bits == 4 else octets
    return values.reshape(*rows, count * packed.itemsize * 8 // bits)


def _bits(words: int, values: int, name: str, known: tuple[int, ...] = (4, 8)) -> int:
    for bits in known:
        if math.ceil(values * bits / 32) == words:
            return bits
    sizes = " or ".join(map(str, known))
    raise ValueError(
        f"{name} has {words} words for {values} values, which is not {sizes} bits each"
    )


def _require_words(**arrays: Array) -> None:
    for name, array in arrays.items():
        place_of(array, name)
        if dtype_name(array) not in ("int32", "uint32") or array.ndim not in (2, 3):
            kind = f"{dtype_name(array)} of {list(array.shape)}"
            raise TypeError(f"{name} is {kind}, but must be a matrix of int32")


def _require_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if tuple(array.shape) != shape:
        raise ValueError(f"{name} is {list(array.shape)}, but the others need {list(shape)}")
