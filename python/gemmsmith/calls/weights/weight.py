"""A layer's weights as `prepare` leaves them, and how a call takes them."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from gemmsmith import _native, calls
from gemmsmith.calls.arrays import Array, Shape, library_of
from gemmsmith_codegen.config.names import WEIGHTS

LINE_BYTES = 256  # of `data`, which thus has the rank of its weights


@dataclass(frozen=True, eq=False, repr=False)
class Weight:
    """[N, K] or [E, N, K] weights. A product always runs along their K, so `.T` is optional."""

    data: Array  # the plain values, or the bytes of weights/layout.hpp
    n: int
    k: int
    format: str | None = None
    group_size: int = 0
    values: str = "uint8"  # the type that quantised values were given in
    scales: Array = None  # of plain values, as a call's scale_b
    columns: Array = None  # the order of K, if it was sorted by group
    is_transposed: bool = False

    @staticmethod
    def from_gptq(
        qweight: Array, qzeros: Array, scales: Array, g_idx: Array = None, **keywords: Any
    ) -> "Weight":
        """`checkpoint_format="gptq_v2"` says that the zero points are stored as they are."""
        return _checkpoints().from_gptq(qweight, qzeros, scales, g_idx, **keywords)  # type: ignore[no-any-return]

    @staticmethod
    def from_awq(qweight: Array, qzeros: Array, scales: Array, **keywords: Any) -> "Weight":
        """From AWQ's GEMM format."""
        return _checkpoints().from_awq(qweight, qzeros, scales, **keywords)  # type: ignore[no-any-return]

    @staticmethod
    def from_compressed_tensors(*tensors: Array, **named: Any) -> "Weight":
        """weight_packed or weight, weight_scale, weight_zero_point, weight_g_idx, weight_shape."""
        return _checkpoints().from_compressed_tensors(*tensors, **named)  # type: ignore[no-any-return]

    @staticmethod
    def from_mxfp4(blocks: Array, scales: Array, **keywords: Any) -> "Weight":
        """As gpt-oss stores them: bytes of [..., N, K / 32, 16] and of [..., N, K / 32]."""
        return _checkpoints().from_mxfp4(blocks, scales, **keywords)  # type: ignore[no-any-return]

    @staticmethod
    def described(data: Array, description: str) -> "Weight":
        """The B that an operator's arguments stand for."""
        name, group_size, n, k = description.split()
        return Weight(data, int(n), int(k), name, int(group_size), is_transposed=True)

    @property
    def description(self) -> str:
        return f"{self.format} {self.group_size} {self.n} {self.k}"

    @property
    def shape(self) -> Shape:
        sizes = (self.k, self.n) if self.is_transposed else (self.n, self.k)
        return *self.data.shape[:-2], *sizes

    @property
    def ndim(self) -> int:
        return int(self.data.ndim)

    @property
    def device(self) -> Any:
        return self.data.device

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in (self.data, self.scales, self.columns) if x is not None)

    @property
    def mT(self) -> "Weight":
        return replace(self, is_transposed=not self.is_transposed)

    T = mT

    @functools.cached_property
    def matrix(self) -> _native.PreparedMatrix:
        count = self.data.shape[0] if self.ndim == 3 else 1
        return matrix_of(str(self.format), count, self.n, self.k, self.group_size)

    @functools.cached_property
    def replayed(self) -> tuple[Array, dict[str, str]]:
        """For replays.cpp: a tensor with the address and sizes of B, and what else to key on."""
        sizes = *self.data.shape[:-2], self.k, self.n
        view = self.data.as_strided(sizes, (*self.data.stride()[:-2], 0, 0))
        return view, {"weights": self.description}

    def to(self, device: Any) -> "Weight":
        """The same weights on another PyTorch device."""
        arrays = {name: getattr(self, name) for name in ("data", "scales", "columns")}
        return replace(self, **{name: x.to(device) for name, x in arrays.items() if x is not None})

    def dequantize(self, dtype: Any = "bfloat16", **keywords: Any) -> Array:
        """The quantised weights as products with `dtype` see them, which is f16 or bf16."""
        from gemmsmith.calls.weights import arranging

        return arranging.dequantized(self, dtype, **keywords)

    def __repr__(self) -> str:
        kind = f"{self.format}, groups of {self.group_size}" if self.format else self.data.dtype
        return f"Weight({list(self.shape)}, {kind})"

    def __reduce__(self) -> tuple[Any, ...]:
        """As plain values, since the arrangement may change with the version."""
        from gemmsmith.calls.weights import arranging

        return arranging.unpickled, arranging.plain_form(self)


def matrix_of(name: str, count: int, n: int, k: int, group_size: int) -> _native.PreparedMatrix:
    return _native.PreparedMatrix(WEIGHTS.index(name) + 1, count, n, k, group_size)


def multiply(a: Array, b: Weight, c: Array, offsets: Array, options: dict[str, Any]) -> Any:
    """Returns the result if the call's form is known, and otherwise None."""
    if not hasattr(a, "data_ptr") or b.format is None or b.columns is not None:
        return None
    pytorch = calls.pytorch
    if pytorch.is_dynamo_compiling():
        return None
    view, key = pytorch.eager.as_replayed(b, options)
    return pytorch.replay(a, view, c, offsets, key, pytorch.AS_GIVEN)


def factors(a: Any, b: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """A and B as kernels take them, if B is a Weight or a list. Scales go to `options`."""
    weights = b if isinstance(b, list | tuple) else [b]
    scales = [x.scales if isinstance(x, Weight) else None for x in weights]
    if any(x is not None for x in scales):
        if options.get("scale_b") is not None:
            raise ValueError("the weights have their own scales, and take no scale_b")
        options["scale_b"] = scales if weights is b else scales[0]
    if weights is not b:
        return _factors(a, b)
    if not isinstance(a, list | tuple) or len(a) != len(b):  # it is refused later
        return a, b
    pairs = [_factors(x, y) for x, y in zip(a, b, strict=True)]
    return [x for x, _ in pairs], [y for _, y in pairs]


def _factors(a: Array, b: Any) -> tuple[Array, Any]:
    if not isinstance(b, Weight):
        return a, b
    if b.format is None:
        return a, b.data.mT
    if b.columns is not None and getattr(a, "shape", (0,))[-1:] == (b.k,):
        if library_of(a) is not library_of(b.columns):
            raise TypeError("a and the weights must both be NumPy arrays, or both tensors")
        a = a[..., b.columns]
    return a, Weight(b.data, b.n, b.k, b.format, b.group_size, is_transposed=True)


def _checkpoints() -> Any:
    from gemmsmith.calls.weights import checkpoints

    return checkpoints
