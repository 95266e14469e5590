"""The patched form of GPT-2's linear layer. Only models that have one import transformers."""

from typing import Any

import torch
from transformers import pytorch_utils

from gemmsmith.calls.pytorch.patching import affine


class Conv1D(pytorch_utils.Conv1D):  # type: ignore[misc]
    gemm_keywords: dict[str, Any] = {}  # noqa: RUF012  # never changed in place

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return affine(x, self.weight, self.bias, False, self.gemm_keywords)


torch.fx.wrap("affine")
