"""Generated GEMM kernels for AMD and NVIDIA GPUs."""

import importlib
from typing import TYPE_CHECKING, Any

from gemmsmith import registration

if TYPE_CHECKING:
    from gemmsmith.calls.api import *  # noqa: F403

__all__ = [  # noqa: F405
    "Device",
    "Epilogue",
    "Weight",
    "gemm",
    "grouped_gemm",
    "linear",
    "load_epilogues",
    "moe",
    "patch",
    "prepare",
]

registration.register_with_pytorch()


def __getattr__(name: str) -> Any:
    """Imports the API lazily, since the generator must run without NumPy or the native module."""
    if name not in __all__:
        raise AttributeError(f"module 'gemmsmith' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module("gemmsmith.calls.api"), name)
    return globals()[name]
