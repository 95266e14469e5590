from collections.abc import Callable
from types import ModuleType
from typing import Any

Role = tuple[int, bool, bool]
Sizes = tuple[int, ...]

DTYPES: dict[str, int]
OPERANDS: list[tuple[str, str, str]]

class NotBuiltError(RuntimeError): ...
class NoDeviceError(RuntimeError): ...

def gpu_architecture(ordinal: int, /) -> str: ...
def gpu_description(ordinal: int, /) -> str: ...

class PreparedMatrix:
    bytes: int
    def __init__(self, format: int, count: int, n: int, k: int, group: int, /) -> None: ...

class Problem:
    layout: str
    def __init__(self, m: int, n: int, k: int, /) -> None: ...
    def take_weights(self, prepared: PreparedMatrix, /) -> None: ...
    def set(
        self, role: Role, address: int, dtype: int, shape: Sizes, strides: Sizes, batch: Sizes, /
    ) -> bool: ...

class Call:
    def __init__(
        self,
        problems: list[Problem],
        grouping: int,
        count: int,
        offsets: int,
        rows: int,
        source_rows: int,
        alpha: float,
        beta: float,
        activation: int,
        split_k: int,
        atomic: bool,
        max_compute_units: int,
        kernel: str | None,
        epilogue: str | None,
        block_m: int,
        block_n: int,
        batch_invariant: bool,
        precision: int,
        /,
    ) -> None: ...

class Device:
    def __init__(self, ordinal_or_architecture: int | str, folder: str, /) -> None: ...
    def compute_units(self) -> int: ...
    def workspace_size(self, call: Call, /) -> int: ...
    def run(self, call: Call, workspace: int, size: int, stream: int, /) -> None: ...
    def explain(
        self, call: Call, /
    ) -> list[
        tuple[str, bool, list[str], int, bool, bool, int, float, int, tuple[int, int, int]]
    ]: ...
    def arrange(
        self,
        prepared: PreparedMatrix,
        memory: int,
        arrays: list[tuple[int, ...]],
        restores: bool,
        stream: int,
        /,
    ) -> None: ...
    def allocate(self, size: int, /) -> int: ...
    def free(self, memory: int, /) -> None: ...
    def copy(self, target: int, source: int, size: int, /) -> None: ...
    def synchronize(self) -> None: ...

# An address, a dtype, and the strides of a batch, a row and a column; or prepared weights.
Operand = tuple[int, ...] | tuple[int, PreparedMatrix]

class Layer:
    def __init__(
        self,
        sizes: Sizes,
        operands: list[Operand],
        gate: tuple[int, bool, float, float],
        epilogue: str,
        scale_block: int,
        max_compute_units: int,
        batch_invariant: bool,
        /,
    ) -> None: ...
    def workspace_size(self, device: Device, /) -> int: ...
    def kernels(self, device: Device, /) -> list[str]: ...
    def run(self, device: Device, workspace: int, size: int, stream: int, /) -> None: ...

class Form:
    def __init__(
        self,
        device: Device,
        call: Call,
        roles: list[Role],
        gated_parts: int,
        allocate: Callable[..., Any],
        dtype: Any,
        layer: Callable[..., Any] | None,
        kept: object,
        /,
    ) -> None: ...

class Torch:
    def __init__(self, torch: ModuleType, tracers: tuple[Any, ...], raw_stream: Any, /) -> None: ...

class LayerReplays:
    def __init__(self, torch: Torch, /) -> None: ...
    def remember(
        self,
        given: tuple[Any, ...],
        device: Device,
        layer: Layer,
        allocate: Callable[..., Any],
        dtype: Any,
        kept: object,
        /,
    ) -> None: ...
    def run(self, given: tuple[Any, ...], flags: int, /) -> Any: ...

class Replays:
    def __init__(self, torch: Torch, precision: Any, /) -> None: ...
    def answer_for(self, gemm: Any, /) -> None: ...
    def remember(
        self, a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any], form: Form, /
    ) -> None: ...
    def run(
        self, a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any], flags: int, /
    ) -> Any: ...
