"""Runs the experts of transformers' models by `moe`, through their interface for that."""

from typing import Any

import torch
from torch import Tensor
from transformers.integrations import moe as interface

from gemmsmith.calls.experts import moe
from gemmsmith.calls.pytorch.eager import FLOATS

NAME = "gemmsmith"
_GATES = {
    **dict.fromkeys(("SiLU", "SiLUActivation"), "swiglu"),
    "GELUActivation": "geglu",
    **dict.fromkeys(("GELUTanh", "PytorchGELUTanh", "NewGELUActivation"), "geglu_tanh"),
}


class _Keywords(dict[str, Any]):
    """A module's settings. Unpickling one imports this file, and so registers the forward pass."""


def take_over(model: torch.nn.Module, keywords: dict[str, Any]) -> None:
    for each in model.modules():
        if hasattr(each, "_apply_gate") and (gate := _gate_of(each)):
            each.moe_keywords = _Keywords(gate | keywords)
            each.moe_keywords.pop("precision", None)  # `moe` is always exact
            each.config._experts_implementation_internal = NAME


def _gate_of(experts: Any) -> dict[str, Any] | None:
    """None for an activation that `moe` lacks, or experts that do more."""
    if not getattr(experts, "has_gate", False) or getattr(experts, "has_post_expert_norm", False):
        return None
    if type(experts).__name__ == "GptOssExperts":
        settings = {"interleaved": True, "alpha": experts.alpha, "limit": experts.limit}
        return {"activation": "swiglu_clamped", **settings}
    name = _GATES.get(type(getattr(experts, "act_fn", None)).__name__)
    is_usual = type(experts)._apply_gate is interface._default_apply_gate
    return {"activation": name} if name and is_usual else None


def forward(experts: Any, x: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Any:
    """A config is shared, so this also gets the modules that were not taken over."""
    weights: list[Any] = [getattr(experts, name, None) for name in ("gate_up_proj", "down_proj")]
    are_dense = all(type(w) in (Tensor, torch.nn.Parameter) and w.dtype in FLOATS for w in weights)
    if not (are_dense and hasattr(experts, "moe_keywords")):
        return type(experts).forward.__wrapped__(experts, x, top_k_index, top_k_weights)
    up, down = (w.mT if experts.is_transposed else w for w in weights)
    keywords = dict(experts.moe_keywords)
    if experts.has_bias:
        keywords |= {"bias_up": experts.gate_up_proj_bias, "bias_down": experts.down_proj_bias}
    return moe(x, up, down, top_k_index, top_k_weights, **keywords).to(x.dtype)


interface.ALL_EXPERTS_FUNCTIONS.register(NAME, forward)
