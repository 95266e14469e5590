"""The Python API: from arrays and tensors to calls of the C runtime."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    """PyTorch is optional, and an import statement in each call would cost a tenth of the call."""
    if name != "pytorch":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module("gemmsmith.calls.pytorch")
