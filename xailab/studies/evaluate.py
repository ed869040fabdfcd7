"""Score a CAM method on a data set, beside maps that never look at the model."""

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

from ..datasets.records import Sign, Signs
from ..methods.cam import Cam, check_same_model, finish_maps, random_maps
from ..methods.saliency import Saliency
from ..methods.sampled_cam import SAMPLED_OPTIONS, sampled_cam
from ..metrics.maps import (
    CENTRED_SIGMAS,
    box_metrics,
    centred_map,
    correlation,
    grid_hits,
)
from ..metrics.table import METRICS, MapBatch, scores_of
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.layers import find_layer
from ..models.classifiers.loading import load_classifier
from ..runs.files import PathLike
from ..runs.folder import open_run
from ..runs.pieces import finish_pieces
from .evaluation import PIECE_SIZE, Evaluation

_BATCH_SIZE = 16
# Raise it when the same settings come to give other scores, so that old and new never mix.
_REVISION = 2
# A place in the series that no image has, so that a second random map differs from the first.
_ELSEWHERE = 2**40


@dataclass(frozen=True)
class _Piece:
    """Signs to score, and mosaics of four classes in which each of them appears once."""

    start: int
    signs: list[Sign]
    mosaics: list[list[Sign]]


def evaluate_cam(
    model: Classifier | str,
    signs: Signs,
    out: PathLike,
    *,
    client: Any = None,
    progress: bool = True,
    **options: Any,
) -> Evaluation:
    """Every metric for each sign, saved in `out` as it goes. `options` are `shapley_cam`'s.

    The same call again does only what is missing. `client` is a Dask client.
    """
    classifier, cam = load_classifier(model), Cam(**options)
    first = classifier.inputs(signs[:1])
    settings = cam.settings(classifier, first)
    signs = signs.for_classes(classifier.class_names)
    identity = {
        "revision": _REVISION,
        "model": {"name": classifier.name, **classifier.fingerprint()},
        "data": {"name": signs.name, "images": len(signs), "content": signs.digest()},
        "cam": settings,
        "metrics": list(METRICS),
        "input size": first.shape[-2:],
    }
    pieces = {str(piece.start): piece for piece in _pieces(signs, cam.seed)}
    with open_run(out, "evaluation", identity) as folder:
        scorer = _Scorer(classifier, cam)
        finish_pieces(
            folder, scorer, pieces, description="Scoring", client=client, progress=progress
        )
        return Evaluation.read(folder)


def cam_metrics(model: Any, saliency: Saliency) -> pd.DataFrame:
    """Score each map of a result, for its own target, on the metrics that need no box.

    Parameters
    ----------
    model : Classifier
        The one behind the maps, with its preprocessing.
    saliency : Saliency
        From `shapley_cam` or `sampled_cam`.

    Returns
    -------
    DataFrame
        A row for each map, and a column for each entry of `METRICS`.
    """
    model = load_classifier(model)
    check_same_model(saliency, model)
    rows = []
    for one in map(saliency.only, range(len(saliency.maps))):
        targets = torch.tensor(one.targets)[:, None]
        original = torch.tensor(one.probabilities).gather(1, targets)[:, 0]
        if one.estimate is None:
            cam = Cam.of(one)
            remap, precision = partial(_remap, model, cam, targets), cam.precision
        else:
            remap, precision = partial(_resample, model, one), "float32"
        probability = partial(_probability, model, targets, precision)
        inputs = model.inputs_of(one.pictures)
        scores = scores_of(MapBatch(torch.tensor(one.maps), inputs, original, probability, remap))
        rows.append({name: float(value) for name, value in scores.items()})
    return pd.DataFrame(rows)


