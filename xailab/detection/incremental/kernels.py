"""Convolutions and linear layers with weights laid out once for oneDNN, where it is there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from ...models import has_bfloat16

_onednn = torch.ops.mkldnn


def _suits_onednn(tensor: torch.Tensor) -> bool:
    reduced = tensor.dtype == torch.bfloat16 and has_bfloat16(tensor.device)
    supported = tensor.device.type == "cpu" and (tensor.dtype == torch.float32 or reduced)
    return supported and torch.backends.mkldnn.is_available()


class Convolution:
    """Without padding, and with an optional residual and ReLU in the same pass."""

    def __init__(
        self,
        weight: torch.Tensor,
        bias: torch.Tensor,
        stride: Sequence[int],
        dilation: Sequence[int],
        groups: int,
        input_shape: Sequence[int],
    ) -> None:
        self.bias, self.stride, self.dilation, self.groups = bias, stride, dilation, groups
        self.weight = weight.contiguous(memory_format=torch.channels_last)
        self.geometry = ([0, 0], stride, dilation, groups)
        if _suits_onednn(weight):
            self.weight = _onednn._reorder_convolution_weight(
                self.weight, *self.geometry, input_shape
            )

    def __call__(self, x: torch.Tensor, residual: torch.Tensor | None, relu: bool) -> torch.Tensor:
        y: torch.Tensor
        x = x.contiguous(memory_format=torch.channels_last)
        if not self.weight.is_mkldnn:
            y = F.conv2d(x, self.weight, self.bias, self.stride, 0, self.dilation, self.groups)
            y = y if residual is None else y.add_(residual)
            return y.relu_() if relu else y
        layer = (self.weight, self.bias, *self.geometry)
        if residual is None:
            y = _onednn._convolution_pointwise(x, *layer, "relu" if relu else "none", [], None)
        else:
            residual = residual.contiguous(memory_format=torch.channels_last)
            after: tuple[Any, ...] = ("add", None, "relu" if relu else None, [], None)
            y = _onednn._convolution_pointwise.binary(x, residual, *layer, *after)
        return y


class PackedLinears(TorchFunctionMode):
    """Sends linear layers to oneDNN, which on some processors is twice as fast as the default."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype
        self._packed: dict[tuple[torch.Tensor, int], torch.Tensor] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not F.linear or kwargs or len(args) != 3:
            return func(*args, **(kwargs or {}))
        x, weight, bias = args
        is_plain = type(x) is torch.Tensor and type(weight) is torch.nn.Parameter
        if not (is_plain and x.ndim > 1 and x.numel() and _suits_onednn(x := x.to(self._dtype))):
            return func(*args)
        key = (weight, weight._version)
        if key not in self._packed:
            rows = x.numel() // x.shape[-1]
            self._packed[key] = _onednn._reorder_linear_weight(weight.detach().to(x.dtype), rows)
        bias = None if bias is None else bias.to(x.dtype)
        return _onednn._linear_pointwise(x.contiguous(), self._packed[key], bias, "none", [], "")
