"""Explain one detection by body part, or by any other regions."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..body.bodypix.segment import segment_body
from ..body.parts import LEVELS, at_level
from ..checks import check_choice
from ..images.boxes import Box, check_box, iou
from ..images.fills import FILLS
from ..images.reading import Picture, PictureLike, read_image
from ..images.regions import Regions, as_regions
from ..models.detectors.loading import load_detector
from ..models.detectors.quality import CONFIDENT, MATCHES
from ..runs.files import PathLike
from ..shapley.estimation import Estimate, check_estimator, estimate
from .detection_game import MARGIN, DetectionGame, check_margin
from .explanation import Explanation

DEFAULT_LEVEL = 1
_DUPLICATE_IOU = 0.7


def explain_detection(
    detector: Any,
    image: PictureLike,
    box: ArrayLike | None = None,
    *,
    level: int | None = None,
    regions: Regions | ArrayLike | None = None,
    fill: str = "inpaint",
    margin: float = MARGIN,
    match: str = "best",
    method: str = "auto",
    budget: int = 128,
    seed: int = 0,
    tolerance: float | None = None,
    surroundings: bool = False,
    resume: Explanation | None = None,
    bodypix: PathLike | None = None,
    progress: bool = True,
) -> Explanation:
    """How much each part of the person in `box` (x0, y0, x1, y1) adds to their detection.

    Without a box it explains the biggest detection. The players are BodyPix parts at `level`
    (by default 1), or your own `regions`. `resume` continues an earlier result of the same game.
    """
    check_options(level, fill, margin, match, method, budget, seed, tolerance)
    detector, picture = load_detector(detector), read_image(image)
    if box is None:
        box = resume.box if resume is not None and resume.box else _biggest(detector, picture)
    if (
        regions is None
        and level is None
        and resume is not None
        and resume.picture.shape == picture.shape
    ):
        regions, level = resume.regions.without_surroundings(), resume.settings.get("level")
    players = choose_players(picture, box, level, regions, bodypix)
    game = DetectionGame(
        detector,
        picture,
        box,
        players,
        fill,
        seed,
        margin=margin,
        match=match,
        surroundings=surroundings,
    )
    earlier = None if resume is None else game.continue_from(resume)
    found = estimate(
        game,
        game.n_players,
        method,
        budget,
        seed,
        tolerance=tolerance,
        resume=earlier,
        sizes=game.sizes,
        progress=progress,
    )
    level = DEFAULT_LEVEL if level is None and regions is None else level
    return as_explanation(
        game, found, level=level, method=method, budget=budget, tolerance=tolerance
    )


def check_options(
    level: int | None,
    fill: str,
    margin: float,
    match: str,
    method: str,
    budget: int,
    seed: int,
    tolerance: float | None,
) -> None:
    """Refuse a bad option before any slow work."""
    check_choice("level", level, [*LEVELS, None])
    check_choice("fill", fill, FILLS)
    check_choice("match", match, MATCHES)
    check_margin(margin)
    check_estimator(method, budget, seed, tolerance)


def choose_players(
    picture: Picture,
    box: ArrayLike,
    level: int | None,
    regions: Regions | ArrayLike | None,
    bodypix: PathLike | None,
) -> Regions:
    if regions is None:
        return segment_body(
            picture, box, DEFAULT_LEVEL if level is None else level, bodypix=bodypix
        )
    given = as_regions(regions, picture.shape)
    return given if level is None else at_level(given, level)


def as_explanation(game: DetectionGame, found: Estimate, **settings: Any) -> Explanation:
    # The picture may be the caller's own array, which they are free to change afterwards.
    picture = game.masker.picture.copy()
    return Explanation(
        found, picture, game.regions, "quality q", game.settings | settings, game.box, game.miss
    )


def find_people(detector: Any, image: PictureLike) -> list[Box]:
    """Boxes of the detector's confident detections of its class, the biggest first."""
    picture = read_image(image)
    found = load_detector(detector)(picture)
    found = found.where(found.scores >= CONFIDENT)
    kept: list[Box] = []
    for corners in found.boxes[np.argsort(-found.scores)]:
        inside = corners.clip(0, picture.shape[1::-1] * 2)
        if (inside[2:] - inside[:2]).min() >= 2 and not (iou(kept, inside) > _DUPLICATE_IOU).any():
            kept.append(check_box(inside, picture.shape))
    return sorted(kept, key=lambda one: -(one[2] - one[0]) * (one[3] - one[1]))


def _biggest(detector: Any, picture: Picture) -> Box:
    people = find_people(detector, picture)
    if not people:
        raise ValueError(
            f"The detector finds nobody with a score of {CONFIDENT} or more. To explain a miss, "
            "pass that person's box as (x0, y0, x1, y1)."
        )
    return people[0]
