"""The vocabulary of configs and options: operations, types and layouts, as users spell them."""

import re
from dataclasses import dataclass
from itertools import permutations, product

from gemmsmith_codegen.config.types import ARRAY_TYPES, TYPES, WEIGHT_BITS, with_uses
from gemmsmith_codegen.errors import unknown

STORED = with_uses("kOutput")
OUTPUTS = with_uses("kOutput", "kTerm")  # those that a kernel can have a fast path for
# The kinds of scale that a main loop applies, and how many values along K share one.
SCALE_BLOCKS = {"blocks": 128, "mx": 32}
SCALES = tuple(SCALE_BLOCKS)
WEIGHTS = tuple(WEIGHT_BITS)  # the formats of quantised weights
# The values of `precision`, as in gemmsmith_precision, and the type that each lets kernels take.
PRECISIONS = {"exact": "f32", "emulated": "bf16x3", "tf32": "tf32"}
OPS = ("gemm", "batched", "grouped")
PREFERRED_PIPELINES = ("wgmma", "pingpong", "ring", "prefetch", "double", "streamed", "single")
PIPELINES = (*PREFERRED_PIPELINES, "lockstep", "skinny", "flat")  # these only by name
LAYOUTS = (*("".join(letters) for letters in product("rc", repeat=3)), "any")
_SPELLINGS = {
    **dict.fromkeys(("fp16", "half"), "f16"),
    **dict.fromkeys(("fp32", "float"), "f32"),
    "xf32": "tf32",
    **dict.fromkeys(("fp64", "double"), "f64"),
    **dict.fromkeys(("e4m3", "f8", "float8", "float8_e4m3", "fp8_e4m3"), "fp8"),
    **dict.fromkeys(("e5m2", "fp8_e5m2"), "bf8"),
    **dict.fromkeys(("e2m1", "f4", "fp4x2", "mxfp4", "float4_e2m1"), "fp4"),
    **{each.ocp_name: name for name, each in ARRAY_TYPES.items()},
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
        """The bytes of an element of A."""
        return TYPES[self.a].size

    @property
    def is_fp8(self) -> bool:
        return "kFp8" in TYPES[self.a].uses

    @property
    def precision(self) -> str | None:
        """What a call must allow, if this is a compute type."""
        allowing = (name for name, each in PRECISIONS.items() if each == self.a)
        return None if self.a in ARRAY_TYPES else next(allowing)

    @property
    def given(self) -> "Dtype":
        """The type of the caller's arrays."""
        return DTYPES["f32"] if self.precision else self

    @property
    def is_in_pieces(self) -> bool:
        return self.precision == "emulated"

    @property
    def own_scales(self) -> str | None:
        """The kind of scales that this type's instructions always apply."""
        return "mx" if "kMx" in TYPES[self.a].uses else None

    @property
    def accumulator(self) -> str:
        return TYPES[self.a].accumulator

    @property
    def default_output(self) -> str:
        return TYPES[self.a].output

    def scaled(self, scales: str | None) -> "Dtype":
        """The type that sets the accumulator and default output: scaled i8 behaves as fp8."""
        return DTYPES["fp8"] if scales else self

    def swapped(self) -> "Dtype":
        return Dtype(self.b, self.a)


_FACTORS = (*with_uses("kFactor"), *with_uses("kCompute"))
_PAIRS = (*((x, x) for x in _FACTORS), *permutations(with_uses("kFp8"), 2))
DTYPES = {Dtype(a, b).name: Dtype(a, b) for a, b in _PAIRS}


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


def parse_weights(text: str) -> str:
    """Also by the name of the format's type."""
    by_type = {"i4": "int4", "i8": "int8", "fp8": "fp8", "fp4": "mxfp4"}
    return by_type.get(dialect(text)) or spelled("format of weights", text, WEIGHTS)


def parse_op(text: str) -> str:
    """One kernel serves plain and batched GEMM."""
    return spelled("operation", text, OPS).replace("batched", "gemm")


def row_major_output(dtype: Dtype, layout: str) -> tuple[Dtype, str]:
    """The same GEMM with a row-major D: a column-major one is the transposed problem."""
    if not layout.endswith("c"):
        return dtype, layout
    flip = {"r": "c", "c": "r"}
    return dtype.swapped(), flip[layout[1]] + flip[layout[0]] + "r"
