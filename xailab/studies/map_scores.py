"""The metrics and curves of single maps, whoever made them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..checks import check_choice
from ..datasets.records import Record
from ..images.reading import read_image
from ..methods.cases import PictureCase
from ..methods.mapping import Mapping, class_maps
from ..methods.maps import scored_model
from ..methods.picture_cases import picture_cases, source_settings
from ..methods.saliency import Saliency, check_same_model, model_settings
from ..methods.sampled_cam import SAMPLED_OPTIONS, sampled_cam
from ..metrics.maps import as_maps, cropped_to
from ..metrics.table import METRICS, NEED_A_PROBABILITY, NEED_THE_METHOD, MapBatch, scores_of
from ..models.classifiers.classifier import Classifier, as_batch
from ..models.classifiers.target import chosen_targets, target_rows
from ..models.detectors.base import Detector
from ..models.detectors.target import DetectionTarget
from ..models.target import Target

# A place in the series that no image has, so that a second random map differs from the first.
ELSEWHERE = 2**40


def cam_metrics(
    model: Any,
    saliency: Saliency | ArrayLike,
    images: Any = None,
    targets: Any = None,
    *,
    metrics: Sequence[str] | None = None,
    others: ArrayLike | None = None,
    precision: Literal["float32", "bfloat16"] = "float32",
) -> pd.DataFrame:
    """Score maps, each for its own target, on the metrics that need no label.

    "insertion" and "deletion" are the areas under the score as the top pixels alone are shown, or
    are replaced by the mean colour, and "gap" is their difference. "ROAD" (Rong et al., 2022)
    imputes the hidden pixels instead. docs/maps.md defines them all.

    Parameters
    ----------
    model : classifier, Detector or Target
        The one behind the maps.
    saliency : Saliency, or array of shape (n, H, W)
        An array may come from any tool. Its maps cover the model's input or the whole picture.
    images, targets, others
        For an array, as in `xl.saliency`. A function of the output is needed again in any case.
    metrics : sequence of str, optional
        Of `METRICS`. By default all that apply: ADCC and coherency need a classifier and a method
        that can be run again, and the drops need a probability.
    precision : {"float32", "bfloat16"}
        For an array and a classifier. A result keeps its own.

    Returns
    -------
    DataFrame
        A row for each map and a column for each metric.

    Examples
    --------
    >>> xl.cam_metrics(classifier, np.eye(64), photo, metrics=["gap", "ROAD"]).shape
    (1, 2)
    """
    rows, is_bounded = [], not (callable(targets) or isinstance(model, Target))
    for batch in _batches(model, saliency, images, targets, others, precision):
        unfit = {
            *(() if batch.remap else NEED_THE_METHOD),
            *(() if is_bounded else NEED_A_PROBABILITY),
        }
        scores = scores_of(batch, chosen_metrics(metrics, [m for m in METRICS if m not in unfit]))
        rows.append({name: float(value) for name, value in scores.items()})
    return pd.DataFrame(rows)


def cam_curves(
    model: Any,
    saliency: Saliency | ArrayLike,
    images: Any = None,
    targets: Any = None,
    *,
    others: ArrayLike | None = None,
    precision: Literal["float32", "bfloat16"] = "float32",
) -> pd.DataFrame:
    """Each map's insertion and deletion curve.

    Parameters
    ----------
    model, saliency, images, targets, others, precision
        As in `cam_metrics`.

    Returns
    -------
    DataFrame
        For each map and share: the score with only that top share shown, and with it hidden.

    Examples
    --------
    >>> maps = xl.saliency(classifier, photo)
    >>> figure = maps.plot(curves=xl.cam_curves(classifier, maps))
    """
    batches = _batches(model, saliency, images, targets, others, precision)
    tables = (
        pd.DataFrame(
            {
                "map": index,
                "share": batch.shares.double().numpy().round(6),
                "insertion": batch.curves[0][0].numpy(),
                "deletion": batch.curves[1][0].numpy(),
            }
        )
        for index, batch in enumerate(batches)
    )
    return pd.concat(tables, ignore_index=True)


def chosen_metrics(asked: Sequence[str] | None, possible: list[str]) -> list[str]:
    asked = [asked] if isinstance(asked, str) else possible if asked is None else asked
    return [check_choice("A metric of these maps", name, possible) for name in asked]


def class_probability(model: Classifier, targets: Tensor, precision: str, inputs: Tensor) -> Tensor:
    probabilities = model.probabilities(model.logits(inputs, precision))
    return probabilities.gather(1, targets.repeat(len(inputs) // len(targets), 1))[:, 0]


def remapped(
    model: Classifier, mapping: Mapping, targets: Tensor, inputs: Tensor
) -> tuple[Tensor, Tensor]:
    (maps,), logits, _ = class_maps([mapping], model, inputs, targets, ELSEWHERE)
    return maps[:, 0], model.probabilities(logits).gather(1, targets)[:, 0]


def _resampled(model: Classifier, like: Saliency, inputs: Tensor) -> tuple[Tensor, Tensor]:
    options, target = {name: like.settings[name] for name in SAMPLED_OPTIONS}, int(like.targets[0])
    again = sampled_cam(model, inputs, target, **options, progress=False)
    return torch.tensor(again.maps), torch.tensor(again.probabilities[:, target])


def _batches(
    model: Any, saliency: Any, images: Any, targets: Any, others: Any, precision: str
) -> Iterator[MapBatch]:
    is_result = isinstance(saliency, Saliency)
    if is_result and not (images is others is None and (targets is None or callable(targets))):
        raise ValueError(
            "A Saliency holds its own pictures and targets; pass its .maps with others."
        )
    if not is_result and images is None:
        raise ValueError("An array of maps needs the pictures that it covers: pass images=.")
    if isinstance(model, (Detector, Target)):
        return _of_pictures(model, saliency, images, targets, others)
    classifier, targets = scored_model(model, targets)
    if is_result:
        return _of_result(classifier, saliency)
    return _of_array(classifier, saliency, as_batch(images), targets, precision)


def _of_result(model: Classifier, saliency: Saliency) -> Iterator[MapBatch]:
    check_same_model(saliency, model_settings(model))
    mapping = Mapping.of(saliency.settings)
    for one in map(saliency.only, range(len(saliency.maps))):
        targets = torch.tensor(one.targets)[:, None]
        original = torch.tensor(one.probabilities).gather(1, targets)[:, 0]
        remap: Any = mapping and partial(remapped, model, mapping, targets)
        remap = partial(_resampled, model, one) if one.estimate else remap
        precision = one.settings.get("precision", "float32")
        probability = partial(class_probability, model, targets, precision)
        inputs = model.inputs_of(one.pictures)
        yield MapBatch(torch.tensor(one.maps), inputs, original, probability, remap)


def _of_array(
    model: Classifier, maps: Any, items: Any, targets: Any, precision: str
) -> Iterator[MapBatch]:
    for image in range(len(items)):
        inputs = model.inputs(items[image : image + 1])
        logits = model.logits(inputs, precision)
        if not image:
            wanted = target_rows(model, targets, len(items))
            each = 1 if wanted is None else wanted.shape[1]
            maps = _counted(maps, len(items) * each)
        row = chosen_targets(logits, None if wanted is None else wanted[image : image + 1])
        for given, target in zip(maps[image * each :][:each], row.T[:, None], strict=True):
            one = as_maps(_on_input(model, given, items[image], inputs), inputs.shape[2:])
            original = model.probabilities(logits).gather(1, target)[:, 0]
            yield MapBatch(
                one, inputs, original, partial(class_probability, model, target, precision)
            )


def _on_input(model: Classifier, given: Any, item: Any, inputs: Tensor) -> Any:
    """A map of the whole picture loses what the preprocessing crops."""
    if isinstance(item, Tensor) or given.shape[-2:] == inputs.shape[2:]:
        return given
    shape = (item.image if isinstance(item, Record) else read_image(item)).shape
    if given.shape[-2:] != shape[:2]:
        return given
    return cropped_to(as_maps(given, shape[:2]), model.window(shape), inputs.shape[2:])


def _of_pictures(
    model: Detector | Target, saliency: Any, images: Any, boxes: Any, others: Any
) -> Iterator[MapBatch]:
    cases: Iterator[PictureCase]
    if isinstance(saliency, Saliency):
        check_same_model(saliency, source_settings(model))
        pictures = (saliency.pictures[image] for image in saliency.image_indices)
        maps = saliency.maps
        targets: list[Any] = [model] * len(maps)
        if isinstance(model, Detector):
            targets = [DetectionTarget(model, subject, "best") for subject in saliency.subjects]
        cases = map(PictureCase, targets, pictures)
        scores = saliency.probabilities[saliency.image_indices, saliency.targets]
    else:
        asked = picture_cases(model, images, boxes, others)
        cases = asked.cases()
        scores = asked.scores.ravel()
        maps = _counted(saliency, asked.scores.size)
    for case, given, score in zip(cases, maps, scores, strict=True):
        one, original = as_maps(given, case.size), torch.tensor([score])
        yield MapBatch(one, case.inputs[None], original, case.scores, box=case.box)


def _counted(maps: Any, count: int) -> Any:
    maps = maps[None] if getattr(maps, "ndim", 3) == 2 else maps
    if len(maps) != count:
        raise ValueError(f"There are {len(maps)} maps for {count} pictures and targets.")
    return maps
