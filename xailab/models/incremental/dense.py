"""Quicker CPU kernels for the layers that always run in full: linear ones, and attention."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

from .kernels import onednn, suits_onednn

# Finding the nonzero inputs pays only if they are this rare, and each feeds this many outputs.
_SPARSE_SHARE, _SPARSE_OUTPUTS = 0.06, 128
_FEWEST_SCORES = 256**2

_Linear = Callable[[torch.Tensor], torch.Tensor]


class DenseLayers:
    """Weights as they were laid out on first use. Threads share it, each in its own `mode`."""

    def __init__(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._linears: dict[tuple[Any, ...], _Linear] = {}

    def mode(self) -> TorchFunctionMode:
        return _Replacing({F.linear: self._linear, F.scaled_dot_product_attention: _attention})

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
            self._linears[key] = _laid_out(x, weight.detach().to(x.dtype), bias)
        return self._linears[key](x.contiguous())


class _Replacing(TorchFunctionMode):
    """A replacement returns None for arguments that it leaves to the original."""

    def __init__(self, replacements: dict[Any, Callable[..., torch.Tensor | None]]) -> None:
        super().__init__()
        self._replacements = replacements

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        replacement = self._replacements.get(func)
        result = replacement(*args, **(kwargs or {})) if replacement else None
        return func(*args, **(kwargs or {})) if result is None else result


def _laid_out(example: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> _Linear:
    """Both forms are right for any input; `example` only says which is quicker."""
    is_sparse = example.count_nonzero() < _SPARSE_SHARE * example.numel()
    if is_sparse and len(weight) >= _SPARSE_OUTPUTS and weight.dtype == torch.float32:
        columns = weight.T.contiguous()
        return lambda x: _sparse_linear(x, columns, bias)
    # On some processors oneDNN is twice as fast as the default.
    packed = onednn._reorder_linear_weight(weight, example.numel() // example.shape[-1])
    return lambda x: _times(x, packed, bias)


def _times(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    y: torch.Tensor = onednn._linear_pointwise(x, weight, bias, "none", [], "")
    return y


def _sparse_linear(
    x: torch.Tensor, columns: torch.Tensor, bias: torch.Tensor | None
) -> torch.Tensor:
    """After a transformer's ReLU nearly every input is zero, so add up only the others' columns."""
    flat, width = x.numpy().ravel(), x.shape[-1]
    places = np.flatnonzero(flat != 0)
    starts = np.searchsorted(places, np.arange(0, len(flat), width))
    y = F.embedding_bag(
        torch.from_numpy(places % width),
        columns,
        torch.from_numpy(starts),
        mode="sum",
        per_sample_weights=torch.from_numpy(flat[places]),
    ).view(*x.shape[:-1], -1)
    return y if bias is None else y.add_(bias)


def _attention(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attn_mask: Any = None,
    dropout_p: float = 0, is_causal: bool = False, *, scale: float | None = None, **others: Any,
) -> torch.Tensor | None:  # fmt: skip
    """Head by head on oneDNN, which beats the fused kernel where that has only one thread."""
    is_plain = attn_mask is None and not (dropout_p or is_causal or any(others.values()))
    is_quicker = torch.get_num_threads() == 1 and query.shape[-2] * key.shape[-2] >= _FEWEST_SCORES
    is_float32 = query.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    same_heads = query.shape[:-2] == key.shape[:-2] == value.shape[:-2]
    if not (is_plain and is_quicker and is_float32 and same_heads and suits_onednn(query)):
        return None
    scaled = query * (query.shape[-1] ** -0.5 if scale is None else scale)
    by_head = (one.reshape(-1, *one.shape[-2:]).contiguous() for one in (scaled, key, value.mT))
    heads = []
    for queries, keys, values in zip(*by_head, strict=True):
        scores = _times(queries, keys)
        heads.append(_times(torch.softmax(scores, -1, out=scores), values))
    return torch.stack(heads).view(*query.shape[:-1], -1)
