"""Registers the PyTorch operator once both packages are imported, so that saved programs load."""

import contextlib
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def register_with_pytorch() -> None:
    """Registers now if PyTorch is loaded, or else on its import, which takes seconds."""
    if sys.modules.get("torch"):
        _register()
    else:
        sys.meta_path.insert(0, _AfterPyTorch())


def _register() -> None:
    # The generator runs without the compiled module. A call would raise the same error again.
    with contextlib.suppress(ImportError):
        importlib.import_module("gemmsmith.calls.pytorch")


class _AfterPyTorch:
    """Lets the finders after it find PyTorch, and adds a last step to its import."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch":
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # a loader may serve other modules too
                    _register()

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
