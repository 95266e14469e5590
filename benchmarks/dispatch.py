"""Times the likeliest kernels of each problem, and compares the default choice with the best."""

import contextlib
import functools
import json
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from tabulate import tabulate

import checks
import compare
import measure
import ours
from workloads import Workload


def candidates(workload: Workload, library: Path | None, most: int) -> list[dict[str, Any]]:
    """The default choice first."""
    sets = measure.input_sets(workload)
    x = sets[0]
    prepared = ours.prepared(library, x)
    choices = prepared.choices()
    slowest = 4 * choices[0].modelled_microseconds
    choices = [choice for choice in choices if choice.modelled_microseconds < slowest][:most]
    prepared.device.build(name for choice in choices for name in choice.launched)
    choices = [choice for choice in choices if not choice.last_wave_kernel]
    ways = [(f"{choice.kernel}:{choice.width}", choice.split_k) for choice in choices]
    for kernel, splits in [way for way in ways if way[1] > 1][:4]:
        ways += [(kernel, other) for other in (splits // 2, splits * 2) if other > 1]
    for choice in choices[:4]:
        for width in {choice.width + 16, choice.width - 16, 2 * choice.width}:
            way = f"{choice.kernel}:{width}", choice.split_k
            with contextlib.suppress(ValueError):  # the kernel has no such width
                prepared.on(*way).choices()
                ways.append(way)
    ways.insert(0, (None, None))
    contenders = [ours.way(library, kernel=kernel, split_k=splits) for kernel, splits in ways]
    check = functools.partial(checks.every_element, expected=checks.exact(workload, x))
    for contender in contenders:
        contender.error(x, check)
    times = measure.microseconds(workload, sets, contenders, rounds=3)
    return [
        {"kernel": kernel or "default", "split_k": splits, "us": us}
        for (kernel, splits), us in zip(ways, times, strict=True)
    ]


def main() -> None:
    parser = compare.common_options(__doc__)
    parser.add_argument("--most", type=int, default=24, help="kernels to time for each problem")
    arguments = parser.parse_args()
    results, rows = {}, []
    for _, workload in compare.chosen(arguments):
        results[str(workload)] = timed = candidates(workload, arguments.library, arguments.most)
        best = min(timed, key=lambda each: each["us"])
        rows.append(
            {"problem": str(workload), "default / best": best["us"] / timed[0]["us"], **best}
        )
        if arguments.json:
            arguments.json.write_text(json.dumps(results))
        torch.cuda.empty_cache()
    print(tabulate(rows, headers="keys", floatfmt=".2f"))
    shares = [row["default / best"] for row in rows]
    print(f"Default against best: {mean(shares):.1%} on average, {min(shares):.1%} at worst.")


if __name__ == "__main__":
    main()
