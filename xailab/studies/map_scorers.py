"""The rows of an evaluation: every map's scores on some pictures, or on some detections."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from ..datasets.records import Pedestrian, Sign, Signs
from ..methods.mapping import Mapping, class_maps, picture_maps
from ..methods.picture_cases import picture_cases
from ..metrics.maps import box_metrics, correlation, grid_hits
from ..metrics.table import NEED_THE_METHOD, MapBatch, scores_of
from ..models.classifiers.classifier import Classifier
from ..models.detectors.base import Detector
from .map_scores import ELSEWHERE, class_probability, remapped

GRID_GAME, RANDOMISING = "grid pointing game", "similarity after randomising"
_BATCH_SIZE = 16


@dataclass(frozen=True)
class Piece:
    """Signs to score, and mosaics of four classes in which each of them appears once."""

    start: int
    signs: list[Sign]
    mosaics: list[list[Sign]]


def pieces_of(signs: Signs, size: int, seed: int) -> list[Piece]:
    rng = np.random.default_rng(seed)
    # Data sets often come sorted by class, and a mosaic needs four different ones.
    shuffled = [signs[index] for index in rng.permutation(len(signs))]
    one_of_each = list({sign.label: sign for sign in shuffled}.values())
    pieces = []
    for start in range(0, len(shuffled), size):
        members = shuffled[start : start + size]
        groups: list[dict[int, Sign]] = []
        for sign in members if len(one_of_each) >= 4 else ():
            free = [group for group in groups if len(group) < 4 and sign.label not in group]
            if free:
                free[0][sign.label] = sign
            else:
                groups.append({sign.label: sign})
        mosaics = []
        for group in groups:
            extras = [sign for sign in one_of_each if sign.label not in group]
            four = [*group.values(), *extras][:4]
            mosaics.append([four[place] for place in rng.permutation(4)])
        pieces.append(Piece(start, members, mosaics))
    return pieces


@dataclass
class ClassScorer:
    model: Classifier
    mappings: list[Mapping]
    metrics: list[str]

    @cached_property
    def _randomised(self) -> Classifier:
        """The same model with the entries of every weight shuffled, which keeps their scale."""
        with torch.inference_mode(False):
            module = copy.deepcopy(self.model.module)
            generator = torch.Generator().manual_seed(self.mappings[0].seed)
            for weight in module.parameters():
                order = torch.randperm(weight.numel(), generator=generator).to(weight.device)
                weight.data = weight.data.flatten()[order].view(weight.shape)
        return Classifier(module, class_names=self.model.given_names, output=self.model.output)

    def __call__(self, piece: Piece) -> dict[str, Any]:
        rows = []
        for start in range(0, len(piece.signs), _BATCH_SIZE):
            rows += self._rows(piece.signs[start : start + _BATCH_SIZE], piece.start + start)
        hits: dict[tuple[str, str], float] = {}
        for start in range(0, len(piece.mosaics) * (GRID_GAME in self.metrics), _BATCH_SIZE):
            mosaics = piece.mosaics[start : start + _BATCH_SIZE]
            hits = self._grid_game(mosaics, piece.start + start) | hits
        return _columns(
            [row | {GRID_GAME: hits.get((row["map"], row["image"]), np.nan)} for row in rows]
        )

    def _rows(self, signs: Sequence[Sign], start: int) -> list[dict[str, Any]]:
        model, pictures = self.model, [sign.image for sign in signs]
        inputs = model.inputs(pictures)
        all_maps, logits, targets = class_maps(self.mappings, model, inputs, None, start)
        original = model.probabilities(logits).gather(1, targets)[:, 0]
        probability = partial(class_probability, model, targets, self.mappings[0].precision)
        if RANDOMISING in self.metrics:
            shuffled = class_maps(
                self.mappings, self._randomised, inputs, targets, ELSEWHERE + start
            )[0]
        needs_remap = set(NEED_THE_METHOD) & set(self.metrics)
        rows = []
        for place, mapping in enumerate(self.mappings):
            maps = all_maps[place][:, 0]
            remap = partial(remapped, model, mapping, targets) if needs_remap else None
            scores = scores_of(MapBatch(maps, inputs, original, probability, remap), self.metrics)
            if RANDOMISING in self.metrics:
                scores[RANDOMISING] = correlation(maps, shuffled[place][:, 0]).nan_to_num(0)
            for index, (sign, picture) in enumerate(zip(signs, pictures, strict=True)):
                seen = model.window(picture.shape)
                rows.append(
                    {
                        "image": sign.key,
                        "track": sign.track or sign.key,
                        "map": mapping.title,
                        "label": sign.label,
                        "predicted": int(targets[index]),
                        "probability": float(original[index]),
                        **box_metrics(maps[index].numpy(), sign.box, picture.shape, seen),
                        **{metric: float(values[index]) for metric, values in scores.items()},
                    }
                )
        return rows

    def _grid_game(self, mosaics: list[list[Sign]], start: int) -> dict[tuple[str, str], float]:
        signs = [sign for four in mosaics for sign in four]
        cells = self.model.inputs(signs).unflatten(0, (-1, 2, 2))
        joined = cells.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
        targets = torch.tensor([sign.label for sign in signs]).view(-1, 4)
        all_maps, _, _ = class_maps(
            self.mappings, self.model, F.avg_pool2d(joined, 2), targets, start
        )
        return {
            (mapping.title, sign.key): hit
            for mapping, maps in zip(self.mappings, all_maps, strict=True)
            for sign, hit in zip(signs, grid_hits(maps).flatten().tolist(), strict=True)
        }


@dataclass
class DetectionScorer:
    detector: Detector
    mappings: list[Mapping]
    metrics: list[str]

    def __call__(self, task: tuple[int, Pedestrian]) -> dict[str, Any]:
        start, person = task
        asked = picture_cases(self.detector, person, None)
        (case,), original = asked.cases(start), torch.from_numpy(asked.scores[0])
        whole, rows = (0, 0, case.size[1], case.size[0]), []
        for mapping, one in zip(self.mappings, picture_maps(self.mappings, case), strict=True):
            batch = MapBatch(one[None], case.inputs[None], original, case.scores, box=case.box)
            rows.append(
                {
                    "image": person.key,
                    "track": person.frame,
                    "map": mapping.detection_title,
                    "probability": float(original),
                    **box_metrics(one.numpy(), case.box, case.size, whole),
                    **{
                        name: float(value) for name, value in scores_of(batch, self.metrics).items()
                    },
                }
            )
        return _columns(rows)


def _columns(rows: list[dict[str, Any]]) -> dict[str, Any]:
    return {str(name): column.tolist() for name, column in pd.DataFrame(rows).items()}
