"""Explain one detection by body part, or by any other regions."""

from __future__ import annotations

from typing import Any, Literal

from numpy.typing import ArrayLike

from ..body.segment import Segmenter, Segmenting
from ..images.boxes import Box, area, check_box, check_others
from ..images.fills import Fill
from ..images.reading import Picture, PictureLike, read_image
from ..images.regions import Regions, as_regions
from ..models.detectors.loading import load_detector
from ..models.detectors.quality import CONFIDENT, Detections
from ..runs.files import PathLike
from ..shapley.estimation import MethodName, Sampling
from .detection_game import DetectionGame
from .explanation import Explanation
from .hiding import Masking


def explain_detection(
    detector: Any,
    image: PictureLike,
    box: ArrayLike | None = None,
    *,
    level: int | None = None,
    regions: Regions | ArrayLike | None = None,
    segmenter: str | Segmenter | None = None,
    others: ArrayLike | None = None,
    visible: ArrayLike | None = None,
    fill: str | Fill = "inpaint",
    margin: float | Literal["auto"] = "auto",
    match: Literal["best", "dice"] = "best",
    method: MethodName = "auto",
    budget: int = 128,
    seed: int = 0,
    tolerance: float | None = None,
    surroundings: bool = False,
    occluders: bool = False,
    resume: Explanation | None = None,
    bodypix: PathLike | None = None,
    progress: bool = True,
) -> Explanation:
    """Find how much each part of a person adds to their detection, found or missed.

    Parameters
    ----------
    detector : Detector, or anything that `load_detector` takes
    image : path, PIL image or array
    box : (x0, y0, x1, y1), optional
        The person, in pixels. By default the biggest detection.
    level : {0, 1, 2, 3}, optional
        For up to 24, 14 (the default), 10 or 6 body parts. It merges `regions` too.
    regions : Regions or label map, optional
        Your own players.
    segmenter : {"xailab", "bodypix", "superpixels"} or function, optional
        As in `segment_body`. A class that is not people gets superpixels by default.
    others : (n, 4) array, optional
        Boxes of the picture's other people. A candidate counts only for whom it fits best.
    visible : (x0, y0, x1, y1), optional
        The part of the person that is not occluded. A detection of just that is a good one.
    fill : {"inpaint", "image-noise", "neighbour-noise"} or function
        What replaces a hidden part.
    margin : "auto" or float
        How far parts grow, as a share of the box's height. "auto" starts at 0.03. While the person
        is detected with every part hidden, it takes 0.06 and then adds the rest of the box.
    match : {"best", "dice"}
        The best Dice x score of all candidates, or that of the best-fitting confident one.
    method : {"auto", "exact", "kernel", "kernel-with-replacement", "lime", "beta"}
    budget : int
        The most coalitions to score.
    seed : int
    tolerance : float, optional
        Stop once every standard error is this small.
    surroundings : bool
        Add the background on the four sides of the box as players.
    occluders : bool
        For a miss, add the other people in and beside the box, and all else there, as players.
    resume : Explanation, optional
        An earlier result of the same game. Its calls are reused, and count towards `budget`.
    bodypix : path, optional
        The folder or JSON file of a BodyPix checkpoint, to segment with.
    progress : bool

    Returns
    -------
    Explanation

    Examples
    --------
    >>> result = xl.explain_detection(detector, photo, box, regions=regions)
    >>> result.values.round(1).tolist()
    [0.2, 0.5, 0.1]
    """
    segmenting = Segmenting(level, segmenter, bodypix)
    masking = Masking(fill, margin, match, surroundings, occluders)
    sampling = Sampling(method, budget, seed, tolerance)
    if regions is not None and segmenter is not None:
        raise ValueError("Pass regions= or segmenter=, not both.")
    detector, picture = load_detector(detector), read_image(image)
    settings = segmenting.settings
    if resume is not None and resume.box and resume.picture.shape == picture.shape:
        earlier = resume.settings
        box = resume.box if box is None else box
        others = earlier["others"] if others is None else others
        visible = earlier["visible"] if visible is None else visible
        if regions is None and all(
            earlier[key] == one or one is None for key, one in settings.items()
        ):
            regions = resume.regions.without_added()
            settings = {key: earlier[key] for key in settings}
    box = biggest_box(detector.reference(picture), picture.shape) if box is None else box
    if regions is None:
        segmenting = segmenting.resolved(detector.finds_people)
        settings = segmenting.settings
    players = choose_players(picture, box, regions, segmenting, others, visible)
    game = DetectionGame(
        detector, picture, box, players, seed=seed, others=others, visible=visible, **vars(masking)
    )
    return game.explain(sampling, resume, progress, **settings)


def choose_players(
    picture: Picture,
    box: ArrayLike,
    regions: Regions | ArrayLike | None,
    segmenting: Segmenting,
    others: ArrayLike | None,
    visible: ArrayLike | None,
) -> Regions:
    if regions is not None:
        return segmenting.merge(as_regions(regions, picture.shape))
    prompt = check_box(box if visible is None else visible, picture.shape)
    return segmenting.players(picture, prompt, check_others(others, box, picture.shape))


def find_people(detector: Any, image: PictureLike) -> list[Box]:
    """List the detector's confident detections of its class.

    Parameters
    ----------
    detector : Detector, or anything that `load_detector` takes
    image : path, PIL image or array

    Returns
    -------
    list of (x0, y0, x1, y1)
        Those that score 0.5 or more, without duplicates, the biggest first.

    Examples
    --------
    >>> xl.find_people(detector, photo)
    [(20.0, 10.0, 40.0, 70.0)]
    """
    picture = read_image(image)
    return _by_size(load_detector(detector).reference(picture), picture.shape)


def _by_size(found: Detections, shape: tuple[int, ...]) -> list[Box]:
    return sorted(found.inside(shape).confident(), key=area, reverse=True)


def biggest_box(found: Detections, shape: tuple[int, ...]) -> Box:
    people = _by_size(found, shape)
    if not people:
        raise ValueError(
            f"The detector finds nobody with a score of {CONFIDENT} or more. To explain a miss, "
            "pass that person's box as (x0, y0, x1, y1)."
        )
    return people[0]
