"""Score a CAM method on a data set, beside maps that never look at the model."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from ..datasets.records import Sign, Signs
from ..methods.cam import Cam, finish_maps, random_maps
from ..methods.saliency import Saliency
from ..metrics.maps import (
    CENTRED_SIGMAS,
    box_metrics,
    centred_map,
    confidence_metrics,
    correlation,
    grid_hits,
)
from ..models.classifiers.classifier import Classifier, load_classifier
from ..models.classifiers.layers import find_layer
from ..runs.files import PathLike
from ..runs.folder import open_run
from ..runs.pieces import finish_pieces
from .evaluation import PIECE_SIZE, Evaluation

_BATCH_SIZE = 16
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
    classifier, cam = load_classifier(model), Cam.choose(**options)
    first = classifier.inputs(signs[:1])
    _check_classes(classifier, signs)
    identity = {
        "model": {"name": classifier.name, **classifier.fingerprint()},
        "data": {"name": signs.name, "images": len(signs), "content": signs.digest()},
        "cam": asdict(cam) | {"layer": find_layer(classifier, first, cam.layer).name},
        "input size": first.shape[-2:],
    }
    pieces = {str(piece.start): piece for piece in _pieces(signs, cam.seed)}
    with open_run(out, "evaluation", identity) as folder:
        scorer = _Scorer(classifier, cam)
        finish_pieces(
            folder, scorer, pieces, description="Scoring", client=client, progress=progress
        )
        return Evaluation.read(folder)


def cam_metrics(model: Classifier, saliency: Saliency) -> pd.DataFrame:
    """The metrics that need no box, for each map of a `shapley_cam` result and its own target."""
    cam = Cam.choose(
        **{name: value for name, value in saliency.settings.items() if name != "model"}
    )
    rows = []
    for one in map(saliency.only, range(len(saliency.maps))):
        targets = torch.tensor(one.targets)[:, None]
        original = torch.tensor(one.probabilities).gather(1, targets)[:, 0]
        scores = _map_metrics(
            model, model.inputs_of(one.pictures), torch.tensor(one.maps), cam, targets, original
        )
        rows.append({name: float(value) for name, value in scores.items()})
    return pd.DataFrame(rows)


def _map_metrics(
    model: Classifier,
    inputs: torch.Tensor,
    maps: torch.Tensor,
    cam: Cam,
    targets: torch.Tensor,
    original: torch.Tensor,
) -> dict[str, torch.Tensor]:
    """The confidence metrics of `cam`'s maps for targets (B, 1) of probability `original`."""
    again, logits, _ = cam(model, inputs * maps[:, None], targets, _ELSEWHERE)
    kept = logits.softmax(1).gather(1, targets)[:, 0]
    deleted = _probability(model, inputs * (1 - maps[:, None]), targets, cam)
    return confidence_metrics(maps, again[:, 0], original, kept, deleted)


def _probability(
    model: Classifier, inputs: torch.Tensor, targets: torch.Tensor, cam: Cam
) -> torch.Tensor:
    scores = model.predict(inputs, precision=cam.precision, batch_size=_BATCH_SIZE)
    return torch.from_numpy(scores).gather(1, targets)[:, 0]


def _check_classes(model: Classifier, signs: Signs) -> None:
    ours, theirs = model.class_names, signs.class_names
    if ours and ours != theirs and (len(ours) != len(theirs) or set(ours) & set(theirs)):
        raise ValueError(
            f"The {len(theirs)} classes of {signs.name} are not the model's {len(ours)}, in the "
            "same order. Read the folder with class_names=model.class_names."
        )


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
        return Classifier(module)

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
        original = logits.softmax(1).gather(1, targets)[:, 0]
        shuffled, _, _ = cam(self._randomised, inputs, targets, _ELSEWHERE + start)
        all_maps = {cam.title: own} | self._baselines(inputs, 1, start)
        redrawn = {cam.title: shuffled} | self._baselines(inputs, 1, _ELSEWHERE + start)
        probability = partial(_probability, model, targets=targets, cam=cam)
        rows = []
        for name, stacked in all_maps.items():
            maps, other = stacked[:, 0], redrawn[name][:, 0]
            if name == cam.title:
                scores = _map_metrics(model, inputs, maps, cam, targets, original)
            else:
                kept, deleted = probability(inputs * stacked), probability(inputs * (1 - stacked))
                scores = confidence_metrics(maps, other, original, kept, deleted)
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
