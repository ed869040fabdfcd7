"""Find the layers of a model that have a spatial map, and how each one lays it out."""

from __future__ import annotations

import difflib
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from ..borrowing import device_and_dtype, differentiating
from ..layer import ORDERS, Layer, recording, trunk_of
from .outputs import opaque_reason

if TYPE_CHECKING:
    from .classifier import Classifier

_MAX_EXTRA_TOKENS = 16
_USUAL = ("channels first", "channels last", "tokens")
# Between -1 and 1: how much of a map's response lies on the side of the picture that changed.
_IN_PLACE, _SURELY_IN_PLACE = 0.4, 0.9
# Below this contrast a layer sees the whole picture everywhere, and the probe says nothing.
_TELLING = 0.1


@dataclass(frozen=True)
class _Survey:
    usable: dict[str, Layer]
    without_gradient: frozenset[str]
    scrambled: frozenset[str]
    default: str
    default_is_early: bool
    trunk: list[Layer]


_surveys: WeakKeyDictionary[Any, dict[tuple[int, ...], _Survey]] = WeakKeyDictionary()


def usable_layers(model: Classifier, images: Any) -> list[str]:
    """Names of the layers that can be explained, in the order in which they finish.

    Parameters
    ----------
    model : Classifier
    images : picture, pictures or normalised tensor

    Returns
    -------
    list of str

    Examples
    --------
    >>> xl.usable_layers(classifier, photo).count("norm")
    1
    """
    return list(_survey(model, model.inputs(images)).usable)


def find_trunk(model: Classifier, inputs: torch.Tensor) -> list[Layer]:
    return _survey(model, inputs).trunk


def find_layer(model: Classifier, inputs: torch.Tensor, name: str | None) -> Layer:
    survey = _survey(model, inputs)
    if name is None and survey.default_is_early:
        raise ValueError(
            f"The later layers of {model.name} do not lay their features out as a grid. The last "
            f"that does, {survey.default!r}, is too early to choose unasked; name it with layer=."
        )
    if name is None or name in survey.usable:
        return survey.usable[survey.default if name is None else name]
    if name in survey.without_gradient:
        reason = "gets no gradient at its image positions, so its map would be blank"
    elif name in survey.scrambled:
        reason = "does not keep its positions in the picture's order, so its map would be scrambled"
    elif name in dict(model.module.named_modules()):
        reason = "does not give one grid of features for each image"
    else:
        close = difflib.get_close_matches(str(name), survey.usable, n=1)
        reason = "does not exist" + (f" (did you mean {close[0]!r}?)" if close else "")
    raise ValueError(f"The layer {name!r} {reason}. A layer that works is {survey.default!r}.")


def _survey(model: Classifier, inputs: torch.Tensor) -> _Survey:
    if reason := opaque_reason(model.module):
        raise ValueError(
            f"{model.name} {reason}, so its layers cannot be seen. Pass the original module, or "
            "use xl.saliency, whose default needs none."
        )
    known = _surveys.setdefault(model.source_of_scores, {})
    shape = tuple(inputs.shape[1:])
    if shape not in known:
        with differentiating(model.module):
            known[shape] = _probe(model, shape)
    return known[shape]


def _probe(model: Classifier, shape: tuple[int, ...]) -> _Survey:
    """Send noise through the model, and see where each layer responds when half of it changes."""
    modules = dict(model.module.named_modules())
    generator = torch.Generator().manual_seed(0)
    noise, other = torch.randn(2, 1, *shape, generator=generator).to(
        *device_and_dtype(model.module)
    )
    logits, outputs = _outputs(model, noise.clone().requires_grad_().clone())
    outputs = {name: output for name, output in outputs.items() if output.requires_grad}
    readings = {name: _readings(name, output.shape, shape[-2:]) for name, output in outputs.items()}

    responses: dict[Layer, list[torch.Tensor]] = defaultdict(list)
    for half in _halves(*shape[-2:]):
        with torch.no_grad():
            _, changed = _outputs(model, torch.where(half.to(noise.device), other, noise))
            for name in readings.keys() & changed.keys():
                if changed[name].shape == outputs[name].shape:
                    change = (changed[name] - outputs[name]).float().square_()
                    for layer in readings[name]:
                        responses[layer].append(layer.as_maps(change)[0].sum(0).sqrt().cpu())
    layers, scrambled, earlier = [], set(), dict[torch.Size, Layer]()
    for name, candidates in readings.items():
        tested = [one for one in candidates if len(responses[one]) == 4]
        # Where the probe says nothing, a layer is read like an earlier one of its shape.
        like = earlier.get(outputs[name].shape)
        tested.sort(key=lambda one: replace(one, name="") != like)
        if best := _best_reading(tested, responses):
            layers.append(best)
            earlier[outputs[name].shape] = replace(best, name="")
        elif tested:
            scrambled.add(name)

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
    default, understood = (blocks or list(usable))[-1], {layer.name for layer in layers}
    later = list(outputs)[list(outputs).index(default) :]
    unread = [name for name in later if name not in understood and outputs[name].squeeze().ndim > 1]
    silent = frozenset(understood - usable.keys())
    trunk = trunk_of(logits, outputs, list(usable.values())) or [usable[default]]
    is_early = 2 * len(unread) > len(outputs)
    return _Survey(usable, silent, frozenset(scrambled), default, is_early, trunk)


