"""A problem as the command line and shape files describe it, and NumPy arrays of that form."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from gemmsmith import reference
from gemmsmith.calls import fp4, options
from gemmsmith.calls.arrays import Arrays
from gemmsmith.calls.device import Device
from gemmsmith.calls.prepared import Options, Prepared
from gemmsmith.calls.problem import number_dtype
from gemmsmith.calls.weights.weight import LINE_BYTES, Weight, matrix_of
from gemmsmith.verification import weights
from gemmsmith_codegen.config import hardware, names
from gemmsmith_codegen.config.epilogues import SWIGLU, Epilogue

SCALES = ("none", "tensor", "rows", *names.SCALES)  # each finer than the one before
ACTIVATIONS = ("none", *filter(None, options.ACTIVATIONS))
_BLOCK = names.SCALE_BLOCKS["blocks"]
_GROUP_SIZES = {"int4": 128, "mxfp4": 32}  # the other weights have a scale for each row
_ALIGNMENT = 256  # as a GPU's allocator has it: rows that straddle cache lines can halve the speed
_DISTINCT_VALUES = 1_048_573  # a prime, so that rows do not repeat


@dataclass(frozen=True)
class Shape:
    """A problem's description. Fields that are None were not specified."""

    m: int
    n: int
    k: int
    dtype: str = "f16"
    out_dtype: str | None = None
    layout: str = "rcr"
    lda: int | None = None
    ldb: int | None = None
    ldd: int | None = None
    batch: int | None = None
    ragged_m: int | None = None  # the groups that share M
    ragged_k: int | None = None
    stride_a: int | None = None  # from one matrix of a batch to the next
    stride_b: int | None = None
    stride_d: int | None = None
    scales: str | None = None
    quantised: bool = False  # 8-bit inputs have scales, per row unless `scales` is set
    weights: str | None = None  # the format of a quantised B
    activation: str | None = None
    bias: bool = False
    addend: bool = False

    @property
    def op(self) -> str:
        return "gemm" if self.ragged_m is None and self.ragged_k is None else "grouped"

    @property
    def scale_kind(self) -> str | None:
        dtype = names.parse_dtype(self.dtype)
        kind = self.scales or dtype.own_scales or ("rows" if self.quantised else "none")
        return None if kind == "none" or (not self.scales and dtype.size > 1) else kind

    @property
    def scaling(self) -> str | None:
        """The kind of scales applied in the main loop, which needs its own kernel variants."""
        kind = self.scale_kind
        if kind == "blocks" and max(self.n, self.k) <= _BLOCK:  # the epilogue applies a lone block
            return None
        return kind if kind in names.SCALES else names.parse_dtype(self.dtype).own_scales

    @property
    def output(self) -> str:
        default = names.parse_dtype(self.dtype).default_output
        is_real = self.scale_kind or self.bias or self.activation not in (None, "none", "relu")
        if default == "i32" and is_real:
            default = "bf16" if self.quantised else "f32"
        return names.spelled("output type", self.out_dtype or default, names.STORED)

    @property
    def is_empty(self) -> bool:
        return 0 in (self.m, self.n, self.k, self.batch, self.ragged_m, self.ragged_k)

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k * (self.batch or 1)


