"""Fits an AMD GPU's cost model to tuning records, and judges the default kernels by it.

A record is a problem, the tile and split of K that won it in another library's tuning, and their
time. The CSV file has the columns arch, op, dtype, scales, batch, m, n, k, tile_m, tile_n, tile_k,
split_k (empty for stream-K), microseconds and source (FILE:LIBRARY). The constants that the GPU's
file in configs/costs lists are fitted, starting from those that it extends.
It needs SciPy and no GPU.
"""

import argparse
import csv
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from scipy.optimize import least_squares
from tabulate import tabulate

import fit
from gemmsmith._native import Call
from gemmsmith.calls.device import Choice
from gemmsmith.cli.operands import Operands, Shape
from gemmsmith_codegen.config import hardware, names
from gemmsmith_codegen.paths import CONFIGS, PROJECT
from gemmsmith_codegen.plan import planner, rules, tuned_kernels
from gemmsmith_codegen.plan.kernel import Kernel
from gemmsmith_codegen.plan.register_staged import RegisterStagedPlan

_ROUNDS = 3  # each finds the winners' rivals anew
_LEAST_START = 0.2  # a constant that starts near zero stays there
_PRIOR = 0.15  # holds the constants that the records say little about
# Nothing runs much above its peak rate: a compute unit takes in 64 bytes a cycle, and partial sums
# are written and then read. An overlap is a share, and is never perfect.
_LOWEST = {
    "lds": 0.7,
    "overlap": 0.15,
    **dict.fromkeys(("matrix", "memory", "read", "written"), 0.9),
    **dict.fromkeys(("vector_read", "share_line", "reduced", "combined"), 1.8),
}
_HIGHEST = {"overlap": 1, "loop_overlap": 1, "tile_overlap": 1}
_SKINNY_ROWS = 64  # with more, a skinny kernel is no contender
_TWO_LAUNCHES = ("ck", "opus")  # these libraries' split-K clears or reduces in another launch
_ROWS = {"1-16": 16, "17-128": 128, "129-1024": 1024, "Above": np.inf}


class TheirKernel(Kernel):
    @property
    def combines(self) -> bool:
        return self.memory_op == "store"


class TheirPlan(RegisterStagedPlan):
    """A tile as the other libraries build it, whether or not our pipelines have room for it."""

    @property
    def in_flight(self) -> int:
        return 1 if self.kernel.scales == "blocks" else 2


class UnsharedPlan(TheirPlan):
    """A skinny kernel in the terms of the tiled model: one K tile in flight, and no LDS."""

    in_flight = 1
    _lds_cycles = 0


class Tile(NamedTuple):
    op: str
    dtype: str
    scales: str | None
    sizes: tuple[int, int, int]

    @classmethod
    def of(cls, kernel: Kernel) -> "Tile":
        return cls(kernel.op, kernel.dtype.name, kernel.scales, kernel.tile)

    def kernel(self, like: Kernel, memory_op: str) -> Kernel:
        """Only a call that names it gets it."""
        dtype = names.DTYPES[self.dtype]
        scaled = dtype.scaled(self.scales)
        blank = replace(
            TheirKernel(**{each.name: getattr(like, each.name) for each in fields(like)}),
            source=tuned_kernels.SOURCE,
            op=self.op,
            dtype=dtype,
            scales=self.scales,
            tile=self.sizes,
            pipeline="theirs",
            memory_op=memory_op,
            output=scaled.default_output if memory_op == "store" else scaled.accumulator,
        )
        instructions = hardware.instructions_for(like.architecture, dtype, self.scales)
        ways = product(instructions, TheirPlan.wave_grids)
        kernels = (replace(blank, instruction=x, waves=waves) for x, waves in ways)
        return next(x for x in kernels if x.steps and not any(rules.of_waves(x)))


@dataclass
class Record:
    shape: Shape
    tile: Tile
    split_k: int | None
    microseconds: float  # NaN if the record has none
    library: str

    @property
    def is_held_out(self) -> bool:
        return bool(zlib.crc32(f"{self.shape.n},{self.shape.k}".encode()) % 2)


def read(path: Path, architecture: str) -> list[Record]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["arch"] == architecture]
    return [_record(row) for row in rows if row["tile_m"]]


