"""The keywords of a call, and the defaults that follow from its operands."""

import contextlib
import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gemmsmith import reference
from gemmsmith.calls import problem
from gemmsmith.calls.arrays import DTYPE_CODES, DTYPES, E8M0, FP4_PAIRS, Array, dtype_name
from gemmsmith.calls.device import Device, architecture_of
from gemmsmith.calls.problem import Operands
from gemmsmith_codegen.config.epilogues import SWIGLU, Epilogue, normalised

ACTIVATIONS = (None, "relu", "gelu", "silu", "swiglu")  # in the order of gemmsmith_activation
_SHORT_NAMES = {"f16": "float16", "bf16": "bfloat16", "f32": "float32", "i32": "int32"}
_OUTPUTS = tuple(name for name in DTYPES if name not in ("int8", FP4_PAIRS, E8M0))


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
    epilogue: Epilogue | None = None
    inputs: dict[str, Any] | None = None
    split_k: int | None = None
    arch: str | None = None
    atomic: bool = False
    max_compute_units: int | None = None
    kernel: str | None = None
    device: Device | int | str | None = None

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
        if not isinstance(self.epilogue, Epilogue | None):
            raise TypeError(
                f"epilogue must be a gemmsmith.Epilogue, not {type(self.epilogue).__name__}"
            )
        beta = int(c is not None) if self.beta is None else self.beta
        if c is None and beta != 0:
            raise ValueError(f"beta is {beta}, but there is no c")
        outs = [each for each in _listed(self.out) if hasattr(each, "dtype")]
        if self.out_dtype is not None:
            dtype = _output_name(self.out_dtype, which)
        elif outs:
            dtype = dtype_name(outs[0])
        elif dtype_name(a) == "int8":
            dtype = "int32" if self._keeps_integers(c, beta) else "float32"
        else:
            dtype = "bfloat16" if dtype_name(a).startswith(("float8", "float4")) else dtype_name(a)
        return replace(self, beta=beta, out_dtype=dtype)

    def folded(self) -> "Options":
        """Folds scales that are plain numbers into alpha."""
        alpha, scales = float(self.alpha), [self.scale_a, self.scale_b]
        for i, scale in enumerate(scales):
            if isinstance(scale, numbers.Real):
                alpha, scales[i] = alpha * float(scale), None
        return replace(self, alpha=alpha, scale_a=scales[0], scale_b=scales[1])

    def problems(self, a: Any, b: Any, c: Any) -> list[Operands]:
        given, wanted = self.inputs or {}, list(self.epilogue.inputs if self.epilogue else ())
        names = [normalised(name) for name in given]
        if sorted(names) != sorted(wanted):
            raise ValueError(f"inputs has {list(given)}, but the epilogue takes {wanted}")
        values = list(given.values())
        inputs = {name: values[names.index(name)] for name in wanted}
        scales = (self.scale_a, self.scale_b, self.scale_out)
        operands = Operands(a, b, c, self.out, self.bias, *scales, inputs)
        return problem.split(operands) if isinstance(a, list | tuple) else [operands]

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


def place_of(a: Array) -> int | str | None:
    """A tensor's GPU, or "cpu"; None for a NumPy array."""
    if not hasattr(a, "data_ptr"):
        if not isinstance(a, np.ndarray):
            raise TypeError(f"a must be a NumPy array or a PyTorch tensor, not {type(a).__name__}")
        return None
    if a.device.type not in ("cuda", "cpu"):
        raise ValueError(f"a is on {a.device}, but must be on a GPU or the CPU")
    return int(a.device.index) if a.device.type == "cuda" else "cpu"


def _is_whole(factor: Any) -> bool:
    return isinstance(factor, numbers.Real) and float(factor).is_integer()


def _is_int32(addend: Array) -> bool:
    return addend is None or (hasattr(addend, "dtype") and dtype_name(addend) == "int32")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _output_name(dtype: Any, which: int | str) -> str:
    name = str(dtype).removeprefix("torch.").lower()
    name = _SHORT_NAMES.get(name, name)
    if name in ("fp8", "bf8"):
        name = fp8_name(name, which)
    if name not in DTYPE_CODES:
        with contextlib.suppress(TypeError):
            name = np.dtype(dtype).name
    if name not in _OUTPUTS:
        names = ", ".join((*_SHORT_NAMES, "fp8", "bf8", *_OUTPUTS))
        raise TypeError(f"out_dtype is {name}, but must be one of {names}")
    return name


def fp8_name(short: str, which: int | str) -> str:
    """The dtype name of fp8 or bf8 in the architecture's own encoding."""
    return reference.numpy_dtype(short, architecture_of(which).fp8).name
