"""Explain every pedestrian of a data set."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from ..datasets.records import Pedestrian
from ..methods.detection import DEFAULT_LEVEL, check_options, explain_detection
from ..methods.detection_game import MARGIN
from ..models.detectors.base import Detector
from ..models.detectors.loading import load_detector
from ..runs.files import PathLike
from ..runs.fingerprint import digest
from .pedestrian_runs import run_over_pedestrians
from .study_result import Study

_THUMBNAIL_SIDE = 256


def run_study(
    detector: Any,
    pedestrians: Sequence[Any],
    out: PathLike,
    *,
    level: int = DEFAULT_LEVEL,
    fill: str = "inpaint",
    margin: float = MARGIN,
    match: str = "best",
    method: str = "auto",
    budget: int = 128,
    seed: int = 0,
    tolerance: float | None = None,
    surroundings: bool = False,
    bodypix: PathLike | None = None,
    client: Any = None,
    progress: bool = True,
) -> Study:
    """`explain_detection` for each pedestrian, saved in the folder `out` as each finishes.

    The same call again does only what is missing. `client` is a Dask client.
    """
    check_options(level, fill, margin, match, method, budget, seed, tolerance)
    options = {
        "level": level, "fill": fill, "margin": margin, "match": match, "method": method,
        "budget": budget, "seed": seed, "tolerance": tolerance, "surroundings": surroundings,
        "bodypix": bodypix,
    }  # fmt: skip
    analysis = partial(_explain, options=options)
    folder, index = run_over_pedestrians(
        "study",
        analysis,
        load_detector(detector),
        pedestrians,
        out,
        options,
        client=client,
        progress=progress,
    )
    return Study.read(folder, index)


def _explain(detector: Detector, person: Pedestrian, options: dict[str, Any]) -> dict[str, Any]:
    result = explain_detection(
        detector, person.image, person.box, regions=person.regions, progress=False, **options
    )
    own = result.regions.without_surroundings()
    return {
        "explanation": result.cropped(_THUMBNAIL_SIDE),
        "part map": digest([own.labels, own.names]),
    }
