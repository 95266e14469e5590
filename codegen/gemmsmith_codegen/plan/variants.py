"""Expands a config's entries into the variants that a request asks for, on any architecture."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from gemmsmith_codegen.config import kernel_sets, names
from gemmsmith_codegen.config.epilogues import SWIGLU, Epilogue
from gemmsmith_codegen.config.kernel_sets import Config, Entry
from gemmsmith_codegen.config.names import Dtype
from gemmsmith_codegen.config.tuned import Entry as TunedEntry
from gemmsmith_codegen.config.types import TYPES
from gemmsmith_codegen.errors import ConfigError

MAX_KERNELS = 20_000  # the most that one config may ask for


@dataclass(frozen=True)
class Request:
    """What to generate. An empty filter keeps everything."""

    architectures: tuple[str, ...]
    config: Path | tuple[Path, ...] | None = None
    ops: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ()
    layouts: tuple[str, ...] = ()
    atomic: bool = False  # adds an atomic variant of each split-K kernel
    epilogues: tuple[Epilogue, ...] = ()  # each adds a variant of each kernel that stores
    scales: tuple[str, ...] = ()  # each adds a variant of each 8-bit kernel
    weights: tuple[str, ...] = ()  # each adds the default kernels of a format of weights
    with_defaults: bool = False  # a config's kernels add to the defaults, and do not replace them
    tuned: tuple[TunedEntry, ...] = ()
    only: frozenset[str] | None = None  # the table lists the other kernels without their code
    selected: frozenset[tuple[str, str]] | None = None  # (architecture, kernel); drops the others
    options: tuple[str, ...] = ()  # the command's options, except --arch and --out

    @property
    def configs(self) -> tuple[Path, ...]:
        return (self.config,) if isinstance(self.config, Path) else self.config or ()


@dataclass(frozen=True)
class Variant:
    """One combination of an entry's lists."""

    source: str
    number: int
    entry: Entry
    op: str
    dtype: Dtype
    layout: str
    memory_op: str
    formula: Epilogue | None
    scales: str | None
    weights: str | None


def wanted_by(request: Request) -> Callable[[str, Dtype, str], bool]:
    """Whether the request's filters keep an operation, type and layout."""
    ops = {names.parse_op(op) for op in request.ops}
    dtypes = {names.parse_dtype(x).given for x in request.dtypes or names.DTYPES}
    layouts = {names.spelled("layout", layout, names.LAYOUTS) for layout in request.layouts}
    wanted = {
        names.row_major_output(dtype, layout)
        for dtype, layout in product(dtypes, (*(layouts or names.LAYOUTS), "any"))
    }
    wanted |= {(dtype, "any") for dtype, _ in wanted}
    return lambda op, dtype, layout: (
        (not ops or op in ops) and names.row_major_output(dtype.given, layout) in wanted
    )


def expand(source: Config, request: Request) -> Iterator[Variant]:
    is_wanted = wanted_by(request)
    count = 0
    for number, entry in enumerate(source.entries, 1):
        memory_ops = entry.memory_ops
        if request.atomic and "partial" in memory_ops:
            memory_ops = (*memory_ops, "atomic")
        for op, name, layout, memory_op in product(
            entry.ops, entry.dtypes, entry.layouts, memory_ops
        ):
            dtype = names.DTYPES[name]
            for fusion in _fusions(source, entry, dtype, memory_op, request):
                if (count := count + 1) > MAX_KERNELS:
                    raise ConfigError(
                        f"{source.path}: more than the limit of {MAX_KERNELS} kernels"
                    )
                if is_wanted(op, dtype, layout):
                    yield Variant(
                        source.path.name, number, entry, op, dtype, layout, memory_op, *fusion
                    )


def _fusions(
    source: Config, entry: Entry, dtype: Dtype, memory_op: str, request: Request
) -> Iterator[tuple[Epilogue | None, str | None, str | None]]:
    """The epilogues, scales and weights to build: the entry's own, or else plain and requested."""
    formulas: tuple[Epilogue | None, ...] = (None,)  # with split-K, the reduction has the epilogue
    if memory_op == "store":
        own = _named_epilogue(source, entry)
        requested = request.epilogues if TYPES[dtype.a].takes_formulas else ()
        formulas = (own,) if own else (None, *requested)
    own_scales = entry.scales or dtype.own_scales
    has_variants = not own_scales and dtype.size == 1 and not is_general(entry)
    scales = (None, *request.scales) if has_variants else (own_scales,)
    return product(formulas, scales, entry.weights or (None,))


def is_general(entry: Entry) -> bool:
    return any(entry is each for each in kernel_sets.general().entries)


def _named_epilogue(source: Config, entry: Entry) -> Epilogue | None:
    return SWIGLU if entry.epilogue == SWIGLU.name else source.epilogues.get(entry.epilogue)
