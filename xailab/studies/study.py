"""Audit a model on a data set."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from ..body.segment import Segmenter, Segmenting
from ..datasets.records import Pedestrian, Signs
from ..datasets.traffic_signs import class_folders
from ..images.fills import Fill
from ..methods.detection_game import DetectionGame
from ..methods.hiding import Masking
from ..methods.losses import losses
from ..methods.mapping import Mapping
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.loading import load_classifier
from ..models.detectors.base import Detector
from ..models.detectors.loading import load_detector
from ..runs.files import PathLike
from ..runs.fingerprint import digest
from ..shapley.estimation import Sampling
from .classifier_runs import ClassifierRun
from .classifier_study import ClassifierStudy
from .pedestrian_runs import PedestrianRun
from .study_result import Study

_THUMBNAIL_SIDE = 256
_MOST_CALLS, _PASSES, _PER_CLASS = 128, 16, 24


def run_study(
    model: Any,
    data: Any,
    out: PathLike,
    *,
    method: str = "auto",
    budget: int | None = None,
    seed: int = 0,
    level: int | None = None,
    segmenter: str | Segmenter | None = None,
    fill: str | Fill = "inpaint",
    margin: float | Literal["auto"] = "auto",
    match: Literal["best", "dice"] = "best",
    tolerance: float | None = None,
    surroundings: bool = False,
    occluders: bool = False,
    bodypix: PathLike | None = None,
    per_class: int | None = None,
    precision: Literal["float32", "bfloat16"] | None = None,
    client: Any = None,
    progress: bool = True,
) -> Any:
    """Audit a detector or a classifier on a data set. The same call again does what is missing.

    A detector's study explains each labelled object, found or missed. A classifier's maps some
    pictures of each class, groups their evidence into kinds of patch, and tests each kind.

    Parameters
    ----------
    model : detector or classifier
        Or anything that `load_detector` or `load_classifier` takes.
    data : Pedestrians, Signs or path
        For a detector: a reader's result, or any objects with `.image` and `.box`. Their `.others`
        and `.visible` are used, and so are their `.regions` unless you name a segmenter.
        For a classifier: a reader's result, or a folder with a subfolder for each class.
    out : path
        The run's folder.
    method, seed
        As in `explain_detection`, or in `saliency` for a classifier.
    budget : int, optional
        For each object or picture. By default what the means need: two calls a player and four
        more, or 16 passes. Give 128 or 32 to read single results closely.
    level, segmenter, fill, margin, match, tolerance, surroundings, occluders, bodypix
        For a detector, as in `explain_detection`.
    per_class : int, optional
        For a classifier, how many pictures of each class are mapped: 24. All are classified.
    precision : {"float32", "bfloat16"}, optional
        For a classifier.
    client : dask.distributed.Client, optional
    progress : bool

    Returns
    -------
    Study or ClassifierStudy
        Each has `findings` and `report`.

    Examples
    --------
    >>> xl.run_study(detector, people, folder / "parts").counts["detected"].item()
    6
    """
    segmenting = Segmenting(level, segmenter, bodypix)
    masking = Masking(fill, margin, match, surroundings, occluders)
    if isinstance(model, Classifier) or isinstance(data, (Signs, str, os.PathLike)):
        if isinstance(model, Detector):
            raise TypeError("A detector's study needs boxes, from a reader in xailab.datasets.")
        if (segmenting, masking, tolerance) != (Segmenting(), Masking(), None):
            raise ValueError("A classifier's study has no body parts, fill, margin or tolerance.")
        budget = _PASSES if budget is None and method == "auto" else budget
        (mapping,) = Mapping.several(
            [method], budget=budget, precision=precision or "float32", seed=seed
        )
        run = ClassifierRun(
            load_classifier(model), mapping, _PER_CLASS if per_class is None else per_class
        )
        return ClassifierStudy.read(run.run(_as_signs(data), out, client, progress))
    if per_class is not None or precision is not None:
        raise ValueError("per_class and precision are for classifiers; see load_detector.")
    sampling = Sampling(method, _MOST_CALLS if budget is None else budget, seed, tolerance)
    detector = load_detector(model)
    # A tolerance is its own rule for when to stop.
    is_frugal = budget is None and tolerance is None and method == "auto"
    about = segmenting.resolved(detector.finds_people).settings
    analysis = partial(
        _explain, masking=masking, sampling=sampling, is_frugal=is_frugal, about=about
    )
    settings = masking.settings | vars(sampling) | ({"budget": None} if is_frugal else {})
    people = PedestrianRun("study", analysis, detector, segmenting, [fill], settings)
    return Study.read(*people.run(data, out, client, progress))


def _as_signs(data: Any) -> Signs:
    if isinstance(data, (str, os.PathLike)):
        return class_folders(data)
    if not isinstance(data, Signs) and len(data):
        raise TypeError("A classifier's study needs labels: pass a folder of classes, or Signs.")
    return data if isinstance(data, Signs) else Signs("no pictures", (), ())


def game_of(detector: Detector, person: Pedestrian, masking: Masking, seed: int) -> DetectionGame:
    assert person.regions is not None
    frame: dict[str, Any] = {"others": person.others, "visible": person.visible}
    return DetectionGame(
        detector, person.image, person.box, person.regions, seed=seed, **frame, **vars(masking)
    )


def _explain(
    detector: Detector,
    person: Pedestrian,
    masking: Masking,
    sampling: Sampling,
    is_frugal: bool,
    about: dict[str, Any],
) -> dict[str, Any]:
    game = game_of(detector, person, masking, sampling.seed)
    if is_frugal:
        # People differ more than one person's estimates do, so more calls barely move a mean.
        sampling = replace(sampling, budget=min(_MOST_CALLS, 2 * game.n_players + 4))
    result = game.explain(sampling, None, False, **about)
    own = result.regions.without_added()
    return {
        "explanation": result.cropped(_THUMBNAIL_SIDE),
        "part map": digest([own.labels, own.names]),
        "losses": {} if game.miss else losses(game, result.estimate),
    }