def _remap(
    model: Classifier, cam: Cam, targets: torch.Tensor, inputs: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    maps, logits, _ = cam(model, inputs, targets, _ELSEWHERE)
    return maps[:, 0], model.probabilities(logits).gather(1, targets)[:, 0]


def _resample(
    model: Classifier, like: Saliency, inputs: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    options, target = {name: like.settings[name] for name in SAMPLED_OPTIONS}, int(like.targets[0])
    again = sampled_cam(model, inputs, target, **options, progress=False)
    return torch.tensor(again.maps), torch.tensor(again.probabilities[:, target])


def _probability(
    model: Classifier, targets: torch.Tensor, precision: str, inputs: torch.Tensor
) -> torch.Tensor:
    return model.probabilities(model.logits(inputs, precision)).gather(1, targets)[:, 0]


def _pieces(signs: Signs, seed: int) -> list[_Piece]:
    rng = np.random.default_rng(seed)
    # Data sets often come sorted by class, and a mosaic needs four different ones.
    shuffled = [signs[index] for index in rng.permutation(len(signs))]
    one_of_each = list({sign.label: sign for sign in shuffled}.values())
    pieces = []
    for start in range(0, len(shuffled), PIECE_SIZE):
        members = shuffled[start : start + PIECE_SIZE]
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
        pieces.append(_Piece(start, members, mosaics))
    return pieces


class _Scorer:
    def __init__(self, model: Classifier, cam: Cam) -> None:
        self.model, self.cam = model, cam

    @cached_property
    def _randomised(self) -> Classifier:
        """The same model with the entries of every weight shuffled, which keeps their scale."""
        with torch.inference_mode(False):
            module = copy.deepcopy(self.model.module)
            generator = torch.Generator().manual_seed(self.cam.seed)
            for weight in module.parameters():
                order = torch.randperm(weight.numel(), generator=generator).to(weight.device)
                weight.data = weight.data.flatten()[order].view(weight.shape)
        return Classifier(module, class_names=self.model.given_names, output=self.model.output)

    def __call__(self, piece: _Piece) -> dict[str, Any]:
        hits: dict[tuple[str, str], float] = {}
        for start in range(0, len(piece.mosaics), _BATCH_SIZE):
            hits = (
                self._grid_game(piece.mosaics[start : start + _BATCH_SIZE], piece.start + start)
                | hits
            )
        rows = []
        for start in range(0, len(piece.signs), _BATCH_SIZE):
            rows += self._rows(piece.signs[start : start + _BATCH_SIZE], piece.start + start)
        table = pd.DataFrame(rows)
        table["grid pointing game"] = [hits.get((row["map"], row["image"]), np.nan) for row in rows]
        return {str(name): column.tolist() for name, column in table.items()}

    def _baselines(self, inputs: torch.Tensor, count: int, start: int) -> dict[str, torch.Tensor]:
        """Maps (B, count, H, W) that owe nothing to the model."""
        size, shape = inputs.shape[-2:], torch.Size((len(inputs), count))
        grid = find_layer(self.model, inputs, self.cam.layer).grid
        maps = {
            f"Centred, sigma {s}": centred_map(size, s).expand(*shape, -1, -1)
            for s in CENTRED_SIGMAS
        }
        noise = random_maps(self.cam.seed + 1, start, shape, grid)
        return maps | {"Random baseline": finish_maps(noise, size)}

    def _rows(self, signs: Sequence[Sign], start: int) -> list[dict[str, Any]]:
        model, cam = self.model, self.cam
        pictures = [sign.image for sign in signs]
        inputs = model.inputs(pictures)
        own, logits, targets = cam(model, inputs, None, start)
        original = model.probabilities(logits).gather(1, targets)[:, 0]
        shuffled, _, _ = cam(self._randomised, inputs, targets, _ELSEWHERE + start)
        all_maps = {cam.title: own} | self._baselines(inputs, 1, start)
        redrawn = {cam.title: shuffled} | self._baselines(inputs, 1, _ELSEWHERE + start)
        probability = partial(_probability, model, targets, cam.precision)
        rows = []
        for name, stacked in all_maps.items():
            maps, other = stacked[:, 0], redrawn[name][:, 0]

            def redraw(
                masked: torch.Tensor, other: torch.Tensor = other
            ) -> tuple[torch.Tensor, torch.Tensor]:
                return other, probability(masked)

            remap = partial(_remap, model, cam, targets) if name == cam.title else redraw
            scores = scores_of(MapBatch(maps, inputs, original, probability, remap))
            scores["similarity after randomising"] = correlation(maps, other).nan_to_num(0)
            for index, (sign, picture) in enumerate(zip(signs, pictures, strict=True)):
                rows.append(
                    {
                        "image": sign.key,
                        "track": sign.track or sign.key,
                        "map": name,
                        "label": sign.label,
                        "predicted": int(targets[index]),
                        "probability": float(original[index]),
                        **box_metrics(
                            maps[index].numpy(),
                            sign.box,
                            picture.shape,
                            model.window(picture.shape),
                        ),
                        **{metric: float(values[index]) for metric, values in scores.items()},
                    }
                )
        return rows

    def _grid_game(self, mosaics: list[list[Sign]], start: int) -> dict[tuple[str, str], float]:
        signs = [sign for four in mosaics for sign in four]
        cells = self.model.inputs(signs).unflatten(0, (-1, 2, 2))
        joined = cells.permute(0, 3, 1, 4, 2, 5).flatten(4).flatten(2, 3)
        inputs = F.avg_pool2d(joined, 2)
        targets = torch.tensor([sign.label for sign in signs]).view(-1, 4)
        own, _, _ = self.cam(self.model, inputs, targets, start)
        all_maps = {self.cam.title: own} | self._baselines(inputs, 4, start)
        return {
            (name, sign.key): hit
            for name, maps in all_maps.items()
            for sign, hit in zip(signs, grid_hits(maps).flatten().tolist(), strict=True)
        }
