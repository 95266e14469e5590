"""Times gemmsmith against its peers on the local GPU: python benchmarks/compare.py --help."""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import torch
from tabulate import tabulate

import gemmsmith
import measure
import peers
import workloads
from gemmsmith.generator import hardware, names


def common_options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--suite", nargs="+", choices=workloads.SUITES, default=workloads.SUITES)
    parser.add_argument("--seed", type=int, nargs="+", help="draw fresh shapes, in all layouts")
    parser.add_argument("--library", type=Path, help="from `gemmsmith build`; default: on demand")
    parser.add_argument("--json", type=Path, help="also write the results here")
    return parser


def chosen(arguments: argparse.Namespace, device: gemmsmith.Device) -> list[workloads.Workload]:
    drawn = [each for seed in arguments.seed or () for each in workloads.fresh(seed)]
    architecture = hardware.architecture(device.architecture)
    return [
        each
        for each in drawn or workloads.fixed()
        if each.suite in arguments.suite
        and hardware.instructions_for(architecture, names.DTYPES[each.dtype])
    ]


def race(
    workload: workloads.Workload, device: gemmsmith.Device, with_triton: bool
) -> dict[str, Any]:
    sets = measure.input_sets(workload)
    expected = measure.exact(sets[0])
    contenders = {"ours": peers.ours(device=device)}
    measure.verify(contenders["ours"](sets[0]), expected)
    errors = {"ours": measure.relative_error(contenders["ours"](sets[0]), expected)}
    for name, peer in peers.peers(workload, with_triton).items():
        try:
            errors[name] = measure.relative_error(peer(sets[0]), expected)
            contenders[name] = peer
        except (RuntimeError, ArithmeticError) as error:
            print(f"{workload}: {name} is left out: {str(error).splitlines()[0]}")
    del expected
    times = dict(
        zip(
            contenders, measure.microseconds(workload, sets, list(contenders.values())), strict=True
        )
    )
    row = {
        "suite": workload.suite,
        "problem": str(workload),
        "us": times["ours"],
        "TFLOP/s": workload.flops / times["ours"] / 1e6,
        "TB/s": workload.bytes / times["ours"] / 1e6,
    }
    if len(times) == 1:  # no peer can run it on this GPU
        return row
    best = min(set(times) - {"ours"}, key=times.__getitem__)
    return row | {
        "best peer": best,
        "vs best": times[best] / times["ours"],
        **{
            f"vs {name}": times[name] / times["ours"]
            for name in ("pytorch", "loop")
            if name in times
        },
        "error / peer's": errors["ours"] / errors[best] if errors[best] else 1,
    }


def summary(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    suites = []
    for suite in dict.fromkeys(row["suite"] for row in rows):
        own = [row for row in rows if row["suite"] == suite]
        keys = [
            key for key in ("vs best", "vs pytorch", "vs loop") if any(key in row for row in own)
        ]
        means = {key: geometric_mean(row[key] for row in own if key in row) for key in keys}
        suites.append({"suite": suite, "worst row": min(row["vs best"] for row in own), **means})
    return suites


def draw(rows: list[dict[str, Any]], path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(8, 1 + 0.17 * len(rows)), layout="constrained")
    for suite in dict.fromkeys(row["suite"] for row in rows):
        own = {index: row["vs best"] for index, row in enumerate(rows) if row["suite"] == suite}
        axes.barh(list(own), list(own.values()), label=suite)
    axes.set_yticks(range(len(rows)), [row["problem"] for row in rows], fontsize=7)
    axes.set(
        ylim=(len(rows), -1), xlabel=f"speed against the best peer, {torch.cuda.get_device_name()}"
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = common_options(__doc__)
    parser.add_argument(
        "--no-triton", action="store_true", help="skip the peer that is slow to tune"
    )
    parser.add_argument("--chart", type=Path, default=Path("benchmark.png"))
    arguments = parser.parse_args()
    device = gemmsmith.Device(0, arguments.library)
    rows = []
    for workload in chosen(arguments, device):
        rows.append(race(workload, device, not arguments.no_triton))
        torch.cuda.empty_cache()
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    compared = [row for row in rows if "best peer" in row]
    for table in (rows, summary(compared)):
        print(tabulate(table, headers="keys", floatfmt=".2f", tablefmt="github"), end="\n\n")
    if arguments.json:
        arguments.json.write_text(json.dumps(rows, indent=1))
    draw(compared, arguments.chart)


if __name__ == "__main__":
    main()
