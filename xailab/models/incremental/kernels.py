"""Convolutions with weights laid out once for oneDNN, where it is there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from ..borrowing import has_bfloat16

onednn = torch.ops.mkldnn


def suits_onednn(tensor: torch.Tensor) -> bool:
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
        if suits_onednn(weight):
            self.weight = onednn._reorder_convolution_weight(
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
            y = onednn._convolution_pointwise(x, *layer, "relu" if relu else "none", [], None)
        else:
            residual = residual.contiguous(memory_format=torch.channels_last)
            after: tuple[Any, ...] = ("add", None, "relu" if relu else None, [], None)
            y = onednn._convolution_pointwise.binary(x, residual, *layer, *after)
        return y