def _outputs(
    model: Classifier, inputs: torch.Tensor
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    with recording(model.module) as outputs:
        return model(inputs), outputs


def _halves(height: int, width: int) -> list[torch.Tensor]:
    """Masks of the top, bottom, left and right."""
    top, left = torch.arange(height)[:, None] < height / 2, torch.arange(width) < width / 2
    return [top, ~top, left, ~left]


def _readings(name: str, shape: torch.Size, size: tuple[int, ...]) -> list[Layer]:
    """Every way to read the output as a grid of about the picture's shape, the usual ones first."""
    found = []
    for layout, order in ORDERS.items():
        if len(order) != len(shape) or shape[order[0]] != 1:
            continue
        if len(shape) == 4:
            grid = shape[order[2]], shape[order[3]]
            found += [Layer(name, layout, grid)] if _suits(grid, size) else []
            continue
        tokens = shape[order[2]]
        for count in range(tokens, max(1, tokens - _MAX_EXTRA_TOKENS - 1), -1):
            guess = round(math.sqrt(count * size[0] / size[1]))
            rows = (one for one in (guess, guess - 1, guess + 1) if one > 0 and count % one == 0)
            for grid in ((one, count // one) for one in rows):
                if _suits(grid, size):
                    found += [
                        Layer(name, layout, grid, last)
                        for last in (False, True)[: 1 + (count < tokens)]
                    ]
    return sorted(found, key=lambda layer: not _has_one_stride(layer.grid, size))


def _suits(grid: tuple[int, int], size: tuple[int, ...]) -> bool:
    """A square grid suits any picture, since the model may have resized it."""
    return grid[0] * grid[1] > 1 and (grid[0] == grid[1] or _has_one_stride(grid, size))


def _has_one_stride(grid: tuple[int, int], size: tuple[int, ...]) -> bool:
    return abs(grid[0] * size[1] - grid[1] * size[0]) <= max(size)


def _best_reading(
    candidates: list[Layer], responses: dict[Layer, list[torch.Tensor]]
) -> Layer | None:
    """The first that the probe bears out about as well as any, or that it cannot judge."""
    judged = {layer: _placement(responses[layer]) for layer in candidates}
    scores = {layer: score for layer, (score, contrast) in judged.items() if contrast >= _TELLING}
    usual = next((layer for layer in candidates if layer.layout in _USUAL), None)
    best = max(scores.values(), default=0)
    # An unusual layout needs more than what noise could show.
    if best >= (_IN_PLACE if usual in scores else _SURELY_IN_PLACE):
        return next(layer for layer, score in scores.items() if score >= 0.97 * best)
    return None if usual in scores else usual


def _placement(responses: list[torch.Tensor]) -> tuple[float, float]:
    """How far the responses to opposite halves lie on their own sides, and how far they differ."""
    top, bottom, left, right = responses
    scores, contrasts = [], []
    for first, second in ((top, bottom), (left.T, right.T)):
        if len(first) > 1:
            sides = ((len(first) - 1) / 2 - torch.arange(len(first))).sign()[:, None]
            lead = (first - second) / (first + second).clamp(min=1e-30)
            # Strided layers look a little up and to the left, which favours one half everywhere.
            centred = lead - lead.mean()
            scores.append(
                float((centred * sides).sum() / (centred * sides).abs().sum().clamp(min=1e-30))
            )
            contrasts.append(float(centred.abs().mean()))
    return min(scores), max(contrasts)
