"""Each format of weights beside its floor, under bf16 activations: python benchmarks/weights.py."""

import torch
from tabulate import tabulate

import gemmsmith
import measure
from gemmsmith_codegen.config.names import WEIGHTS
from workloads import DEVICE, Inputs, Workload

BYTES_PER_MICROSECOND, FLOPS_PER_MICROSECOND = 3.02e6, 800e6  # an H100's
N, K = 14336, 4096
ROWS = (1, 16, 64, 128, 512, 4096)
COPIES = 6  # which together are three times the L2, even in 4 bits


def main() -> None:
    way = measure.Way("ours", lambda x: gemmsmith.linear(x.a, x.b))
    table = []
    for format in (None, *WEIGHTS):
        dense = (torch.randn(N, K, dtype=torch.bfloat16, device=DEVICE) for _ in range(COPIES))
        weights = [gemmsmith.prepare(each, format) for each in dense]
        row = {"weights": format or "bf16"}
        for m in ROWS:
            workload = Workload("", "gemm", "bf16", "rcr", 1, m, N, K)
            a = torch.randn(m, K, dtype=torch.bfloat16, device=DEVICE)
            sets = [Inputs(a.clone(), each, None, {}) for each in weights]
            (us,) = measure.microseconds(workload, sets, [way], rounds=7)
            traffic = weights[0].nbytes + 2 * m * (N + K)
            floor = max(traffic / BYTES_PER_MICROSECOND, workload.flops / FLOPS_PER_MICROSECOND)
            row[f"M = {m}"] = f"{us:.1f} ({floor / us:.0%})"
        table.append(row)
    print(f"Microseconds for N = {N} and K = {K}, and the floor's share of them:\n")
    print(tabulate(table, "keys", "github"))


if __name__ == "__main__":
    main()
