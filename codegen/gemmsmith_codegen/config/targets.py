"""Lists of architectures as builds spell them: GPU_TARGETS, PYTORCH_ROCM_ARCH, TheRock's."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gemmsmith_codegen.config import hardware
from gemmsmith_codegen.errors import ConfigError

# LLVM's other targets, and TheRock's families of them. Any other unknown name is taken for a typo.
_UNSUPPORTED = re.compile(
    r"gfx(60[0-2]|70[0-5]|80[1-35]|810|90[02469c]|94[01]|101[0-3]|103[0-6]|1154|117[0-2]|1251|1310)"
    r"|gfx(9|10-1|10-3|11-7|13)-generic|gfx1250-strict|gfx(90[06c]|10[13]x|117x)-(all|dgpu|igpu)"
)


class Targets(NamedTuple):
    names: tuple[str, ...]
    warnings: tuple[str, ...]


def resolve(texts: Iterable[str], inherited: bool = False) -> Targets:
    """An `inherited` list is another project's, so nothing in it is an error."""
    words = re.findall(r"""[^\s,;"']+""", " ".join(texts))
    meanings = {word: _members(word) for word in map(hardware.base_name, words)}
    names = tuple(dict.fromkeys(name for members in meanings.values() for name in members))
    skipped = [word for word, members in meanings.items() if not members]
    if not inherited:
        for word in skipped:
            if not names or not _UNSUPPORTED.fullmatch(word):
                raise hardware.no_architecture(word)
        if not names:
            raise ConfigError("--arch names no architecture")
    warning = f"gemmsmith has no kernels for {', '.join(skipped)}; skipped"
    return Targets(names, (warning,) if skipped else ())


def _members(word: str) -> list[str]:
    """Expands a group name to its chips. Each gets its own kernels: registers and errata differ."""
    if word in hardware.architecture_names():
        return [word]
    chips = map(hardware.architecture, hardware.architecture_names())
    return [chip.name for chip in chips if chip.vendor == "amd" and word in _groups(chip)]


def _groups(chip: hardware.Architecture) -> set[str | None]:
    series = (chip.name, chip.name[:-1] + "x")
    families = (f"{each}-{kind}" for each in series for kind in ("all", chip.kind))
    return {"all", chip.generic, f"{chip.kind}-all", *families}
