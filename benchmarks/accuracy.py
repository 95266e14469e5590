"""The error of each precision of f32 beside PyTorch's, on the local GPU."""

import torch
from tabulate import tabulate

import gemmsmith
from workloads import DEVICE

_SIZE = 2048
_DATA = {
    "normal": torch.randn,
    "all positive": torch.rand,
    "2^-40 to 2^40": lambda *size: torch.randn(size) * torch.exp2(80 * torch.rand(size) - 40),
}


def errors(a: torch.Tensor, b: torch.Tensor) -> dict[str, float]:
    """The root mean square of each element's error over its products' norm, in units of 2^-24."""
    results = {}
    for name, setting in (("PyTorch tf32", "high"), ("PyTorch exact", "highest")):
        torch.set_float32_matmul_precision(setting)
        results[name] = a @ b
    for precision in ("exact", "emulated", "tf32"):
        results[precision] = gemmsmith.gemm(a, b, precision=precision)
    a, b = a.double(), b.double()
    exact, norm = a @ b, (a.square() @ b.square()).sqrt()
    norm = torch.maximum(norm, exact.abs())
    return {
        name: 2**24 * float(((x - exact) / norm).square().mean().sqrt())
        for name, x in results.items()
    }


def main() -> None:
    torch.manual_seed(0)
    torch.set_default_device(DEVICE)
    rows = [
        {"data": name, "K": k} | errors(draw(_SIZE, k), draw(k, _SIZE))
        for name, draw in _DATA.items()
        for k in (512, 2048, 16384)
    ]
    print(tabulate(rows, "keys", "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
