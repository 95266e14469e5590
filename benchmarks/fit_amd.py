"""Fits an AMD GPU's cost model to tuning records, and judges the default kernels by it.

A record is a problem, the tile and split of K that won it in another library's tuning, and their
time. The CSV file has the columns arch, op, dtype, scales, batch, m, n, k, tile_m, tile_n, tile_k,
split_k (empty for stream-K), microseconds and source (FILE:LIBRARY). The constants that the GPU's
file in configs/costs lists are fitted, and rewritten. It needs SciPy and no GPU.
"""

import argparse
import csv
import zlib
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml
from scipy.optimize import least_squares
from tabulate import tabulate

import fit
import gemmsmith
from gemmsmith.cli.operands import Operands, Shape
from gemmsmith_codegen.config import hardware, names
from gemmsmith_codegen.paths import CONFIGS, PROJECT
from gemmsmith_codegen.plan import planner, rules, tuned_kernels
from gemmsmith_codegen.plan.kernel import Kernel
from gemmsmith_codegen.plan.register_staged import RegisterStagedPlan

_ROUNDS = 3  # each finds the winners' rivals anew
_PRIOR = 0.15  # holds the constants that the records say little about
# Nothing runs much above its peak rate, and an overlap is a share.
_LOWEST = {"matrix": 0.9, "read": 0.9, "written": 0.9}
_HIGHEST = {"overlap": 1, "loop_overlap": 1, "tile_overlap": 1}
_ROWS = {"1-16": 16, "17-128": 128, "129-1024": 1024, "Above": np.inf}


class TheirPlan(RegisterStagedPlan):
    """A tile as the other libraries build it, whether or not our pipelines have room for it."""

    @property
    def in_flight(self) -> int:
        return 1 if self.kernel.scales == "blocks" else 2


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
            like,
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
        return next(x for x in kernels if x.steps and not rules.waves_divide_tile(x))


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
        request = planner.Request((architecture,), scales=names.SCALES)
        plans = planner.libraries(request)[0].plans
        self._ours = {x.kernel.name: x.kernel for x in plans if x.body == "tiled"}
        self._ours = {name: x for name, x in self._ours.items() if x.layout == "rcr"}
        tiles = dict.fromkeys([*(x.tile for x in records), *map(Tile.of, self._ours.values())])
        like = next(iter(self._ours.values()))
        keys = product(tiles, ("store", "partial"))
        theirs = {(tile, op): TheirPlan(tile.kernel(like, op)) for tile, op in keys}
        self._theirs = {key: plan.kernel.name for key, plan in theirs.items()}
        folder = PROJECT / "build" / "fit" / architecture
        self.device, self.constants = fit.open_model(architecture, folder, (*theirs.values(),))
        shapes = {record.shape for record in records}
        self._calls = {x: Operands.described(x, architecture).prepare(self.device) for x in shapes}

    def way(self, shape: Shape, tile: Tile, split_k: int | None) -> gemmsmith._native.Call:
        """Stream-K counts as the best split."""
        ops = ("store", "partial") if split_k is None else ("partial" if split_k > 1 else "store",)
        calls = (self._calls[shape].on(self._theirs[tile, op], split_k).call for op in ops)
        return min(calls, key=self.microseconds)

    def microseconds(self, call: gemmsmith._native.Call) -> float:
        return gemmsmith.calls.device.Choice(
            *self.device.native.explain(call)[0]
        ).modelled_microseconds

    def winner(self, record: Record) -> gemmsmith._native.Call:
        return self.way(record.shape, record.tile, record.split_k)

    def ours(self, shape: Shape) -> float:
        """The time of the default choice's tile and split, with no credit for its pipeline."""
        call = self._calls[shape]
        choice = call.choices()[0]
        if choice.kernel not in self._ours:
            return choice.modelled_microseconds
        split_k = 1 if choice.last_wave_kernel else choice.split_k
        theirs = self.way(shape, Tile.of(self._ours[choice.kernel]), split_k)
        own = call.on(choice.kernel, split_k).call
        return choice.modelled_microseconds * self.microseconds(theirs) / self.microseconds(own)


