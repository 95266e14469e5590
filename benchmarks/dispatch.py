"""Times the likeliest kernels of each problem, and compares the default choice with the best."""

import contextlib
import functools
import itertools
import json
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

import torch
from tabulate import tabulate

import checks
import compare
import measure
import ours
from gemmsmith.calls.device import Choice
from gemmsmith.calls.prepared import Prepared
from gemmsmith_codegen.config.names import WEIGHTS
from workloads import Workload


def likeliest(prepared: Prepared, most: int) -> list[Choice]:
    choices = prepared.choices()
    slowest = 2.5 * choices[0].modelled_microseconds
    return [choice for choice in choices if choice.modelled_microseconds < slowest][:most]


def neighbours(choice: Choice) -> list[tuple[str, int]]:
    """Ways that the model passed over, with the same kernel."""
    name, width, splits = choice.kernel, choice.width, choice.split_k
    ways = [(f"{name}:{other}", splits) for other in (width + 16, width - 16, 2 * width)]
    ways += [(f"{name}:{width}", other) for other in (splits // 2, 2 * splits) if other]
    return [*ways, (f"{name}:{width}" + ":stream" * (not choice.stream_k), 1)]


def candidates(workload: Workload, library: Path | None, most: int) -> list[dict[str, Any]]:
    """The default choice first."""
    sets = measure.input_sets(workload)
    expected = checks.exact(workload, sets[0])
    sets = list(map(ours.way(library).prepare, sets))  # once for all the ways
    x = sets[0]
    prepared = ours.prepared(library, x)
    choices = likeliest(prepared, most)
    ways = dict.fromkeys([(None, None), *((each.request, each.split_k) for each in choices)])
    for way in (way for choice in choices[:3] for way in neighbours(choice)):
        with contextlib.suppress(ValueError):  # the kernel has no such width or split
            if prepared.on(*way).choices()[0].workspace_bytes < 2**30:
                ways[way] = None
    contenders = [ours.way(library, kernel=kernel, split_k=splits) for kernel, splits in ways]
    check = functools.partial(checks.every_element, expected=expected, dtype=workload.dtype)
    for contender in contenders:
        contender.error(x, check)
    times = measure.microseconds(workload, sets, contenders, rounds=3, span=300)
    return [
        {"kernel": kernel or "default", "split_k": splits, "us": round(us, 2)}
        for (kernel, splits), us in zip(ways, times, strict=True)
    ]


def main() -> None:
    parser = compare.common_options(__doc__)
    parser.add_argument("--most", type=int, default=24, help="kernels to time for each problem")
    parser.add_argument(
        "--weights", nargs="+", choices=WEIGHTS, default=["int4"], help="for the int4 suites"
    )
    arguments = parser.parse_args()
    results, rows = {}, []
    # f16 takes the same time as bf16, and would double the kernels to build.
    workloads = [
        replace(each, dtype="bf16") if each.dtype == "f16" else each
        for _, each in compare.chosen(arguments)
    ]
    formats = itertools.cycle(arguments.weights)
    workloads = [replace(x, fusion=next(formats)) if x.fusion == "int4" else x for x in workloads]
    ours.build(arguments.library, workloads, lambda call: likeliest(call, arguments.most))
    for workload in workloads:
        results[str(workload)] = timed = candidates(workload, arguments.library, arguments.most)
        best = min(timed, key=lambda each: each["us"])
        rows.append(
            {"problem": str(workload), "default / best": best["us"] / timed[0]["us"], **best}
        )
        if arguments.json:
            arguments.json.write_text(
                json.dumps(results, separators=(",", ":")).replace("],", "],\n")
            )
        torch.cuda.empty_cache()
    print(tabulate(rows, headers="keys", floatfmt=".2f"))
    shares = [row["default / best"] for row in rows]
    print(f"Default against best: {mean(shares):.1%} on average, {min(shares):.1%} at worst.")


if __name__ == "__main__":
    main()
