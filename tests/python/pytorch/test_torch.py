"""PyTorch tensors on a GPU: streams and graphs."""

import subprocess
import sys

import pytest

import gemmsmith
import harness

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not harness.gpu(), reason="needs a GPU")


def integers(*shape, dtype=torch.bfloat16):
    return torch.randint(-3, 4, shape, device="cuda").to(dtype)


def assert_exact(result, a, b):
    assert torch.equal(result, (a.double() @ b.double()).to(result.dtype))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int8])
def test_tensors_in_and_out(dtype):
    a, b = integers(3, 70, 136, dtype=dtype), integers(200, 136, dtype=dtype).T
    assert_exact(gemmsmith.gemm(a, b), a, b)
    assert_exact(
        gemmsmith.gemm(a[0, :, ::2], b[::2], out_dtype=torch.float32), a[0, :, ::2], b[::2]
    )


def test_operands_must_share_a_device():
    with pytest.raises(ValueError, match="b is on cpu"):
        gemmsmith.gemm(integers(4, 4), integers(4, 4).cpu())
    with pytest.raises(ValueError, match="arch is gfx908"):
        gemmsmith.gemm(integers(4, 4), integers(4, 4), arch="gfx908")


def test_each_call_sees_the_one_before():
    """Kernels start before their predecessors end."""
    x = start = integers(512, 512)
    shift = torch.eye(512, device="cuda", dtype=x.dtype).roll(1, 1)
    for i in range(300):
        x = gemmsmith.gemm(x, shift, split_k=1 + i % 2)
    assert torch.equal(x, start.roll(300, 1))


def test_eight_streams_give_the_bits_of_one():
    a, b = (torch.randn(300, 8192, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    alone = gemmsmith.gemm(a, b.T, split_k=8)
    torch.cuda.synchronize()
    streams = {torch.cuda.Stream(): [] for _ in range(8)}
    for _ in range(500):
        for stream, results in streams.items():
            with torch.cuda.stream(stream):
                results.append(gemmsmith.gemm(a, b.T, split_k=8))
    torch.cuda.synchronize()
    assert all((torch.stack(results) == alone).all() for results in streams.values())


def test_the_first_call_of_a_process_is_captured():
    program = """
import torch, gemmsmith
a = torch.ones(64, 4096, device="cuda", dtype=torch.float16)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    d = gemmsmith.gemm(a, a.T, split_k=4)
a *= 0.5
graph.replay()
assert (d == 1024).all()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_grouped_calls_replay_with_new_offsets():
    a, b = integers(300, 64), integers(3, 128, 64).mT
    offsets = torch.tensor([100, 200, 300], device="cuda", dtype=torch.int32)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ragged = gemmsmith.grouped_gemm(a, b, offsets)
        listed = gemmsmith.grouped_gemm([a, a[:7]], [b[0], b[1]])
    offsets.copy_(torch.tensor([7, 7, 300]))
    a.copy_(integers(300, 64))
    graph.replay()
    assert_exact(ragged[:7], a[:7], b[0])
    assert_exact(ragged[7:], a[7:], b[2])
    assert_exact(listed[0], a, b[0])
    assert_exact(listed[1], a[:7], b[1])
