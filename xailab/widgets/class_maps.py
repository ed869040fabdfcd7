"""The state of a classifier's explorer: its pictures, and every map and score made so far."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

import xailab as xl

from ..images.boxes import Box
from ..images.reading import Picture
from ..images.zoom import Zoom
from ..methods.cam import Cam
from ..methods.cams import VARIANTS
from ..methods.mapping import Mapping, method_names
from ..methods.saliency import Saliency, check_same_model, model_settings
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.outputs import opaque_reason

_TOP = 5
_BRUSH = 0.1
_PREVIEW_SIDE = 300


class Asked(NamedTuple):
    """`layer` is None for a method that has none."""

    image: int
    target: int
    method: str
    layer: str | None


@dataclass
class Seen:
    """A picture as the model saw it. An upload also has its `whole`, and the crop in that."""

    name: str
    picture: Picture
    probabilities: NDArray[np.float32]
    explained: list[int] = field(default_factory=list)
    whole: tuple[Picture, Box] | None = None
    painted: NDArray[np.uint8] = field(init=False)

    def __post_init__(self) -> None:
        self.painted = np.zeros(self.picture.shape[:2], np.uint8)

    def paint(self, stroke: list[list[float]]) -> None:
        """Its points are x and y as shares of the sides."""
        points = np.rint(np.multiply([stroke[0], *stroke], self.painted.shape[::-1])).astype(
            np.int32
        )
        cv2.polylines(self.painted, [points], False, 1, round(_BRUSH * min(self.painted.shape)) + 1)


class ClassMaps:
    def __init__(self, result: Saliency, model: Classifier | None) -> None:
        self.first, self.model, layer = result, model, result.settings["layer"]
        names = result.settings.get("images") or [""] * len(result.pictures)
        self.seen = list(map(Seen, names, result.pictures, result.probabilities))
        self._maps: dict[Asked, Saliency] = {}
        self._scores: dict[Asked, tuple[pd.Series, pd.DataFrame]] = {}
        for index, (image, target) in enumerate(
            np.c_[result.image_indices, result.targets].tolist()
        ):
            self.seen[image].explained.append(target)
            self._maps[Asked(image, target, result.title, layer)] = result.only(index)
        self._methods = {} if model is None else _on_offer(result, model)
        self.methods = list(dict.fromkeys([result.title, *self._methods]))
        self.layers, self.layer = [(layer or "none", layer)], layer
        if model is not None and any(one.cam for one in self._methods.values()):
            inputs = model.inputs_of(result.pictures[:1])
            blocks = list(dict.fromkeys([*model.trunk(inputs), own := model.layer(inputs, layer)]))
            self.layers = [
                (f"{one.name} ({one.grid[1]} x {one.grid[0]})", one.name) for one in blocks
            ]
            self.layer = own.name

    def has_layer(self, method: str) -> bool:
        mapping = self._methods.get(method)
        return bool(mapping.cam if mapping else self.first.settings["layer"])

    def can_make(self, method: str) -> bool:
        return method in self._methods

    def classes(self, image: int) -> list[int]:
        """Those that the result explains, then the top five."""
        seen = self.seen[image]
        top = np.argsort(-seen.probabilities)[:_TOP].tolist() if self.model else []
        return list(dict.fromkeys(seen.explained + top))

    def add(self, name: str, picture: Picture) -> None:
        assert self.model is not None
        inputs, pictures = self.model.inputs_and_pictures(picture)
        zoom = Zoom((0, 0, picture.shape[1], picture.shape[0]), picture.shape, _PREVIEW_SIDE)
        whole = zoom.picture(picture), zoom.box(self.model.window(picture.shape))
        self.seen.append(
            Seen(name, pictures[0].numpy(), self.model.predict(inputs)[0], whole=whole)
        )

    def map(self, asked: Asked) -> Saliency:
        if asked not in self._maps:
            if not self.can_make(asked.method):
                raise ValueError(
                    f"{asked.method} cannot be made again here; choose another method."
                )
            mapping = self._methods[asked.method]
            inputs = self._inputs(asked.image)
            targets = [asked.target]
            if mapping.cam:
                # The classes on offer share one forward pass, so changing class needs no call.
                targets = list(dict.fromkeys(targets + self.classes(asked.image)))
                options: dict[str, Any] = vars(mapping.cam) | {"layer": asked.layer}
                made = xl.shapley_cam(self.model, inputs, targets, **options, progress=False)
            else:
                options = {
                    name: getattr(mapping, name)
                    for name in ("method", "budget", "precision", "seed")
                }
                made = xl.saliency(self.model, inputs, targets, **options, progress=False)
            for index, target in enumerate(targets):
                self._maps.setdefault(asked._replace(target=target), made.only(index))
        return self._maps[asked]

    def scores(self, asked: Asked) -> tuple[pd.Series, pd.DataFrame]:
        """A map's metrics and its curves."""
        if asked not in self._scores:
            found = self.map(asked)
            names = [
                name for name in xl.METRICS if name not in ("gap", "insertion", "deletion", "blank")
            ]
            names = names if self.can_make(asked.method) or found.estimate else ["ROAD"]
            curves = xl.cam_curves(self.model, found)
            areas = {
                name: np.trapezoid(curves[name], curves["share"])
                for name in ("insertion", "deletion")
            }
            rest = xl.cam_metrics(self.model, found, metrics=names).iloc[0]
            self._scores[asked] = pd.concat([pd.Series(areas), rest]), curves
        return self._scores[asked]

    def painted_probabilities(self, image: int) -> NDArray[np.float32] | None:
        """With the painted pixels in the mean colour, if there are any."""
        painted = self.seen[image].painted
        if self.model is None or not painted.any():
            return None
        return np.asarray(
            self.model.predict(self._inputs(image) * torch.from_numpy(painted == 0))[0]
        )

    def _inputs(self, image: int) -> torch.Tensor:
        assert self.model is not None
        return self.model.inputs_of(self.seen[image].picture[None])


def _on_offer(result: Saliency, model: Classifier) -> dict[str, Mapping]:
    """The methods that the model allows, by title. The result's own keeps its options."""
    check_same_model(result, model_settings(model))
    names: list[Any] = ["auto", "regions", "occlusion", "rise"]
    if not opaque_reason(model.module):
        names = ["auto", *(Cam(variant=variant) for variant in VARIANTS), *method_names()]
    mappings = filter(None, [*map(Mapping, names), Mapping.of(result.settings)])
    return {one.title: one for one in mappings}
