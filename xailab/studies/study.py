"""Explain every pedestrian of a data set."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from ..body.segment import Segmenter, Segmenting
from ..datasets.records import Pedestrian
from ..images.fills import Fill
from ..methods.detection_game import DetectionGame
from ..methods.hiding import Masking
from ..models.detectors.base import Detector
from ..models.detectors.loading import load_detector
from ..runs.files import PathLike
from ..runs.fingerprint import digest
from ..shapley.estimation import Sampling
from .pedestrian_runs import PedestrianRun
from .study_result import Study

_THUMBNAIL_SIDE = 256


def run_study(
    detector: Any,
    pedestrians: Sequence[Any],
    out: PathLike,
    *,
    level: int | None = None,
    segmenter: str | Segmenter | None = None,
    fill: str | Fill = "inpaint",
    margin: float | Literal["auto"] = "auto",
    match: Literal["best", "dice"] = "best",
    method: str = "auto",
    budget: int = 128,
    seed: int = 0,
    tolerance: float | None = None,
    surroundings: bool = False,
    bodypix: PathLike | None = None,
    client: Any = None,
    progress: bool = True,
) -> Study:
    """Explain each pedestrian, and save each as they finish. The same call again does the rest.

    Parameters
    ----------
    detector : Detector, or anything that `load_detector` takes
    pedestrians : sequence
        From a reader in `xailab.datasets`, or any objects with `.image` and `.box`. Their
        `.others` and `.visible` are used, and so are their `.regions` unless you name a segmenter.
    out : path
        The run's folder.
    level, segmenter, fill, margin, match, method, budget, seed, tolerance, surroundings, bodypix
        As in `explain_detection`.
    client : dask.distributed.Client, optional
    progress : bool

    Returns
    -------
    Study
    """
    segmenting = Segmenting(level, segmenter, bodypix)
    masking = Masking(fill, margin, match, surroundings)
    sampling = Sampling(method, budget, seed, tolerance)
    detector = load_detector(detector)
    about = segmenting.resolved(detector.finds_people).settings
    analysis = partial(_explain, masking=masking, sampling=sampling, about=about)
    settings = masking.settings | vars(sampling)
    run = PedestrianRun("study", analysis, detector, segmenting, [fill], settings)
    return Study.read(*run.run(pedestrians, out, client, progress))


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
    about: dict[str, Any],
) -> dict[str, Any]:
    result = game_of(detector, person, masking, sampling.seed).explain(
        sampling, None, False, **about
    )
    own = result.regions.without_added()
    return {
        "explanation": result.cropped(_THUMBNAIL_SIDE),
        "part map": digest([own.labels, own.names]),
    }
