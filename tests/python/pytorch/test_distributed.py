"""A patched model trains in two CPU processes as the original does in one."""

import copy
import subprocess
import sys

import pytest

import gemmsmith

torch = pytest.importorskip("torch")
from torch import distributed, nn  # noqa: E402

CLOSE = {"atol": 1e-4, "rtol": 1e-4}


def test_two_processes(tmp_path):
    command = [sys.executable, __file__, tmp_path / "store"]
    ranks = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [each.wait(300) for each in ranks] == [0, 0]
    finally:
        for each in ranks:
            each.kill()


def whole(x):
    return x.full_tensor() if hasattr(x, "full_tensor") else x


def check_training(distribute, splits_batch):
    torch.manual_seed(0)
    stock, x = nn.Sequential(nn.Linear(12, 20), nn.GELU(), nn.Linear(20, 8)), torch.randn(4, 5, 12)
    ours = distribute(gemmsmith.patch(copy.deepcopy(stock)))
    share = x.chunk(2)[distributed.get_rank()] if splits_batch else x
    for model, inputs in ((stock, x), (ours, share)):
        optimiser = torch.optim.SGD(model.parameters(), 0.5)
        for _ in range(2):
            optimiser.zero_grad()
            with torch.profiler.profile(record_shapes=True) as profile:
                model(inputs).square().mean().backward()
            optimiser.step()
    torch.testing.assert_close([*map(whole, ours.parameters())], [*stock.parameters()], **CLOSE)
    weights = [x.input_shapes[1] for x in profile.events() if x.name == "gemmsmith::gemm"]
    assert ([12, 20] if splits_batch else [12, 10]) in weights


def check_placements(mesh):
    """Whatever the placements, and with the activations that forbid some."""
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    torch.manual_seed(0)
    inputs = [torch.randn(shape) for shape in ((2, 4, 6), (6, 8), (4, 8), (8,))]

    def step(a, b, c, bias, activation):
        leaves = [each.detach().requires_grad_() for each in (a, b, c, bias)]
        y = gemmsmith.gemm(*leaves[:3], bias=leaves[3], activation=activation)
        return [*map(whole, (y, *torch.autograd.grad(y.square().sum(), leaves)))]

    for axes in ((0, None), (1, None), (2, 0), (None, 1), (1, 1)):
        placements = [Replicate() if x is None else Shard(x) for x in (*axes, None, None)]
        shards = [distribute_tensor(x, mesh, [y]) for x, y in zip(inputs, placements, strict=True)]
        for activation in (None, "relu", "swiglu"):
            results = step(*shards, activation), step(*inputs, activation)
            torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


def main(store, rank):
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import parallel

    distributed.init_process_group("gloo", f"file://{store}", world_size=2, rank=int(rank))
    mesh = distributed.init_device_mesh("cpu", (2,))

    def sharded(model):
        fully_shard(model[0], mesh=mesh)
        return fully_shard(model, mesh=mesh)

    def split(model):
        plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
        return parallel.parallelize_module(model, mesh, plan)

    check_training(nn.parallel.DistributedDataParallel, splits_batch=True)
    check_training(sharded, splits_batch=True)
    check_training(lambda x: torch.compile(split(x), backend="aot_eager"), splits_batch=False)
    check_training(split, splits_batch=False)
    check_placements(mesh)
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
