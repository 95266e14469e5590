"""Times the likeliest kernels of each problem, and compares the default choice with the best."""

import contextlib
import json
from statistics import mean
from typing import Any

import torch
from tabulate import tabulate

import compare
import gemmsmith
import measure
import peers
import workloads
from gemmsmith.calls.prepared import Options, Prepared


def candidates(
    workload: workloads.Workload, device: gemmsmith.Device, most: int
) -> list[dict[str, Any]]:
    """The default choice first."""
    sets = measure.input_sets(workload)
    x = sets[0]
    prepared = Prepared(x.a, x.b, None, x.offsets, Options(device=device, **x.keywords))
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
    contenders = [
        peers.ours(device=device, kernel=kernel, split_k=splits) for kernel, splits in ways
    ]
    expected = measure.exact(x)
    for contender in contenders:
        measure.verify(contender(x), expected)
    del expected
    times = measure.microseconds(workload, sets, contenders, rounds=3)
    return [
        {"kernel": kernel or "default", "split_k": splits, "us": us}
        for (kernel, splits), us in zip(ways, times, strict=True)
    ]


def main() -> None:
    parser = compare.common_options(__doc__)
    parser.add_argument("--most", type=int, default=24, help="kernels to time for each problem")
    arguments = parser.parse_args()
    device = gemmsmith.Device(0, arguments.library)
    results, rows = {}, []
    for workload in compare.chosen(arguments, device):
        results[str(workload)] = timed = candidates(workload, device, arguments.most)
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
