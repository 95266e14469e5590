"""The class that `patch` gives to a layer whose weights it quantises."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gemmsmith.calls import api
from gemmsmith.calls.weights.arranging import prepare
from gemmsmith.calls.weights.weight import Weight


class QuantisedLinear(torch.nn.Linear):  # type: ignore[misc]
    """Its weights are frozen. A state_dict has them dequantised, and loading rounds them."""

    gemm_keywords: dict[str, Any]
    prepared: Weight

    @classmethod
    def take_over(cls, layer: Any, format: str, is_conv1d: bool, keywords: dict[str, Any]) -> None:
        weight = layer.weight
        prepared = prepare(weight.T if is_conv1d else weight, format, **_where(keywords))
        del layer.weight
        layer.__class__ = cls
        layer.gemm_keywords, layer.is_conv1d = keywords, is_conv1d
        layer.out_features, layer.in_features = prepared.shape
        layer.register_buffer("like", weight.new_empty(0).detach(), persistent=False)
        layer.prepared = prepared

    @property
    def weight(self) -> Tensor:
        """A dequantised copy, as the original layer would have it."""
        dtype = self.like.dtype if self.like.dtype == torch.float16 else torch.bfloat16
        values = self.prepared.dequantize(dtype, **_where(self.gemm_keywords)).to(self.like.dtype)
        return values.T if self.is_conv1d else values

    def forward(self, input: Tensor) -> Tensor:
        options = self.gemm_keywords
        if input.dtype == torch.float32 and not torch.is_autocast_enabled(input.device.type):
            input, options = input.bfloat16(), {**options, "out_dtype": torch.float32}
        return api.linear(input, self.prepared, self.bias, **options)

    def extra_repr(self) -> str:
        return f"{self.prepared}, bias={self.bias is not None}"

    def _apply(self, function: Any, *rest: Any, **keywords: Any) -> Any:
        """Moves the weights with the model. They are no buffer, which would be pickled as it is."""
        self.prepared = replace(self.prepared, data=function(self.prepared.data))
        return super()._apply(function, *rest, **keywords)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        destination[prefix + "weight"] = self.weight.contiguous()
        super()._save_to_state_dict(destination, prefix, keep_vars)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        *_, missing, _, errors = rest
        if (weight := state.pop(prefix + "weight", None)) is None:
            missing.append(prefix + "weight")
        elif (weight := weight.T if self.is_conv1d else weight).shape != self.prepared.shape:
            errors.append(f"{prefix}weight has another size than {self.prepared}")
        else:
            weight, where = weight.to(self.prepared.device), _where(self.gemm_keywords)
            self.prepared = prepare(weight, self.prepared.format, **where)
        super()._load_from_state_dict(state, prefix, *rest)


def _where(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: keywords[name] for name in ("arch", "device") if name in keywords}