def rivals(model: Model, records: list[Record]) -> list[gemmsmith._native.Call]:
    """For each record, the model's favourite among the tiles that won anything in its library."""
    menus = defaultdict(dict)
    for record in records:
        menus[record.library, record.tile[:3]][record.tile] = None
    return [
        min(
            (model.way(x.shape, tile, x.split_k) for tile in menus[x.library, x.tile[:3]]),
            key=model.microseconds,
        )
        for x in records
    ]


def fit_constants(model: Model, free: dict[int, str], records: list[Record], steps: int) -> None:
    """A winner should take its measured time, and no longer than its rival."""
    places = list(free)
    start, logs = model.constants[places], np.zeros(len(free))
    lowest = np.log([_LOWEST.get(name, 1e-9) for name in free.values()] / start)
    highest = np.log([_HIGHEST.get(name, 1e9) for name in free.values()] / start)
    measured = np.log([record.microseconds for record in records])

    def residuals(logs: np.ndarray, *calls: list) -> np.ndarray:
        model.constants[places] = start * np.exp(logs)
        won, lost = np.log([[*map(model.microseconds, each)] for each in calls])
        errors = np.nan_to_num(won - measured)
        return np.concatenate([errors, np.maximum(won - lost, 0), _PRIOR * logs])

    for _ in range(_ROUNDS):
        calls = [*map(model.winner, records)], rivals(model, records)
        options = {"loss": "soft_l1", "f_scale": 0.1, "max_nfev": steps, "args": calls}
        logs = least_squares(residuals, logs, bounds=(lowest, highest), **options).x
        model.constants[places] = [float(f"{value:.3g}") for value in start * np.exp(logs)]


def report(model: Model, records: list[Record]) -> None:
    won = np.array([model.microseconds(model.winner(record)) for record in records])
    errors = np.abs(won / [record.microseconds for record in records] - 1)
    print(
        "Error of the winners' times: {:.0%} at the median, {:.0%} at the 90th percentile".format(
            *np.nanpercentile(errors, (50, 90))
        )
    )
    ratios = np.array([model.ours(record.shape) for record in records]) / won
    bands = np.searchsorted(list(_ROWS.values()), [record.shape.m for record in records])
    parts = {name: ratios[bands == band] for band, name in enumerate(_ROWS)} | {"All": ratios}
    rows = [
        (
            name,
            len(x),
            f"{np.mean(x <= 1.05):.1%}",
            f"{np.mean(x > 1.25):.1%}",
            np.exp(np.log(x.clip(1)).mean()),
            x.max(),
        )
        for name, x in parts.items()
        if len(x)
    ]
    print("Our modelled time over the winner's, with no credit for a win:")
    print(
        tabulate(rows, ("M", "Records", "Within 5%", "Over 1.25", "Mean", "Worst"), floatfmt=".2f")
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", type=Path)
    parser.add_argument("--arch", default="gfx942")
    parser.add_argument("--steps", type=int, default=4, help="of each round; 0 only judges")
    parser.add_argument(
        "--hold-out",
        action="store_true",
        help="fit half of the (N, K) pairs, judge the rest, save none",
    )
    arguments = parser.parse_args()
    records = read(arguments.records, arguments.arch)
    model = Model(arguments.arch, records)
    name = hardware.architecture(arguments.arch).model.costs
    own = hardware.own_costs(name)
    every = [(group, key) for group, x in hardware.costs(name).constants.items() for key in x]
    places = {
        (group, key): every.index((group, key)) for group, x in own.constants.items() for key in x
    }
    fitted = judged = records
    if arguments.hold_out:
        fitted, judged = ([x for x in records if x.is_held_out == held] for held in (False, True))
    if arguments.steps:
        fit_constants(
            model, {place: key for (_, key), place in places.items()}, fitted, arguments.steps
        )
    report(model, judged)
    if arguments.steps and not arguments.hold_out:
        constants = {
            group: {key: float(model.constants[places[group, key]]) for key in keys}
            for group, keys in own.constants.items()
        }
        content = {"source": own.source, "extends": own.extends, "constants": constants}
        (CONFIGS / "costs" / f"{name}.yaml").write_text(yaml.safe_dump(content, sort_keys=False))


if __name__ == "__main__":
    main()