def _record(row: dict[str, str]) -> Record:
    dtype = names.DTYPES[row["dtype"]]
    per_element = 2 if dtype.name == "fp4" else 1
    chunk = hardware.CHUNK_BYTES // dtype.size * per_element
    count = {"gemm": None, "batched": "batch"}.get(row["op"], "ragged_m")
    shape = Shape(
        int(row["m"]),
        int(row["n"]),
        -(-int(row["k"]) // chunk) * chunk,  # or the model would add a packing pass
        dtype=dtype.name,
        scales=row["scales"] or None,
        quantised=bool(row["scales"]),
        **({count: int(row["batch"])} if count else {}),
    )
    depth = int(row["tile_k"]) // per_element if row["tile_k"] else 128 // dtype.size
    tile = Tile(
        shape.op, dtype.name, shape.scaling, (int(row["tile_m"]), int(row["tile_n"]), depth)
    )
    split_k = int(row["split_k"]) if row["split_k"] else None
    library = row["source"].partition(":")[2]
    return Record(shape, tile, split_k, float(row["microseconds"] or "nan"), library)


class Model:
    """The runtime's model, with the default kernels and with every tile as the others build it."""

    def __init__(self, architecture: str, records: list[Record]) -> None:
        (library,) = planner.libraries(planner.Request((architecture,), scales=names.SCALES))
        plans = [x for x in library.plans if x.kernel.layout == "rcr"]
        self._tiled = {x.kernel.name: x.kernel for x in plans if x.body == "tiled"}
        like = next(iter(self._tiled.values()))
        tiles = dict.fromkeys([*(x.tile for x in records), *map(Tile.of, self._tiled.values())])
        keys = product(tiles, ("store", "partial"))
        self._theirs = {(tile, op): TheirPlan(tile.kernel(like, op)) for tile, op in keys}
        self._unshared = {
            x.kernel.name: UnsharedPlan(
                replace(Tile.of(x.kernel).kernel(like, "store"), blocks_per_cu=x.blocks_per_cu)
            )
            for x in plans
            if x.body == "skinny" and x.kernel.memory_op == "store"
        }
        more = *self._theirs.values(), *self._unshared.values()
        self.device, self._constants = fit.open_model(architecture, PROJECT / "build" / "fit", more)
        shapes = {record.shape for record in records}
        self._calls = {x: Operands.described(x, architecture).prepare(self.device) for x in shapes}
        self.name = library.architecture.model.costs
        self.costs = hardware.own_costs(self.name)
        groups = hardware.costs(self.name).constants
        self._keys = [(group, key) for group in groups for key in groups[group]]

    def microseconds(self, call: Call) -> float:
        return Choice(*self.device.native.explain(call)[0]).modelled_microseconds

    def log_times(self, calls: list[Call]) -> np.ndarray:
        return np.log([*map(self.microseconds, calls)])

    def way(self, record: Record, tile: Tile) -> Call:
        """The record's problem and split on this tile. Stream-K counts as the best way to split."""
        reduces = record.split_k != 1 and record.library.startswith(_TWO_LAUNCHES)
        kernel = self._theirs[tile, "partial" if reduces else "store"].kernel
        return self._calls[record.shape].on(kernel.name, record.split_k).call

    def ours(self, shape: Shape) -> float:
        """The default choice's time. A tiled kernel gets no credit for its pipeline."""
        call = self._calls[shape]
        choice = call.choices()[0]
        if not (kernel := self._tiled.get(choice.kernel)):
            return choice.modelled_microseconds
        theirs = self._theirs[Tile.of(kernel), kernel.memory_op].kernel.name
        return self.microseconds(
            call.on(choice._replace(kernel=theirs).request, choice.split_k).call
        )

    def skinny_ways(self, shape: Shape) -> list[tuple[Call, float]]:
        """Each skinny kernel that serves it, with its time by the tiled model."""
        call, ways = self._calls[shape], []
        for name, plan in self._unshared.items():
            with suppress(ValueError):  # it is for another type or operation
                time = self.microseconds(call.on(plan.kernel.name, 1).call)
                ways.append((call.on(name, 1).call, time))
        return ways

    def fit(self, groups: set[str], rounds: Iterable[Callable[[], np.ndarray]], steps: int) -> None:
        """Makes each round's errors small in turn, by changing the constants of these groups."""
        own, inherited = self.costs.constants, hardware.costs(self.costs.extends).constants
        keys = [(group, key) for group in own if group in groups for key in own[group]]
        places = [*map(self._keys.index, keys)]
        start = np.array([inherited[group][key] for group, key in keys]).clip(_LEAST_START)
        lowest = np.log([_LOWEST.get(key, 1e-9) for _, key in keys] / start)
        highest = np.log([_HIGHEST.get(key, 1e9) for _, key in keys] / start)

        def residuals(logs: np.ndarray, errors: Callable[[], np.ndarray]) -> np.ndarray:
            self._constants[places] = start * np.exp(logs)
            return np.concatenate([errors(), _PRIOR * logs])

        logs = np.zeros(len(keys)).clip(lowest, highest)
        self._constants[places] = start
        options = {
            "loss": "soft_l1",
            "f_scale": 0.1,
            "max_nfev": steps,
            "bounds": (lowest, highest),
        }
        for errors in rounds:
            logs = least_squares(residuals, logs, args=(errors,), **options).x
            self._constants[places] = [float(f"{value:.3g}") for value in start * np.exp(logs)]

    def save(self) -> None:
        values = dict(zip(self._keys, self._constants.tolist(), strict=True))
        own = self.costs.constants
        constants = {group: {key: values[group, key] for key in own[group]} for group in own}
        content = {"source": self.costs.source, "extends": self.costs.extends}
        text = yaml.safe_dump(content | {"constants": constants}, sort_keys=False)
        (CONFIGS / "costs" / f"{self.name}.yaml").write_text(text)


def tiled_errors(model: Model, records: list[Record]) -> Callable[[], np.ndarray]:
    """A winner should take its measured time, and no longer than the model's present favourite
    among the tiles that won anything in the same library."""
    menus = defaultdict(dict)
    for x in records:
        menus[x.library, x.tile[:3]][x.tile] = None
    winners, rivals = [model.way(x, x.tile) for x in records], []
    for x in records:
        ways = (model.way(x, tile) for tile in menus[x.library, x.tile[:3]])
        rivals.append(min(ways, key=model.microseconds))
    measured = np.log([x.microseconds for x in records])

    def errors() -> np.ndarray:
        won = model.log_times(winners)
        lead = won - model.log_times(rivals)
        return np.concatenate([np.nan_to_num(won - measured), lead.clip(0)])

    return errors


def skinny_errors(model: Model, records: list[Record]) -> Callable[[], np.ndarray]:
    """Hardly any record is of a skinny kernel, so its model is fitted to the tiled one."""
    shapes = (x.shape for x in records if x.shape.m <= _SKINNY_ROWS * (x.shape.ragged_m or 1))
    ways = [way for shape in shapes for way in model.skinny_ways(shape)]
    calls, times = zip(*ways, strict=True)
    return lambda: model.log_times(calls) - np.log(times)


def report(model: Model, records: list[Record]) -> None:
    won = np.exp(model.log_times([model.way(x, x.tile) for x in records]))
    median, high = np.nanpercentile(abs(won / [x.microseconds for x in records] - 1), (50, 90))
    print(f"The winners' times are off by {median:.0%} (median) and {high:.0%} (90th percentile).")
    ratios = np.array([model.ours(record.shape) for record in records]) / won
    bands = np.searchsorted(list(_ROWS.values()), [record.shape.m for record in records])
    parts = {name: ratios[bands == band] for band, name in enumerate(_ROWS)} | {"All": ratios}
    rows = [
        (name, len(x), f"{np.mean(x <= 1.05):.1%}", f"{np.mean(x > 1.25):.1%}", x.max())
        for name, x in parts.items()
        if len(x)
    ]
    print("The default choice's modelled time over the winner's:")
    print(tabulate(rows, ("M", "Records", "Within 5%", "Over 1.25", "Worst"), floatfmt=".2f"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("--arch", default="gfx942")
    parser.add_argument("--steps", type=int, default=6, help="of each round; 0 only judges")
    parser.add_argument(
        "--hold-out", action="store_true", help="fit half of the (N, K), judge the rest, save none"
    )
    arguments = parser.parse_args()
    fitted = judged = records = read(arguments.records, arguments.arch)
    if not records:
        parser.error(f"{arguments.records} has no record for {arguments.arch}")
    if arguments.hold_out:
        fitted, judged = ([x for x in records if x.is_held_out == held] for held in (False, True))
    model = Model(arguments.arch, records)
    if arguments.steps:
        rounds = (tiled_errors(model, fitted) for _ in range(_ROUNDS))
        model.fit({"shared", "tiled", "tiled_epilogue"}, rounds, arguments.steps)
        model.fit({"skinny"}, [skinny_errors(model, fitted)], _ROUNDS * arguments.steps)
        if not arguments.hold_out:
            model.save()
    report(model, judged)


if __name__ == "__main__":
    main()
