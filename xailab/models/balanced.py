"""Balanced gradients: LibraGrad, by Mehri, Baghshah and Pilehvar, arXiv 2411.16760."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode


class _Gated(torch.autograd.Function):
    """An activation f(x), differentiated as x times the constant f(x) / x."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, activation: Callable[[Tensor], Tensor]) -> Tensor:
        outputs = activation(inputs)
        context.save_for_backward((outputs / inputs).nan_to_num_(0.5))
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * context.saved_tensors[0], None


class _LayerNorm(torch.autograd.Function):
    """Differentiated with its denominator as a constant."""

    @staticmethod
    def forward(
        context: Any, inputs: Tensor, shape: Any, weight: Any, bias: Any, eps: float
    ) -> Any:
        outputs, _, scale = torch.native_layer_norm(inputs, shape, weight, bias, eps)
        context.axes, context.weight = tuple(range(-len(shape), 0)), weight
        context.save_for_backward(scale)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        scaled = gradient * context.saved_tensors[0]
        scaled = scaled if context.weight is None else scaled.mul_(context.weight)
        return scaled.sub_(scaled.mean(context.axes, keepdim=True)), None, None, None, None


def _layer_norm(
    input: Tensor, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    return _LayerNorm.apply(input, normalized_shape, weight, bias, eps)


def _not_in_place(options: dict[str, Any]) -> dict[str, bool]:
    return {"inplace": False} if "inplace" in options else {}


class Balanced(TorchFunctionMode):
    """Outputs stay as they are, but attention weights, layer norms' denominators and smooth
    activations' gates get no gradient. Each path then carries its own share of the output.
    """

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is F.layer_norm:
            return _layer_norm(*args, **kwargs)
        if func in (F.scaled_dot_product_attention, F.multi_head_attention_forward) and args:
            query, key, *rest = args
            return func(query.detach(), key.detach(), *rest, **kwargs)
        if func in (F.gelu, F.silu, F.hardswish, F.mish):
            gated = _Gated.apply(args[0], partial(func, **kwargs | _not_in_place(kwargs)))
            return args[0].copy_(gated) if kwargs.get("inplace") else gated
        result = func(*args, **kwargs)
        # A softmax over classes has no more than two axes that are longer than one.
        is_attention = getattr(func, "__name__", "") == "softmax" and result.squeeze().ndim > 2
        return result.detach() if is_attention else result
