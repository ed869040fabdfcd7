"""Linear layers, which always run in full, with their weights laid out once for oneDNN.

On some processors that is twice as fast as PyTorch's default.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from .kernels import onednn, suits_onednn


class DenseLayers:
    """Weights as they were laid out on first use. Threads share it, each in its own `mode`."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._linears: dict[tuple[Any, ...], tuple[torch.Tensor, torch.Tensor | None]] = {}

    def mode(self) -> TorchFunctionMode:
        return _ReplacingLinear(self._linear)

    def _linear(self, input: torch.Tensor, weight: Any, bias: Any = None) -> torch.Tensor | None:
        are_weights = type(weight) is torch.nn.Parameter and (
            bias is None or type(bias) is torch.nn.Parameter
        )
        if not (are_weights and type(input) is torch.Tensor and input.ndim > 1 and input.numel()):
            return None
        if not suits_onednn(x := input.to(self._dtype)):
            return None
        key = (weight, weight._version, id(bias), bias is not None and bias._version)
        if key not in self._linears:
            bias = None if bias is None else bias.detach().to(x.dtype)
            packed = onednn._reorder_linear_weight(
                weight.detach().to(x.dtype), x.numel() // x.shape[-1]
            )
            self._linears[key] = packed, bias
        y: torch.Tensor = onednn._linear_pointwise(
            x.contiguous(), *self._linears[key], "none", [], ""
        )
        return y


class _ReplacingLinear(TorchFunctionMode):
    """The replacement returns None for arguments that it leaves to the original."""

    def __init__(self, replacement: Callable[..., torch.Tensor | None]) -> None:
        super().__init__()
        self._replacement = replacement

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = self._replacement(*args, **(kwargs or {})) if func is F.linear else None
        return func(*args, **(kwargs or {})) if result is None else result
