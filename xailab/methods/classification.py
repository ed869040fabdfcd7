"""Explain a class's score, or any other, by the regions of one picture."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import ArrayLike

from ..images.fills import Fill
from ..images.reading import Picture, PictureLike, read_image
from ..images.regions import Regions, as_regions, grid_regions
from ..models.classifiers.loading import load_classifier
from ..models.classifiers.target import ClassTarget, class_of
from ..models.target import FunctionTarget, Target
from ..shapley.estimation import MethodName, Sampling
from .explanation import Explanation
from .game import MaskingGame


class ClassificationGame(MaskingGame):
    """Maps (n, k) presences of a picture's regions to n scores of one class.

    Parameters
    ----------
    model, image, regions, target, fill, seed, utility
        As in `explain_classification`.

    Examples
    --------
    >>> xl.ClassificationGame(classifier, photo)(np.ones(16)).shape
    (1,)
    """

    def __init__(
        self,
        model: Any,
        image: PictureLike,
        regions: Regions | ArrayLike | None = None,
        target: int | str | None = None,
        *,
        fill: str | Fill = "inpaint",
        seed: int = 0,
        utility: str = "probability",
    ) -> None:
        classifier, picture = load_classifier(model), read_image(image)
        index = class_of(classifier, classifier.logits(classifier.inputs(picture)), target)
        scored = ClassTarget(classifier, index, utility)
        super().__init__(scored, picture, _players(picture, regions), fill, seed)


def explain_classification(
    model: Any,
    image: PictureLike,
    target: int | str | None = None,
    *,
    regions: Regions | ArrayLike | None = None,
    utility: Literal["probability", "logit", "rest"] = "probability",
    fill: str | Fill = "inpaint",
    method: MethodName = "auto",
    budget: int = 128,
    seed: int = 0,
    tolerance: float | None = None,
    resume: Explanation | None = None,
    progress: bool = True,
) -> Explanation:
    """Find how much each region adds to the score of one class.

    Parameters
    ----------
    model : Classifier, or anything that `load_classifier` takes
    image : path, PIL image or array
    target : int or str, optional
        The class. By default the predicted one.
    regions : Regions or label map, optional
        By default a 4 x 4 grid.
    utility : {"probability", "logit", "rest"}
    fill, method, budget, seed, tolerance, resume, progress
        As in `explain_detection`.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> len(xl.explain_classification(classifier, photo, budget=20).values)
    16
    """
    sampling = Sampling(method, budget, seed, tolerance)
    game = ClassificationGame(model, image, regions, target, fill=fill, seed=seed, utility=utility)
    return game.explain(sampling, resume, progress)


def explain_score(
    score: Callable[[Picture], float] | Target,
    image: PictureLike,
    *,
    regions: Regions | ArrayLike | None = None,
    fill: str | Fill = "inpaint",
    method: MethodName = "auto",
    budget: int = 128,
    seed: int = 0,
    tolerance: float | None = None,
    resume: Explanation | None = None,
    progress: bool = True,
) -> Explanation:
    """Find how much each region adds to a number of your own, such as a depth or a similarity.

    Parameters
    ----------
    score : function or Target
        From an RGB uint8 array to one number. A `Target` can score a batch at once.
    image : path, PIL image or array
    regions : Regions or label map, optional
        By default a 4 x 4 grid.
    fill, method, budget, seed, tolerance, resume, progress
        As in `explain_detection`.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> xl.explain_score(lambda picture: picture[..., 0].sum(), photo, regions=regions).calls
    8
    """
    sampling, picture = Sampling(method, budget, seed, tolerance), read_image(image)
    target = score if isinstance(score, Target) else FunctionTarget(score)
    game = MaskingGame(target, picture, _players(picture, regions), fill, seed)
    return game.explain(sampling, resume, progress)


def _players(picture: Picture, regions: Regions | ArrayLike | None) -> Regions:
    return grid_regions(picture) if regions is None else as_regions(regions, picture.shape)
