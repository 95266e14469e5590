"""The libraries that gemmsmith is compared with. Only the benchmark uses them.

A peer is a module here, named in NAMES, that fails to import where its library is missing. It has:

    version() -> str
    ways(workload) -> Iterable[Way]    or raises UnfitError

Every way is checked and timed, and the peer's fastest one counts.
"""

import importlib
from collections.abc import Iterable
from types import ModuleType

from workloads import Workload

NAMES = ("pytorch", "cublaslt", "triton", "deepgemm", "vllm", "marlin", "machete")
QUANTISED = ("marlin", "machete")  # these take int4 weights, and nothing else
COMPILERS = ("pytorch", "triton", "deepgemm", "vllm")  # which compile on first use, into a cache


class UnfitError(Exception):
    """Says why a peer cannot run a workload."""


def are_for(workload: Workload, names: Iterable[str]) -> list[str]:
    return [name for name in names if (name in QUANTISED) == (workload.fusion == "int4")]


def load(name: str) -> ModuleType:
    return importlib.import_module(f"peers.{name}")
