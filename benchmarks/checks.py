"""The float64 result of a workload, and the checks of contenders against it."""

import torch

from workloads import BLOCK, Inputs, Workload


def swiglu(x: torch.Tensor) -> torch.Tensor:
    gate, up = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


def exact(w: Workload, x: Inputs) -> torch.Tensor:
    activations = {None: lambda x: x, "gelu_tanh": torch.nn.GELU("tanh"), "swiglu": swiglu}
    return activations[x.keywords.get("activation")](_product(w, x) + x.keywords.get("bias", 0))


def _product(w: Workload, x: Inputs) -> torch.Tensor:
    def scaled(name: str, index: int | slice = slice(None)) -> torch.Tensor:
        matrix = getattr(x, name)[index].double()
        if f"scale_{name}" not in x.keywords:
            return matrix
        scale = x.keywords[f"scale_{name}"][index]
        if w.fusion == "blocks":
            scale = scale.repeat_interleave(BLOCK, 1)
            scale = scale.repeat_interleave(BLOCK, 0) if name == "b" else scale
        return matrix * scale[: matrix.shape[0], : matrix.shape[1]]

    if x.scales is not None:  # every contender rounds a weight to 16 bits
        return (
            x.a.double() @ ((x.b.to(x.a.dtype) - 8) * x.scales.repeat_interleave(BLOCK, 0)).double()
        )
    if w.op == "grouped_m":
        groups = enumerate(w.groups())
        return torch.cat([scaled("a", slice(*rows)) @ scaled("b", g) for g, rows in groups])
    a, b = scaled("a"), scaled("b")
    return torch.stack([a[:, i:j] @ b[i:j] for i, j in w.groups()]) if w.grouped else a @ b


def every_element(result: torch.Tensor, expected: torch.Tensor, dtype: str = "") -> float:
    """Our check. Raises if any element is further off than rounding and the sum's noise explain."""
    bound = 0
    if result.is_floating_point():
        noise = {torch.float32: 1e-4, torch.float64: 1e-12}.get(result.dtype, 4e-3)
        noise = 4e-3 if dtype == "tf32" else noise  # its factors have the bits of f16
        rms = expected.square().mean().sqrt()
        bound = torch.finfo(result.dtype).eps * expected.abs() + noise * rms
    if wrong := int((~((result.double() - expected).abs() <= bound)).sum()):
        raise ArithmeticError(f"{wrong} wrong elements")
    return relative_error(result, expected)


def relative_error(result: torch.Tensor, expected: torch.Tensor) -> float:
    """The peers' check: they may round partial sums, which `every_element` would not pass."""
    error = float((result.double() - expected).norm() / expected.norm())
    if result.shape != expected.shape or not error < 1e-2:
        raise ArithmeticError(f"a wrong result, with a relative error of {error:.2g}")
    return error
