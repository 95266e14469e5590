"""On tensors, the default precision is PyTorch's own."""

import pytest

import gemmsmith
import harness

torch = pytest.importorskip("torch")

PLACE = "cuda" if harness.gpu() else "cpu"
pytestmark = pytest.mark.skipif(harness.gpu() not in (None, "gfx942", "sm_90"), reason="no tf32")


@pytest.fixture(autouse=True)
def _restore():
    yield
    torch.set_float32_matmul_precision("highest")


def is_cut(x):
    return not (x.view(torch.int32) & 0x1FFF).any()


def copied(x, **options):
    """One compute unit makes a small problem choose as a large one does."""
    return gemmsmith.linear(x, torch.eye(128, device=PLACE), max_compute_units=1, **options)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_repeated_call_follows_the_setting(compiled):
    x = torch.randn(128, 128, device=PLACE)
    call = torch.compile(copied, backend="aot_eager", fullgraph=True) if compiled else copied
    for setting in ("highest", "high", "high", "highest", "medium"):
        torch.set_float32_matmul_precision(setting)
        assert is_cut(call(x)) if setting != "highest" else torch.equal(call(x), x)
        assert torch.equal(call(x, precision="exact"), x)


@pytest.mark.parametrize("precision", ["exact", "tf32"])
def test_gradients_have_the_precision_of_the_call(precision):
    x = torch.randn(128, 128, device=PLACE, requires_grad=True)
    for _ in range(2):  # the second is replayed
        (gradient,) = torch.autograd.grad(copied(x, precision=precision), x, x.detach())
        assert is_cut(gradient) == (precision == "tf32")
