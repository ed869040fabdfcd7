"""Shapley-CAM by its slow definition: a game whose players lie inside a layer."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Literal

import torch

from ..checks import check_choice, check_count
from ..metrics.maps import finish_maps
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.loading import load_classifier
from ..models.classifiers.target import UTILITIES, class_of, utility_of
from ..shapley.estimation import MethodName, estimate
from ..shapley.samples import Floats
from .saliency import Saliency, as_saliency

_BATCH_SIZE = 8
SAMPLED_OPTIONS = ("layer", "players", "groups", "utility", "method", "budget", "seed")


def sampled_cam(
    model: Classifier | torch.nn.Module | str,
    image: Any,
    target: int | str | None = None,
    *,
    layer: str | None = None,
    players: Literal["positions", "channels"] = "positions",
    groups: int = 16,
    utility: Literal["rest", "logit", "probability"] = "rest",
    method: MethodName = "auto",
    budget: int = 128,
    seed: int = 0,
    progress: bool = True,
) -> Saliency:
    """Shapley-CAM by its slow definition: sampled coalitions, in which an absent player is zeroed.

    Parameters
    ----------
    model : Classifier, or anything that `load_classifier` takes
    image : path, PIL image or array
    target : int or str, optional
        By default the predicted class.
    layer : str, optional
    players : {"positions", "channels"}
        A square grid of windows, or runs of channels, whose feature maps the values then weight.
    groups : int
        About how many players. As many runs as there are attention heads are those heads.
    utility : {"rest", "logit", "probability"}
    method, budget, seed, progress
        As in `estimate`.

    Returns
    -------
    Saliency

    Examples
    --------
    >>> xl.sampled_cam(classifier, photo, groups=4).estimate.calls
    16
    """
    check_choice("players", players, ("channels", "positions"))
    check_choice("utility", utility, UTILITIES)
    classifier = load_classifier(model)
    inputs, pictures = classifier.inputs_and_pictures(image)
    if len(inputs) != 1:
        raise ValueError(f"sampled_cam explains one image; got {len(inputs)}.")
    place, seen = classifier.layer(inputs, layer), []

    def keep(output: torch.Tensor) -> torch.Tensor:
        seen.append(place.as_maps(output)[0].float().cpu().clone())
        return output

    with place.replaced(classifier.module, keep):
        logits = classifier.logits(inputs)
    index, owners = class_of(classifier, logits, target), _owners(seen[0].shape, players, groups)

    def outcomes(presences: torch.Tensor) -> torch.Tensor:
        def fade(output: torch.Tensor) -> torch.Tensor:
            faded = output.clone()
            place.as_maps(faded).mul_(presences[:, owners].to(output))
            return faded

        with place.replaced(classifier.module, fade):
            scores = classifier.logits(inputs.expand(len(presences), -1, -1, -1))
        return utility_of(classifier, scores, index, utility)

    def game(presences: Floats) -> Floats:
        return torch.cat(
            [outcomes(batch) for batch in torch.tensor(presences).split(_BATCH_SIZE)]
        ).numpy()

    found = estimate(game, int(owners.max()) + 1, method, budget, seed, progress=progress)
    values = torch.tensor(found.values).float()
    if players == "channels":
        coarse = (values[owners] * seen[0]).sum(0)
    else:
        coarse = (values / owners.flatten().bincount())[owners][0]
    maps = finish_maps(coarse.relu()[None, None], inputs.shape[-2:])
    settings = {
        "layer": place.name, "players": players, "groups": groups, "utility": utility,
        "method": method, "budget": budget, "seed": seed,
    }  # fmt: skip
    parts = (maps, logits, torch.tensor([[index]]), pictures)
    return replace(as_saliency(classifier, *parts, f"Sampled {players}", settings), estimate=found)


def _owners(shape: torch.Size, players: str, groups: int) -> torch.Tensor:
    """The player of each entry of a (C, H, W) map, in a shape that broadcasts to it."""
    channels, height, width = shape
    if players == "channels":
        return (torch.arange(channels) * check_count("groups", groups, 1, channels) // channels)[
            :, None, None
        ]
    side = math.isqrt(check_count("groups", groups, 1, 256))
    rows, columns = (
        torch.arange(length) * min(side, length) // length for length in (height, width)
    )
    return (rows[:, None] * min(side, width) + columns)[None]
