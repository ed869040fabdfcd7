"""Games of a class score, for the estimators: over regions of the picture, or inside a layer."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..checks import check_choice, check_count
from ..images.masking import Masker
from ..images.reading import PictureLike, read_image
from ..images.regions import Regions, as_regions, grid_regions
from ..models.borrowing import evaluating
from ..models.classifiers.classifier import Classifier, load_classifier
from ..models.classifiers.layers import find_layer
from ..runs.fingerprint import digest
from ..shapley.estimation import check_estimator, estimate
from ..shapley.samples import Floats
from .cam import UTILITIES, as_saliency, finish_maps
from .explanation import Explanation
from .saliency import Saliency

_BATCH_SIZE = 8


class ClassificationGame:
    """Maps (n, k) presences of a picture's regions to n scores of one class."""

    def __init__(
        self,
        model: Classifier | str,
        image: PictureLike,
        regions: Regions | ArrayLike | None = None,
        target: int | str | None = None,
        *,
        fill: str = "inpaint",
        seed: int = 0,
        utility: str = "probability",
    ) -> None:
        self._utility = UTILITIES[check_choice("utility", utility, UTILITIES)]
        self._model, picture = load_classifier(model), read_image(image)
        players = grid_regions(picture) if regions is None else as_regions(regions, picture.shape)
        self.masker = Masker(picture, players, fill, seed)
        self._unmasked = _logits(self._model, self._model.inputs(picture))
        self._target = _target(self._model, self._unmasked, target)
        self.quantity = (
            f"{'ReST' if utility == 'rest' else utility} of {self._model.class_name(self._target)}"
        )
        self._options = {"target": self._target, "utility": utility, "fill": fill, "seed": seed}

    def __call__(self, presences: ArrayLike) -> Floats:
        rows = self.masker.check(presences)
        logits = self._unmasked.repeat(len(rows), 1)
        masked = np.flatnonzero((rows < 1).any(1))
        for start in range(0, len(masked), _BATCH_SIZE):
            batch = masked[start : start + _BATCH_SIZE]
            inputs = torch.cat([self._model.inputs(self.masker(rows[row])) for row in batch])
            logits[batch] = _logits(self._model, inputs)
        return self._utility(logits)[:, self._target].numpy()

    @property
    def settings(self) -> dict[str, Any]:
        """All that defines the game; arrays appear as digests."""
        return {
            "model": {"name": self._model.name, **self._model.fingerprint()},
            "picture": digest([self.masker.picture]),
            "regions": digest([self.masker.regions.labels, self.masker.regions.names]),
            **self._options,
        }


def explain_classification(
    model: Classifier | str,
    image: PictureLike,
    target: int | str | None = None,
    *,
    regions: Regions | ArrayLike | None = None,
    utility: str = "probability",
    fill: str = "inpaint",
    method: str = "auto",
    budget: int = 128,
    seed: int = 0,
    tolerance: float | None = None,
    resume: Explanation | None = None,
    progress: bool = True,
) -> Explanation:
    """How much each region (by default, of a 4 x 4 grid) adds to the score of one class."""
    check_estimator(method, budget, seed, tolerance)
    game = ClassificationGame(model, image, regions, target, fill=fill, seed=seed, utility=utility)
    masker, settings = game.masker, game.settings
    earlier = None if resume is None else resume.estimate_for(settings)
    found = estimate(
        game,
        len(masker.regions),
        method,
        budget,
        seed,
        tolerance=tolerance,
        resume=earlier,
        progress=progress,
    )
    settings = settings | {"method": method, "budget": budget, "tolerance": tolerance}
    return Explanation(found, masker.picture.copy(), masker.regions, game.quantity, settings)


def sampled_cam(
    model: Classifier | torch.nn.Module | str,
    image: Any,
    target: int | str | None = None,
    *,
    layer: str | None = None,
    players: str = "positions",
    groups: int = 16,
    utility: str = "rest",
    method: str = "auto",
    budget: int = 128,
    seed: int = 0,
    progress: bool = True,
) -> Saliency:
    """Shapley-CAM by its slow definition: sampled coalitions, in which an absent player is zeroed.

    The players are a square grid of about `groups` windows of "positions", or `groups` runs of
    "channels" (attention heads, if there are as many), whose feature maps the values then weight.
    """
    check_choice("players", players, ("channels", "positions"))
    check_choice("utility", utility, UTILITIES)
    classifier = load_classifier(model)
    inputs = classifier.inputs(image)
    if len(inputs) != 1:
        raise ValueError(f"sampled_cam explains one image; got {len(inputs)}.")
    place, seen = find_layer(classifier, inputs, layer), []

    def keep(output: torch.Tensor) -> torch.Tensor:
        seen.append(place.as_maps(output)[0].float().cpu().clone())
        return output

    with place.replaced(classifier.module, keep):
        logits = _logits(classifier, inputs)
    index, owners = _target(classifier, logits, target), _owners(seen[0].shape, players, groups)

    def outcomes(presences: torch.Tensor) -> torch.Tensor:
        def fade(output: torch.Tensor) -> torch.Tensor:
            faded = output.clone()
            place.as_maps(faded).mul_(presences[:, owners].to(output))
            return faded

        with place.replaced(classifier.module, fade):
            scores = _logits(classifier, inputs.expand(len(presences), -1, -1, -1))
        return UTILITIES[utility](scores)[:, index]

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
    parts = (maps, logits, torch.tensor([[index]]), classifier.pictures(inputs))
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


def _logits(model: Classifier, inputs: torch.Tensor) -> torch.Tensor:
    with evaluating(model.module), torch.no_grad():
        return model(inputs).cpu()


def _target(model: Classifier, logits: torch.Tensor, target: int | str | None) -> int:
    if target is None:
        return int(logits.argmax())
    return check_count("target", model.class_index(target), 0, logits.shape[1] - 1)
