"""Which PyTorch operations are local, and the node that each becomes.

A rule gets the call and then the operation's own arguments, with a `Traced` for each feature
map that depends on the input. It returns None for a form that it does not know.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.modules.utils import _pair

from .nodes import Conv, Frame, Local, Node, Rect, slide


@dataclass(frozen=True)
class Traced:
    node: Node
    recorded: torch.Tensor
    dtype: torch.dtype

    def frame(self, rect: Rect, padding: float = 0) -> Frame:
        return Frame(self.node, self.recorded, rect, self.dtype, padding)


@dataclass(frozen=True)
class Call:
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def name(self) -> str:
        """One name for all spellings: add, add_, __add__ and __iadd__."""
        name = getattr(self.function, "__name__", "")
        return name.removeprefix("__i").removeprefix("__r").strip("_")

    @property
    def in_place(self) -> bool:
        name = self.function.__name__
        named_so = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        return named_so or bool(self.kwargs.get("inplace"))

    def node(self) -> Node | None:
        others = self.kwargs.values()
        if "out" in self.kwargs or any(isinstance(one, Traced) for one in others):
            return None
        if self.in_place and not isinstance(self.args[0], Traced):
            return None
        return RULES[self.name](self, *self.args, **self.kwargs)


def _convolution(
    call: Call, x: Any, weight: Any, bias: Any = None, stride: Any = 1, padding: Any = 0,
    dilation: Any = 1, groups: int = 1,
) -> Node | None:  # fmt: skip
    if isinstance(padding, str) or not isinstance(x, Traced) or isinstance(weight, Traced):
        return None
    stride, dilation = _pair(stride), _pair(dilation)
    size, rect, read = slide(x.node, weight.shape[2:], stride, _pair(padding), dilation)
    ones = torch.ones(len(weight), device=weight.device)
    shift = 0 * ones if bias is None else bias.float()
    return Conv(
        (len(weight), *size), rect, x.frame(read), weight, stride, dilation, groups, ones, shift
    )


def _max_pool(
    call: Call, x: Traced, kernel_size: Any, stride: Any = None, padding: Any = 0,
    dilation: Any = 1, ceil_mode: bool = False, return_indices: bool = False,
) -> Node | None:  # fmt: skip
    if ceil_mode or return_indices:
        return None
    kernel, stride = _pair(kernel_size), _pair(stride or kernel_size)
    size, rect, read = slide(x.node, kernel, stride, _pair(padding), _pair(dilation))
    return Local(
        (x.node.shape[0], *size),
        rect,
        lambda window: F.max_pool2d(window, kernel, stride, 0, dilation),
        [x.frame(read, -math.inf)],
    )


def _average_pool(
    call: Call, x: Traced, kernel_size: Any, stride: Any = None, padding: Any = 0,
    ceil_mode: bool = False, count_include_pad: bool = True, divisor_override: Any = None,
) -> Node | None:  # fmt: skip
    if ceil_mode or divisor_override or (any(_pair(padding)) and not count_include_pad):
        return None
    kernel, stride = _pair(kernel_size), _pair(stride or kernel_size)
    size, rect, read = slide(x.node, kernel, stride, _pair(padding), (1, 1))
    shape = (x.node.shape[0], *size)
    return Local(shape, rect, lambda window: F.avg_pool2d(window, kernel, stride), [x.frame(read)])


def _upsample(
    call: Call,
    x: Traced,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    **_: Any,
) -> Node | None:
    """Only the doubling that feature pyramids use."""
    channels, height, width = x.node.shape
    doubles = _pair(size) == (2 * height, 2 * width) or _pair(scale_factor) == (2, 2)
    if mode != "nearest" or not doubles:
        return None
    return Local(
        (channels, 2 * height, 2 * width),
        Rect(*(2 * edge for edge in x.node.rect)),
        lambda window: F.interpolate(window, scale_factor=2),
        [x.frame(x.node.rect)],
    )


def _pointwise(call: Call, *args: Any, **kwargs: Any) -> Node | None:
    maps = [one for one in args if isinstance(one, Traced)]
    shape = maps[0].node.shape
    constants = [one for one in (*args, *kwargs.values()) if isinstance(one, torch.Tensor)]
    if any(one.node.shape != shape for one in maps):
        return None
    if call.name != "batch_norm" and not all(_is_per_channel(one, shape) for one in constants):
        return None
    rect = reduce(Rect.joined, (one.node.rect for one in maps))
    function, in_place = call.function, call.in_place
    # The closure must not keep the recorded maps alive.
    template = [... if isinstance(one, Traced) else one for one in args]

    def operation(*windows: torch.Tensor) -> torch.Tensor:
        given = iter((windows[0].clone(), *windows[1:]) if in_place else windows)
        result: torch.Tensor = function(
            *(next(given) if one is ... else one for one in template), **kwargs
        )
        return result.to(windows[0].dtype)

    return Local(shape, rect, operation, [one.frame(rect) for one in maps])


def _is_per_channel(constant: torch.Tensor, shape: tuple[int, ...]) -> bool:
    sides = (1,) * (4 - constant.ndim) + tuple(constant.shape)
    return sides in ((1, 1, 1, 1), (1, shape[0], 1, 1))


def _affine_conv(x: Any) -> Conv | None:
    is_open = isinstance(x, Traced) and isinstance(x.node, Conv) and x.node.is_affine
    return x.node if is_open else None


def _batch_norm(
    call: Call, x: Any, running_mean: Any, running_var: Any, weight: Any = None, bias: Any = None,
    training: bool = False, momentum: float = 0.1, eps: float = 1e-5,
) -> Node | None:  # fmt: skip
    if training:
        return None
    if conv := _affine_conv(x):
        scale = (running_var.float() + eps).rsqrt() * (1 if weight is None else weight)
        return conv.folded(scale, (0 if bias is None else bias) - running_mean * scale)
    return _pointwise(call, *call.args, **call.kwargs)


def _arithmetic(call: Call, first: Any, second: Any = None, **kwargs: Any) -> Node | None:
    """Addition and multiplication, which frozen batch norms and residual blocks are made of."""
    for x, other in () if kwargs else ((first, second), (second, first)):
        if not (conv := _affine_conv(x)):
            continue
        if isinstance(other, torch.Tensor) and _is_per_channel(other, conv.shape):
            constant = other.flatten().float()
            return conv.folded(constant, 0) if call.name == "mul" else conv.folded(1, constant)
        is_residual = (
            call.name == "add" and isinstance(other, Traced) and other.node.shape == conv.shape
        )
        if is_residual and conv.rect.joined(other.node.rect) == conv.rect:
            return replace(conv, residual=other.frame(conv.rect))
    return _pointwise(call, *call.args, **call.kwargs)


def _relu(call: Call, x: Traced, *args: Any, **kwargs: Any) -> Node | None:
    if isinstance(x.node, Conv):
        return replace(x.node, relu=True)
    return _pointwise(call, x, *args, **kwargs)


_POINTWISE = (
    "sub", "div", "relu6", "hardtanh", "leaky_relu", "elu", "gelu", "silu", "mish", "hardswish",
    "hardsigmoid", "sigmoid", "tanh",
)  # fmt: skip
RULES: dict[str, Callable[..., Node | None]] = dict.fromkeys(_POINTWISE, _pointwise) | {
    "conv2d": _convolution,
    "max_pool2d": _max_pool,
    "avg_pool2d": _average_pool,
    "interpolate": _upsample,
    "batch_norm": _batch_norm,
    "add": _arithmetic,
    "mul": _arithmetic,
    "relu": _relu,
}