@dataclass
class Operands:
    a: Any
    b: Any
    out: Any
    offsets: Any
    terms: dict[str, Any]  # the call's other keywords, and its c
    is_allocated: bool
    dequantised: Any = None  # B, where it is a Weight

    @classmethod
    def described(
        cls, shape: Shape, architecture: str, epilogue: Epilogue | None = None
    ) -> "Operands":
        """Operands for kernel selection only. They have no memory, and must never be read."""
        return _operands(shape, architecture, epilogue, _Addresses())

    @classmethod
    def random(cls, shape: Shape, device: Device) -> "Operands":
        """Random operands for timing. Zeros would draw less power, and so run too fast."""
        operands = _operands(shape, device.architecture, None, None)
        random = np.random.default_rng(0)
        for name, array in {"a": operands.a, "b": operands.b, **operands.terms}.items():
            if isinstance(array, np.ndarray):
                values = random.standard_normal(min(array.size, _DISTINCT_VALUES), np.float32)
                values = np.clip(40 * values, -128, 127) if array.dtype == np.int8 else values
                values = np.exp2(values / 2 - 2) if name.startswith("scale") else values
                array[...] = np.resize(values.astype(array.dtype), array.shape)
        if isinstance(b := operands.b, Weight):
            operands.b, operands.dequantised = weights.random(
                random, device, operands.a.dtype, b.shape, str(b.format), b.group_size, True
            )
            operands.b = operands.b.mT
        if operands.offsets is not None:
            shares = np.cumsum(np.exp(0.7 * random.normal(size=len(operands.offsets))))
            ends = np.rint(shares / shares[-1:] * (shape.m if shape.ragged_m else shape.k))
            has_pairs = shape.ragged_k and operands.a.dtype == ml_dtypes.float4_e2m1fn
            operands.offsets[...] = ends + ends % 2 if has_pairs else ends
        return operands

    @property
    def nbytes(self) -> int:
        per_byte = 2 if self.a.dtype == ml_dtypes.float4_e2m1fn else 1
        return int((self.a.nbytes + self.b.nbytes) // per_byte + self.out.nbytes)

    def expected(self, device: Device) -> tuple[Any, Any]:
        b = self.b if self.dequantised is None else self.dequantised
        return reference.expected(self.a, b, self.offsets, **self.terms, device=device)

    def wrong_elements(self, expected: tuple[Any, Any]) -> int:
        return int(reference.wrong_elements(self.out, *expected).sum())

    def prepare(self, device: Device, **keywords: Any) -> Prepared:
        keywords |= self.terms
        c = keywords.pop("c", None)
        arrays = None if self.is_allocated else Arrays()  # nothing is copied to a GPU
        return Prepared(
            self.a,
            self.b,
            c,
            self.offsets,
            Options(out=self.out, device=device, **keywords),
            arrays,
        )


class _Addresses:
    """Hands out fake addresses with no memory behind them."""

    def __init__(self) -> None:
        self._next = 1 << 48

    def __call__(self, size: int) -> Any:
        if size > 2**56:
            raise ValueError(f"an operand has {size} bytes, more than the limit of 2^56")
        interface = {"version": 3, "typestr": "u1", "shape": (size,), "data": (self._next, False)}
        self._next += (size // _ALIGNMENT + 1) * _ALIGNMENT
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def _allocated(size: int) -> Any:
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % _ALIGNMENT :][:size]


def _operands(
    shape: Shape, architecture: str, epilogue: Epilogue | None, addresses: _Addresses | None
) -> Operands:
    memory: Callable[[int], Any] = addresses or _allocated
    dtype, fp8 = names.parse_dtype(shape.dtype), hardware.architecture(architecture).fp8
    layout = names.spelled("layout", shape.layout, names.LAYOUTS[:-1])
    activation = None if shape.activation == "none" else shape.activation
    gated_parts = (epilogue or SWIGLU).gated_parts if epilogue or activation == SWIGLU.name else 1
    m, n, k = shape.m, shape.n, shape.k
    batch, by_m, by_k = shape.batch, shape.ragged_m, shape.ragged_k
    counts = {
        "a": batch,
        "b": batch if by_m is None else by_m,
        "d": batch if by_k is None else by_k,
    }

    def dense(element: Any, *sizes: int | None) -> Any:
        given = [size for size in sizes if size is not None]
        return np.ndarray(given, element, memory(math.prod(given) * np.dtype(element).itemsize))

    def matrix(name: str, element: str, rows: int, columns: int) -> Any:
        by_rows, count = layout["abd".index(name)] == "r", counts[name]
        lines, length = (rows, columns) if by_rows else (columns, rows)
        ld, stride = getattr(shape, f"ld{name}") or length, getattr(shape, f"stride_{name}")
        if ld < length and lines > 1:
            raise ValueError(f"--ld{name} is {ld}, less than the {length} elements of a line")
        numpy_dtype = reference.numpy_dtype(element, fp8)
        if element == "fp4" and addresses:  # already in pairs, since pairing would read it
            numpy_dtype, stride = fp4.PAIRS, stride and stride // 2
            if by_rows == (name == "a"):
                length, ld = (length + 1) // 2, (ld + 1) // 2
            else:
                lines = (lines + 1) // 2
        ld, size = max(ld, length), numpy_dtype.itemsize
        stride = lines * ld if stride is None else stride
        span = (max((count or 1) - 1, 0) * stride + lines * ld) * size
        sizes, steps = (
            (1 if count is None else count, lines, length),
            (stride * size, ld * size, size),
        )
        array = np.ndarray(sizes, numpy_dtype, memory(span), strides=steps)
        array = array[0] if count is None else array
        return array if by_rows else array.mT

    terms: dict[str, Any] = {"activation": activation, "precision": dtype.precision}
    if kind := shape.scale_kind:
        blocks = math.ceil(k / names.SCALE_BLOCKS[kind]) if kind in names.SCALES else 1
        rows, columns = {"tensor": (1, 1), "blocks": (m, math.ceil(n / _BLOCK))}.get(kind, (m, n))
        element = ml_dtypes.float8_e8m0fnu if kind == "mx" else np.float32
        terms["scale_a"] = dense(element, counts["a"], rows, blocks)
        terms["scale_b"] = dense(element, counts["b"], columns, blocks).mT
    if shape.bias:
        terms["bias"] = dense(number_dtype(reference.numpy_dtype(dtype.a, fp8).name), n)
    if shape.addend:
        element = reference.numpy_dtype(
            shape.output if shape.output in names.OUTPUTS else "bf16", fp8
        )
        c = dense(element, counts["d"], *((m, n) if layout[2] == "r" else (n, m)))
        terms |= {"c": c if layout[2] == "r" else c.mT, "beta": 1}
    if epilogue == SWIGLU:
        terms["activation"] = SWIGLU.name
    elif epilogue:
        width = n // gated_parts
        sizes = {"scalar": (1, 1), "row": (m, 1), "column": (1, width), "matrix": (m, width)}
        inputs = {name: dense(np.float32, *sizes[kind]) for name, kind in epilogue.inputs.items()}
        terms |= {"epilogue": epilogue, "inputs": inputs}

    def quantised(format: str) -> Weight:
        group_size = _GROUP_SIZES.get(format, k)
        lines = matrix_of(format, 1, n, k, group_size).bytes // LINE_BYTES
        data = dense(np.uint8, counts["b"], lines, LINE_BYTES)
        return Weight(data, n, k, format, group_size, is_transposed=True)

    return Operands(
        matrix("a", dtype.a, m, k),
        quantised(shape.weights) if shape.weights else matrix("b", dtype.b, k, n),
        matrix("d", shape.output, m, n // gated_parts),
        None if shape.op == "gemm" else dense(np.int32, by_m or by_k or 0),
        terms,
        is_allocated=addresses is None,
    )
