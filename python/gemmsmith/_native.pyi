from collections.abc import Callable
from types import ModuleType
from typing import Any

Matrix = tuple[int, int, int, int, int]
Strided = tuple[int, int, int, int, int]
Problem = tuple[int, int, int, Matrix, Matrix, Matrix, Matrix, list[Strided]]

class NotBuiltError(RuntimeError): ...
class NoDeviceError(RuntimeError): ...

def gpu_architecture(ordinal: int, /) -> str: ...
def gpu_description(ordinal: int, /) -> str: ...

class Call:
    def __init__(
        self,
        problems: list[Problem],
        grouping: int,
        count: int,
        offsets: int,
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
        /,
    ) -> None: ...

class Device:
    def __init__(self, ordinal_or_architecture: int | str, folder: str, /) -> None: ...
    def compute_units(self) -> int: ...
    def workspace_size(self, call: Call, /) -> int: ...
    def run(self, call: Call, workspace: int, size: int, stream: int, /) -> None: ...
    def explain(
        self, call: Call, /
    ) -> list[tuple[str, str | None, list[str], int, bool, bool, int, float, int]]: ...
    def allocate(self, size: int, /) -> int: ...
    def free(self, memory: int, /) -> None: ...
    def copy(self, target: int, source: int, size: int, /) -> None: ...
    def synchronize(self) -> None: ...

class Replays:
    def __init__(
        self,
        exchange: Any,
        tensor: type,
        parameter: type,
        is_grad_enabled: Callable[[], bool],
        increment_version: Callable[[Any], None],
        watchers: tuple[Callable[[], Any], ...],
        forward_ad: ModuleType,
        raw_stream: Callable[[int], int] | None,
        /,
    ) -> None: ...
    def remember(
        self,
        a: Any,
        b: Any,
        c: Any,
        offsets: Any,
        options: dict[str, Any],
        device: Device,
        call: Call,
        workspace_size: int,
        new_output: Callable[[], Any],
        new_workspace: Callable[[], Any],
        /,
    ) -> None: ...
    def run(self, a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any], /) -> Any: ...
    def run_unless_watched(
        self, a: Any, b: Any, c: Any, offsets: Any, options: dict[str, Any], /
    ) -> Any: ...
