"""The keywords of a call, and the defaults that follow from its operands."""

import contextlib
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gemmsmith.calls.arrays import Array, dtype_name
from gemmsmith.calls.device import ELEMENTS, Device, architecture_of
from gemmsmith.calls.problem import INPUTS, KEYWORDS, Operands
from gemmsmith_codegen.config.epilogues import SWIGLU, Epilogue, normalised
from gemmsmith_codegen.config.names import PRECISIONS
from gemmsmith_codegen.config.types import TYPES, with_uses

ACTIVATIONS = (None, "relu", "gelu", "silu", "swiglu", "gelu_tanh")  # as in gemmsmith_activation
_OUTPUTS = (*with_uses("kOutput"), *(x for x in ELEMENTS if "kOutput" in ELEMENTS[x].uses))


@dataclass(kw_only=True, slots=True)
class Options:
    """The keywords of `gemm` and `grouped_gemm`; the manual describes them."""

    out: Any = None
    out_dtype: Any = None
    alpha: Any = 1
    beta: Any = None
    bias: Any = None
    activation: str | None = None
    scale_a: Any = None
    scale_b: Any = None
    scale_out: Any = None
    zero_a: Any = None
    sums_b: Any = None
    epilogue: Epilogue | None = None
    inputs: dict[str, Any] | None = None
    split_k: int | None = None
    arch: str | None = None
    atomic: bool = False
    batch_invariant: bool = False
    precision: str | None = None
    max_compute_units: int | None = None
    kernel: str | None = None
    device: Device | int | str | None = None
    rows: Any = None  # of grouped_gemm
    preactivation: Any = None  # an output, which autograd keeps for the backward pass

    @property
    def formula(self) -> Epilogue | None:
        return self.epilogue or (SWIGLU if self.activation == SWIGLU.name else None)

    @property
    def which(self) -> int | str | None:
        """The GPU or the simulator that `device` names."""
        return self.device.which if isinstance(self.device, Device) else self.device

    def with_defaults(self, a: Array, c: Any, which: int | str) -> "Options":
        """Validates, and fills in `beta` and `out_dtype`. For a list, `a` is its first matrix."""
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation is {self.activation!r}, but must be one of {ACTIVATIONS}")
        if self.precision not in (None, *PRECISIONS):
            known = ", ".join(PRECISIONS)
            raise ValueError(f"precision is {self.precision!r}, but must be one of {known}")
        if not isinstance(self.epilogue, Epilogue | None):
            raise TypeError(
                f"epilogue must be a gemmsmith.Epilogue, not {type(self.epilogue).__name__}"
            )
        beta = int(c is not None) if self.beta is None else self.beta
        if c is None and beta != 0:
            raise ValueError(f"beta is {beta}, but there is no c")
        outs = [each for each in _listed(self.out) if hasattr(each, "dtype")]
        if self.out_dtype is not None:
            dtype = output_name(self.out_dtype, which)
        elif outs:
            dtype = dtype_name(outs[0])
        elif (dtype := dtype_name(a)) in ELEMENTS:  # any other is refused later
            output = ELEMENTS[dtype].output
            is_real = output == "i32" and not self._keeps_integers(c, beta)
            dtype = "float32" if is_real else array_name(output, which)
        return replace(self, beta=beta, out_dtype=dtype)

    def folded(self) -> "Options":
        """Folds scales that are plain numbers into alpha."""
        alpha, scales = float(self.alpha), [self.scale_a, self.scale_b]
        for i, scale in enumerate(scales):
            if isinstance(scale, numbers.Real):
                alpha, scales[i] = alpha * float(scale), None
        return replace(self, alpha=alpha, scale_a=scales[0], scale_b=scales[1])

    def problems(self, a: Any, b: Any, c: Any) -> list[Operands]:
        """Splits a call on lists into its problems. A plain number applies to every problem."""
        named = dict(zip(self.input_keywords(), (self.inputs or {}).values(), strict=True))
        named.update(a=a, b=b, c=c)
        named = {name: named.get(name, getattr(self, name, None)) for name in KEYWORDS}
        given = {name: x for name, x in named.items() if x is not None or name == "b"}
        if not isinstance(a, list | tuple):
            return [given]
        for name, each in given.items():
            if isinstance(each, numbers.Real):
                given[name] = [each] * len(a)
            elif not isinstance(each, Sequence):
                raise TypeError(f"{name} must be a list like a, not {type(each).__name__}")
            elif len(each) != len(a):
                raise ValueError(f"{name} has {len(each)} entries, but a has {len(a)}")
        return [
            {name: x[i] for name, x in given.items() if x[i] is not None or name in ("a", "b")}
            for i in range(len(a))
        ]

    def input_keywords(self) -> list[str]:
        """The operand that each of `inputs` is, by its place in the epilogue."""
        given, wanted = self.inputs or {}, list(self.epilogue.inputs if self.epilogue else ())
        names = [normalised(name) for name in given]
        if sorted(names) != sorted(wanted):
            raise ValueError(f"inputs has {list(given)}, but the epilogue takes {wanted}")
        return [INPUTS[wanted.index(name)] for name in names]

    def _keeps_integers(self, c: Any, beta: Any) -> bool:
        """Whether int32 can hold what these options make of an integer product."""
        others = (self.scale_a, self.scale_b, self.scale_out, self.epilogue)
        return (
            all(x is None for x in others)
            and self.activation in (None, "relu")
            and all(_is_whole(x) for x in (self.alpha, beta))
            and all(_is_int32(x) for x in _listed(self.bias))
            and (beta == 0 or all(_is_int32(x) for x in _listed(c)))
        )


def place_of(a: Array, name: str = "a") -> int | str | None:
    """A tensor's GPU, or "cpu"; None for a NumPy array."""
    if not hasattr(a, "data_ptr"):
        if not isinstance(a, np.ndarray):
            raise TypeError(
                f"{name} must be a NumPy array or a PyTorch tensor, not {type(a).__name__}"
            )
        return None
    if a.device.type not in ("cuda", "cpu", "meta"):
        raise ValueError(f"{name} is on {a.device}, but must be on a GPU or the CPU")
    return int(a.device.index) if a.device.type == "cuda" else "cpu"


def _is_whole(factor: Any) -> bool:
    return isinstance(factor, numbers.Real) and float(factor).is_integer()


def _is_int32(addend: Array) -> bool:
    return addend is None or (hasattr(addend, "dtype") and dtype_name(addend) == "int32")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def output_name(dtype: Any, which: int | str) -> str:
    name = str(dtype).removeprefix("torch.").lower()
    if name not in _OUTPUTS:
        with contextlib.suppress(TypeError):
            name = np.dtype(dtype).name
    if name not in _OUTPUTS:
        raise TypeError(f"out_dtype is {name}, but must be one of {', '.join(_OUTPUTS)}")
    return array_name(name, which) if name in TYPES else name


def array_name(short: str, which: int | str) -> str:
    """A type's name in NumPy and PyTorch, in the architecture's own fp8 encoding."""
    return TYPES[short].array_name(architecture_of(which).fp8)
