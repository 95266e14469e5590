"""The libraries that gemmsmith is compared with. Only the benchmark uses them.

A peer is a module here, named in NAMES, that fails to import where its library is missing. It has:

    version() -> str
    ways(workload) -> Iterable[Way]    or raises UnfitError

Every way is checked and timed, and the peer's fastest one counts.
"""

import importlib
from types import ModuleType

NAMES = ("pytorch", "cublaslt", "triton", "deepgemm", "vllm")
COMPILERS = ("pytorch", "triton", "deepgemm", "vllm")  # which compile on first use, into a cache


class UnfitError(Exception):
    """Says why a peer cannot run a workload."""


def load(name: str) -> ModuleType:
    return importlib.import_module(f"peers.{name}")
