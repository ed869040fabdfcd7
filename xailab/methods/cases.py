"""One picture and one score of it: all that a pixel map's method sees of any model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..images.boxes import Box, Window, area, window
from ..images.fills import MEAN_COLOUR, mean_colour
from ..images.reading import Picture
from ..images.regions import Regions
from ..metrics.maps import finish_maps
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.target import utility_of
from ..models.detectors.gradients import DetectionScore
from ..models.detectors.target import DetectionTarget
from ..models.target import Target
from ..shapley.samples import Floats
from .game import MaskingGame

_BATCH_SIZE = 8
_BATCH_PIXELS = 4_000_000
# ImageNet's, so that a picture's inputs have the scale that a classifier's have.
_DEVIATION = 57.6
# How far round a box its evidence is sought, as a share of the root of its area.
_REACH = 0.1


@dataclass(frozen=True)
class Network:
    """A case's score where its layers can be seen: column `index` of `model(inputs)`."""

    model: Classifier
    inputs: Tensor
    index: int
    precision: str


class Case:
    """`inputs` are the picture as (channels, H, W), with 0 for the mean colour.

    `place` tells cases apart, and `overhead` is the number of calls that setting a game up takes.
    """

    inputs: Tensor
    picture: Picture
    box: Box | None = None
    place: tuple[int, int]
    overhead: int
    # What a user's own method is called with.
    arguments: tuple[Any, Any, Any]

    @property
    def size(self) -> tuple[int, int]:
        return self.picture.shape[0], self.picture.shape[1]

    @property
    def batch_size(self) -> int:
        return int(np.clip(_BATCH_PIXELS // (self.size[0] * self.size[1]), 1, _BATCH_SIZE))

    @property
    def window(self) -> Window:
        """Where regions are hidden: the box and a little more, or the whole picture."""
        whole = 0, 0, self.size[1], self.size[0]
        return window(self.box or whole, self.size, _REACH * area(self.box or whole) ** 0.5)

    def scores(self, inputs: Tensor) -> Tensor:
        """A probability, q or the user's own number, for each of some changed inputs."""
        raise NotImplementedError

    def game(self, regions: Regions, utility: str) -> Callable[[Floats], Floats]:
        """From presences of the regions to scores, or to a class's `utility`."""
        raise NotImplementedError

    @property
    def network(self) -> Network:
        raise NotImplementedError

    def on_picture(self, network_map: Tensor) -> Tensor:
        """A map in 0..1 of the picture, from any map that covers the network's input."""
        return finish_maps(network_map[None, None], self.size)[0, 0]


class ClassCase(Case):
    overhead = 3

    def __init__(
        self, model: Classifier, inputs: Tensor, index: int, precision: str, place: int
    ) -> None:
        self.inputs, self.place = inputs.detach().float().cpu(), (place, index)
        self._network = Network(model, inputs[None], index, precision)
        self.arguments = model, inputs[None], index

    @cached_property
    def picture(self) -> Picture:  # type: ignore[override]
        shifted = (self.inputs - self.inputs.min())[torch.arange(3) % len(self.inputs)]
        return (shifted / shifted.max().clamp(min=1e-12) * 255).byte().permute(1, 2, 0).numpy()

    @property
    def network(self) -> Network:
        return self._network

    def scores(self, inputs: Tensor, utility: str = "probability") -> Tensor:
        model, index = self._network.model, self._network.index
        return utility_of(model, model.logits(inputs, self._network.precision), index, utility)

    def game(self, regions: Regions, utility: str) -> Callable[[Floats], Floats]:
        labels = torch.from_numpy(regions.labels).long()

        def play(presences: Floats) -> Floats:
            batches = torch.tensor(presences).float().split(self.batch_size)
            shown = (self.inputs * batch[:, None, labels] for batch in batches)
            return torch.cat([self.scores(one, utility) for one in shown]).double().numpy()

        return play


class PictureCase(Case):
    """A score of whole pictures, such as a detection's quality."""

    overhead = 8

    def __init__(self, target: Target, picture: Picture, place: tuple[int, int] = (0, 0)) -> None:
        self.target, self.picture, self.place = target, picture, place
        self.arguments = target, picture, None
        if isinstance(target, DetectionTarget):
            self.box = target.subject.box
            self.arguments = target.detector, picture, self.box

    @cached_property
    def inputs(self) -> Tensor:  # type: ignore[override]
        centred = self.picture - np.array(MEAN_COLOUR, np.float32)
        return torch.from_numpy(centred / _DEVIATION).permute(2, 0, 1)

    def scores(self, inputs: Tensor) -> Tensor:
        pixels = inputs.permute(0, 2, 3, 1) * _DEVIATION + torch.tensor(MEAN_COLOUR)
        batches = pixels.round_().clamp_(0, 255).byte().contiguous().split(self.target.batch_size)
        return torch.tensor(np.concatenate([self.target(list(one.numpy())) for one in batches]))

    def game(self, regions: Regions, utility: str) -> Callable[[Floats], Floats]:
        return MaskingGame(self.target, self.picture, regions, mean_colour, 0)

    @cached_property
    def network(self) -> Network:
        if not isinstance(self.target, DetectionTarget):
            raise ValueError("A Target has no layers to see. Use 'auto', 'occlusion' or 'rise'.")
        detector = self.target.detector
        opened = detector.opened(self.picture)
        model = DetectionScore(opened, self.target.subject, detector.settings["name"])
        return Network(model, opened.pixels, 0, detector.settings.get("precision", "float32"))

    def on_picture(self, network_map: Tensor) -> Tensor:
        assert isinstance(self.network.model, DetectionScore)
        height, width = self.network.model.network.size
        padded = finish_maps(network_map[None, None], self.network.inputs.shape[2:])[0, 0]
        return super().on_picture(padded[:height, :width])
