"""The classes that `patch` gives to a model's layers. Pickled models name them."""

import sys
from collections import Counter
from typing import Any

import torch
from torch import Tensor
from torch.compiler import is_dynamo_compiling

from gemmsmith.calls.pytorch import eager, layer, operators
from gemmsmith.calls.pytorch.tensors import Tensors

_KEYWORDS = ("weights", "batch_invariant", "precision", "max_compute_units", "arch", "device")
_FLAGS = (eager.AS_GIVEN, eager.AS_GIVEN | eager.TRANSPOSE_B)
# Other subclasses, such as quantised weights, bring their own linear.
_DENSE = ("Parameter", "Tensor", "DTensor", "FakeTensor", "FunctionalTensor")


class Linear(torch.nn.Linear):  # type: ignore[misc]
    gemm_keywords: dict[str, Any] = {}  # noqa: RUF012  # never changed in place

    def forward(self, input: Tensor) -> Tensor:
        return affine(input, self.weight, self.bias, True, self.gemm_keywords)


def patch(model: torch.nn.Module, keywords: dict[str, Any]) -> torch.nn.Module:
    """Changes only the layers' classes, so parameters, hooks and optimisers stay as they are."""
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}")
    for name in keywords.keys() - _KEYWORDS:
        raise TypeError(f"patch takes no {name}, only {', '.join(_KEYWORDS)}")
    given = {name: x for name, x in keywords.items() if x is not None and x is not False}
    format = given.pop("weights", None)
    classes = {torch.nn.Linear: Linear}
    if "transformers.pytorch_utils" in sys.modules:
        from gemmsmith.calls.pytorch.conv1d import Conv1D

        classes[Conv1D.__base__] = Conv1D
    if format is not None:
        _quantise(model, format, (*classes, *classes.values()), given)
    for each in model.modules():  # a subclass may compute anything, so it is left alone
        each.__class__ = classes.get(type(each), type(each))
        if type(each) in classes.values():
            each.gemm_keywords = given
    if "transformers.integrations.moe" in sys.modules:
        from gemmsmith.calls.pytorch import transformers_experts

        transformers_experts.take_over(model, given)
    return model


def _quantise(model: Any, format: str, classes: tuple[type, ...], keywords: dict[str, Any]) -> None:
    """A weight that another module shares, such as an embedding, stays as it is."""
    from gemmsmith.calls.pytorch.quantised import QuantisedLinear

    owners = Counter(id(x) for each in model.modules() for x in each.parameters(recurse=False))
    for each in model.modules():
        if type(each) in classes and owners[id(each.weight)] == 1:
            is_conv1d = not isinstance(each, torch.nn.Linear)
            QuantisedLinear.take_over(each, format, is_conv1d, keywords)


def affine(x: Tensor, weight: Tensor, bias: Any, transposes: bool, keywords: dict[str, Any]) -> Any:
    """What we have no kernel for stays with PyTorch, unless a keyword asks more of the call."""
    options = keywords if bias is None else {**keywords, "bias": bias}
    if not is_dynamo_compiling() and weight.dtype is not torch.float32:  # see _uses_tf32
        result = eager.replay(x, weight, None, None, options, _FLAGS[transposes])
        if result is not None:
            return result
    if keywords or _has_kernels(x, weight):
        return layer.call(x, weight, options, transposes)
    return torch.nn.functional.linear(x, weight if transposes else weight.T, bias)


def _has_kernels(x: Tensor, weight: Tensor) -> bool:
    return (
        type(weight).__name__ in _DENSE
        and weight.dtype in eager.FLOATS
        and x.layout == weight.layout == torch.strided
        and not x.is_nested
        and (x.is_cuda or x.is_cpu)
        and not (weight.dtype == torch.float32 and x.is_cuda and _uses_tf32())
    )


def _uses_tf32() -> bool:
    """Our tf32 has not been timed against PyTorch's, and packs the operands of gradients."""
    return not torch.is_autocast_enabled("cuda") and _allows_tf32()


@operators.constant
def _allows_tf32() -> bool:
    return Tensors.precision() == "tf32"


torch.fx.wrap("affine")
