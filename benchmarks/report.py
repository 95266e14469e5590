"""The tables and the chart of a run that `compare.py --json` wrote. Needs no GPU."""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from tabulate import tabulate

Row = dict[str, Any]


def _peers(row: Row) -> dict[str, float]:
    """Each peer's time over ours."""
    times = {name: each["us"] for name, each in row.get("contenders", {}).items()}
    return {name: us / times["ours"] for name, us in times.items() if name != "ours"}


def _best(row: Row) -> tuple[str, float]:
    return min(_peers(row).items(), key=lambda pair: pair[1])


def _by(key: str, rows: list[Row]) -> dict[str, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def _table(rows: list[Row], floats: str | list[str] = ".2f") -> str:
    return tabulate(rows, headers="keys", floatfmt=floats, tablefmt="github") + "\n"


def line(row: Row) -> str:
    if "failed" in row:
        return f"{row['problem']}: FAILED {row['failed']}"
    against = "{1:.2f} against {0}".format(*_best(row)) if _peers(row) else "no peer"
    return f"{row['problem']}: {row['contenders']['ours']['us']:.1f} µs, {against}"


def _every_row(rows: list[Row], peers: list[str]) -> str:
    table = []
    for row in rows:
        times = {name: each["us"] for name, each in row["contenders"].items()}
        table.append(
            {"suite": row["suite"], "problem": row["problem"]}
            | {name: times.get(name) for name in ("ours", *peers)}
            | {"against the best": _best(row)[1] if _peers(row) else None}
        )
    return _table(table, [".1f"] * (3 + len(peers)) + [".2f"])


def _summary(rows: list[Row]) -> str:
    table = []
    for suite, own in _by("suite", rows).items():
        best = [_best(row) for row in own]
        ratios = [ratio for _, ratio in best]
        pytorch = [_peers(row)["pytorch"] for row in own if "pytorch" in _peers(row)]
        errors = [
            row["contenders"]["ours"]["error"] / theirs
            for row, (name, _) in zip(own, best, strict=True)
            if (theirs := row["contenders"][name]["error"])
        ]
        winners = Counter(name for name, _ in best).most_common()
        table.append(
            {
                "suite": suite,
                "against the best": geometric_mean(ratios),
                "worst": min(ratios),
                "on": own[ratios.index(min(ratios))]["problem"],
                "rows won": f"{sum(ratio > 1 for ratio in ratios)} of {len(own)}",
                "against PyTorch": geometric_mean(pytorch) if pytorch else None,
                "worst error / the best's": max(errors, default=None),
                "best peers": ", ".join(f"{name} {count}" for name, count in winners),
            }
        )
    return _table(table)


def _left_out(rows: list[Row]) -> str:
    problems = defaultdict(list)
    for row in rows:
        for who_and_why in row["left out"].items():
            problems[who_and_why].append(row["problem"])
    return _table(
        [
            {"left out": who, "why": why, "rows": len(own), "such as": own[0]}
            for (who, why), own in sorted(problems.items())
        ]
    )


def _draw(rows: list[Row], gpu: str, path: Path) -> None:
    import matplotlib.pyplot as plt

    suites, lists = list(_by("suite", rows)), _by("list", rows)
    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.42 * len(suites)), layout="constrained")
    for index, (name, own) in enumerate(lists.items()):
        shift = 0.6 * ((index + 0.5) / len(lists) - 0.5)
        heights = [suites.index(row["suite"]) + shift for row in own]
        axes.scatter([_best(row)[1] for row in own], heights, s=16, alpha=0.7, label=name)
    axes.set_xscale("log", base=2)
    axes.xaxis.set(major_formatter="{x:g}", minor_formatter="{x:g}")
    axes.xaxis.set_minor_locator(plt.FixedLocator((0.35, 0.7, 0.85, 1.2, 1.5, 3)))
    axes.set_yticks(range(len(suites)), suites)
    axes.set(ylim=(len(suites) - 0.5, -0.5), xlabel=f"speed against the best peer, {gpu}")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.legend()
    figure.savefig(path, dpi=110)


def show(run: dict[str, Any], chart: Path) -> None:
    timed = [row for row in run["rows"] if "failed" not in row]
    compared = [row for row in timed if _peers(row)]
    for name, rows in _by("list", timed).items():
        print(f"Microseconds, {name}:\n\n{_every_row(rows, list(run['peers']))}")
    print(_left_out(timed))
    for name, rows in _by("list", compared).items():
        print(f"Geometric means of the peer's time over ours, {name}:\n\n{_summary(rows)}")
    print(f"gemmsmith {run['ours']} on {run['gpu']}")
    for name, text in run["peers"].items():
        print(f"Peer {name}: {text}")
    for name, text in run["absent"].items():
        print(f"Without {name}: {text}")
    for row in run["rows"]:
        if "failed" in row:
            print(line(row))
    if compared:
        _draw(compared, run["gpu"], chart)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path)
    parser.add_argument("--chart", type=Path, default=Path("benchmark.png"))
    arguments = parser.parse_args()
    show(json.loads(arguments.json.read_text()), arguments.chart)
