"""The vocabulary of configs and options: operations, types and layouts, as users spell them."""

import re
from dataclasses import dataclass
from itertools import product

from gemmsmith_codegen.errors import unknown

# An element of fp4 is a pair of values along K.
ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4, "i32": 4, "i8": 1, "fp8": 1, "bf8": 1, "fp4": 1}
OUTPUTS = ("f16", "bf16", "f32", "i32")
STORED = (
    *OUTPUTS,
    "fp8",
    "bf8",
)  # every kernel can store these, but only the first four have a fast path
SCALE_BLOCKS = {
    "blocks": 128,
    "mx": 32,
}  # scale kinds applied in the main loop, and how many values along K share a scale
SCALES = tuple(SCALE_BLOCKS)
OPS = ("gemm", "batched", "grouped")
PIPELINES = ("wgmma", "pingpong", "ring", "prefetch", "double", "streamed", "single")  # best first
LAYOUTS = (*("".join(letters) for letters in product("rc", repeat=3)), "any")
_SPELLINGS = {
    **dict.fromkeys(("fp16", "half", "float16"), "f16"),
    **dict.fromkeys(("fp32", "float", "float32", "tf32", "xf32"), "f32"),
    **dict.fromkeys(("e4m3", "f8", "float8", "float8_e4m3", "fp8_e4m3"), "fp8"),
    **dict.fromkeys(("e5m2", "float8_e5m2", "fp8_e5m2"), "bf8"),
    **dict.fromkeys(("e2m1", "f4", "fp4x2", "mxfp4", "float4_e2m1"), "fp4"),
    **{"bfloat16": "bf16", "int8": "i8", "int32": "i32"},
}


@dataclass(frozen=True)
class Dtype:
    """The element types of A and B."""

    a: str
    b: str

    @property
    def name(self) -> str:
        return self.a if self.a == self.b else f"{self.a}_{self.b}"

    @property
    def size(self) -> int:
        return ELEMENT_BYTES[self.a]

    @property
    def is_fp8(self) -> bool:
        return self.a in ("fp8", "bf8")

    @property
    def own_scales(self) -> str | None:
        """The kind of scales that this type's instructions always apply."""
        return "mx" if self.a == "fp4" else None

    @property
    def accumulator(self) -> str:
        return "i32" if self.a == "i8" else "f32"

    @property
    def default_output(self) -> str:
        return "i32" if self.a == "i8" else "bf16" if self.size == 1 else self.a

    def scaled(self, scales: str | None) -> "Dtype":
        """The type that sets the accumulator and default output: scaled i8 behaves as fp8."""
        return DTYPES["fp8"] if scales else self

    def swapped(self) -> "Dtype":
        return Dtype(self.b, self.a)


DTYPES = {
    dtype.name: dtype
    for dtype in (
        *(Dtype(name, name) for name in ("f16", "bf16", "f32", "i8", "fp8", "bf8", "fp4")),
        Dtype("fp8", "bf8"),
        Dtype("bf8", "fp8"),
    )
}


def dialect(text: str) -> str:
    """Our name for a type as PyTorch, aiter or BLAS spells it. fp8 is the architecture's own."""
    name = re.sub(r"^(torch|dtypes)\.|(_?fn(uz)?)?(_x2|_r)?$", "", text.strip().lower())
    return _SPELLINGS.get(name, name)


def spelled(kind: str, text: str, known: tuple[str, ...]) -> str:
    """The known name that `text` means, whatever its case or dialect."""
    name = text.strip().lower()
    name = name if name in known else dialect(name)
    if name not in known:
        raise unknown(kind, text, known)
    return name


def parse_dtype(text: str) -> Dtype:
    return DTYPES[spelled("type", text, tuple(DTYPES))]


def parse_op(text: str) -> str:
    """One kernel serves plain and batched GEMM."""
    return spelled("operation", text, OPS).replace("batched", "gemm")


def row_major_output(dtype: Dtype, layout: str) -> tuple[Dtype, str]:
    """The same GEMM with a row-major D: a column-major one is the transposed problem."""
    if not layout.endswith("c"):
        return dtype, layout
    flip = {"r": "c", "c": "r"}
    return dtype.swapped(), flip[layout[1]] + flip[layout[0]] + "r"
