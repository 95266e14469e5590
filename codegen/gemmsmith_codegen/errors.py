"""The errors that the command line reports without a traceback."""

import difflib
from collections.abc import Iterable


class ConfigError(ValueError):
    """A config, or a request to the generator, cannot be served."""


class BuildError(RuntimeError):
    """CMake or a compiler failed."""


def unknown(kind: str, name: str, known: Iterable[str]) -> ConfigError:
    """The error for a name that is not among the known ones."""
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f"did you mean {close[0]}? " if close else ""
    return ConfigError(f"unknown {kind} {name!r}: {hint}Choose from {', '.join(names)}")
