"""A mixture-of-experts layer that trains on gemmsmith: python examples/moe.py

Nothing in it waits for the GPU, so a whole step can be compiled, or captured in a graph.
"""

import time

import torch
import torch.nn.functional as F
from torch import nn

import gemmsmith


class MixtureOfExperts(nn.Module):
    def __init__(self, width, hidden, experts, top_k):
        super().__init__()
        self.top_k, self.experts = top_k, gemmsmith.moe
        self.router = nn.Linear(width, experts, bias=False)
        self.up = nn.Parameter(torch.randn(experts, 2 * hidden, width) * width**-0.5)
        self.down = nn.Parameter(torch.randn(experts, width, hidden) * hidden**-0.5)

    def forward(self, x):
        weights, chosen = self.router(x).softmax(-1).topk(self.top_k)
        return self.experts(x, self.up, self.down, chosen, weights)


def sorted_experts(x, up, down, chosen, weights, grouped_gemm=torch._grouped_mm):
    """The same as `gemmsmith.moe`, from grouped products."""
    # Sorting gives each expert a run of rows, and `offsets` holds where each run ends.
    experts, order = chosen.flatten().sort(stable=True)
    numbers = torch.arange(len(up), device=x.device)
    offsets = torch.searchsorted(experts, numbers, right=True, out_int32=True)

    gate, value = grouped_gemm(x[order // chosen.shape[1]], up.mT, offsets).chunk(2, -1)
    y = grouped_gemm(F.silu(gate) * value, down.mT, offsets)
    y = y[order.argsort()].view(*chosen.shape, -1)
    return (weights[..., None] * y).sum(1)


def train_on_the_simulator():
    layer, x = MixtureOfExperts(32, 64, experts=4, top_k=2), torch.randn(64, 32)
    optimiser = torch.optim.Adam(layer.parameters(), lr=0.01)
    for step in range(5):
        optimiser.zero_grad()
        loss = F.mse_loss(layer(x), x)
        loss.backward()
        optimiser.step()
        print(f"step {step}: loss {loss.item():.3f}")


def step_milliseconds(layer, x, steps=20):
    for _ in range(2):  # the first round warms up
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            layer.zero_grad()
            layer(x).square().mean().backward()
        torch.cuda.synchronize()
    return (time.perf_counter() - start) / steps * 1000


def time_on_the_gpu():
    with torch.device("cuda"):
        layer = MixtureOfExperts(2048, 1024, experts=64, top_k=8).bfloat16()
        x = torch.randn(8192, 2048, dtype=torch.bfloat16, requires_grad=True)
    peers = {"gemmsmith.moe": gemmsmith.moe, "torch._grouped_mm": sorted_experts}
    for name in 2 * [*peers]:  # in turns, as the GPU warms
        layer.experts = peers[name]
        torch.cuda.reset_peak_memory_stats()
        milliseconds, peak = step_milliseconds(layer, x), torch.cuda.max_memory_allocated()
        print(f"{name}: {milliseconds:.2f} ms forward and backward, {peak / 2**30:.2f} GiB at most")


if __name__ == "__main__":
    torch.manual_seed(0)
    time_on_the_gpu() if torch.cuda.is_available() else train_on_the_simulator()
