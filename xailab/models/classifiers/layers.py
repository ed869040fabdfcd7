"""Find the layers of a model that have a spatial map, and how each one lays it out."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ..borrowing import device_and_dtype, differentiating
from .classifier import Classifier

_MAX_PREFIX_TOKENS = 16


@dataclass(frozen=True)
class Layer:
    """A layer whose output is a grid of feature vectors."""

    name: str
    layout: str
    grid: tuple[int, int]

    def as_maps(self, output: torch.Tensor) -> torch.Tensor:
        """A (batch, channels, height, width) view of the layer's output."""
        if self.layout == "tokens":
            output = output[:, -self.grid[0] * self.grid[1] :].unflatten(1, self.grid)
        return output if self.layout == "channels first" else output.permute(0, 3, 1, 2)

    @contextmanager
    def replaced(
        self, model: nn.Module, change: Callable[[torch.Tensor], torch.Tensor]
    ) -> Iterator[None]:
        """While inside, the rest of the model sees `change(output)` in place of the output."""

        def hook(module: nn.Module, arguments: Any, output: Any) -> Any:
            return (change(output[0]), *output[1:]) if type(output) is tuple else change(output)

        with model.get_submodule(self.name).register_forward_hook(hook):
            yield


@dataclass(frozen=True)
class _Survey:
    usable: dict[str, Layer]
    without_gradient: frozenset[str]
    default: str


_surveys: WeakKeyDictionary[nn.Module, dict[tuple[int, ...], _Survey]] = WeakKeyDictionary()


def usable_layers(model: Classifier, images: Any) -> list[str]:
    """Names of the layers that can be explained, in the order in which they finish."""
    return list(_survey(model, model.inputs(images)).usable)


def find_layer(model: Classifier, inputs: torch.Tensor, name: str | None) -> Layer:
    """The named layer, or by default the last one whose grid reaches the logits."""
    survey = _survey(model, inputs)
    if name is None or name in survey.usable:
        return survey.usable[survey.default if name is None else name]
    if name in survey.without_gradient:
        reason = "gets no gradient at its image positions, so its map would be blank"
    elif name in dict(model.module.named_modules()):
        reason = "does not give one grid of features for each image"
    else:
        close = difflib.get_close_matches(str(name), survey.usable, n=1)
        reason = "does not exist" + (f" (did you mean {close[0]!r}?)" if close else "")
    raise ValueError(f"The layer {name!r} {reason}. A layer that works is {survey.default!r}.")


def _survey(model: Classifier, inputs: torch.Tensor) -> _Survey:
    known = _surveys.setdefault(model.module, {})
    shape = tuple(inputs.shape[1:])
    if shape not in known:
        with differentiating(model.module):
            known[shape] = _probe(model, shape)
    return known[shape]


def _probe(model: Classifier, shape: tuple[int, ...]) -> _Survey:
    """Send one picture of noise through the model, and look at every layer's output."""
    modules = dict(model.module.named_modules())
    outputs: dict[str, torch.Tensor] = {}
    calls: Counter[str] = Counter()

    def record(name: str, module: nn.Module, arguments: Any, output: Any) -> None:
        calls[name] += 1
        output = output[0] if type(output) is tuple else output
        if isinstance(output, torch.Tensor) and output.requires_grad and output.ndim in (3, 4):
            outputs[name] = output

    generator = torch.Generator().manual_seed(0)
    noise = torch.randn(1, *shape, generator=generator).to(*device_and_dtype(model.module))
    with ExitStack() as hooks:
        for name, module in modules.items():
            hooks.enter_context(module.register_forward_hook(partial(record, name)))
        logits = model(noise.requires_grad_().clone())

    seen = [tuple(out.shape[-2:]) for name, out in outputs.items() if _sets_grid(modules[name])]
    grids = _with_halvings(seen or [shape[-2:]])
    layers = [
        layer
        for name, output in outputs.items()
        if calls[name] == 1 and (layer := _read_layout(name, modules[name], output.shape, grids))
    ]
    direction = torch.randn(logits.shape, generator=generator).to(logits.device)
    wanted = [outputs[layer.name] for layer in layers]
    gradients = torch.autograd.grad(logits, wanted, direction, allow_unused=True) if wanted else ()
    usable = {
        layer.name: layer
        for layer, gradient in zip(layers, gradients, strict=True)
        if gradient is not None and layer.as_maps(gradient).any()
    }
    if not usable:
        raise ValueError(
            f"No layer of {model.name} has a grid of features that reaches its logits."
        )
    # A bare projection (attention's keys, say) or reshaping is a poor place to look.
    blocks = [
        name
        for name in usable
        if not isinstance(modules[name], (nn.Linear, nn.Conv2d))
        and list(modules[name].parameters())
    ]
    silent = frozenset(layer.name for layer in layers) - usable.keys()
    return _Survey(usable, silent, (blocks or list(usable))[-1])


def _sets_grid(module: nn.Module) -> bool:
    return isinstance(module, (nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d))


def _with_halvings(seen: list[tuple[int, ...]]) -> set[tuple[int, int]]:
    """The grids that were seen, and those that merging patches makes of them."""
    grids = set()
    for height, width in seen:
        for step in (1, 2, 4, 8, 16, 32):
            grids |= {(height // step, width // step), (-(-height // step), -(-width // step))}
    return {grid for grid in grids if grid[0] * grid[1] > 1}


def _read_layout(
    name: str, module: nn.Module, shape: torch.Size, grids: set[tuple[int, int]]
) -> Layer | None:
    if shape[0] != 1:
        return None
    if len(shape) == 3:
        fitting = [
            grid for grid in grids if 0 <= shape[1] - grid[0] * grid[1] <= _MAX_PREFIX_TOKENS
        ]
        return Layer(name, "tokens", max(fitting, key=lambda g: g[0] * g[1])) if fitting else None
    first, last = (shape[2], shape[3]), (shape[1], shape[2])
    if last in grids and (first not in grids or _ends_channels_last(module)):
        return Layer(name, "channels last", last)
    return Layer(name, "channels first", first) if first in grids else None


def _ends_channels_last(module: nn.Module) -> bool:
    kinds = [type(part) for part in module.modules() if list(part.parameters(recurse=False))]
    return bool(kinds) and "2d" not in kinds[-1].__name__ and kinds[-1] is not nn.GroupNorm
