"""The right explorer for any result."""

from __future__ import annotations

from typing import Any

import xailab as xl

from ..body.segment import Segmenter
from ..images.masking import Masker
from ..methods.game import MaskingGame
from ..methods.hiding import Hiding
from ..models.classifiers.target import ClassTarget
from ..models.target import FunctionTarget, Target
from .frame import Explorer, StillExplorer
from .parts import PartsExplorer


def explore(
    result: Any, model: Any = None, *, segmenter: str | Segmenter | None = None
) -> Explorer:
    """Open a result in a widget.

    Parameters
    ----------
    result : any result of xailab
    model : detector, classifier or function, optional
        With the model behind the result, the widget is live. Without, it only shows.
    segmenter : function, optional
        One more choice of parts for a detection. Pass the function that made the result's parts
        to use it on other people too.

    Returns
    -------
    ipywidgets.VBox

    Examples
    --------
    >>> result = xl.explain_detection(detector, photo, box, regions=regions)
    >>> widget = xl.explore(result, detector)
    """
    if isinstance(result, xl.Saliency) and result.settings["quantity"] == "probability":
        from .classifier import ClassifierExplorer

        return ClassifierExplorer(result, None if model is None else xl.load_classifier(model))
    if isinstance(result, xl.Explanation):
        return _explore_explanation(result, model, segmenter)
    if isinstance(result, (xl.Study, xl.ClassifierStudy)):
        from .study import StudyExplorer

        return StudyExplorer(result)
    if not hasattr(result, "settings") and not isinstance(result, xl.Comparison):
        raise TypeError(f"explore takes a result of xailab; got a {type(result).__name__}.")
    return StillExplorer(result)


def _explore_explanation(result: xl.Explanation, model: Any, segmenter: Any) -> Explorer:
    settings = result.settings
    if model is None:
        hidden = (
            result.regions
            if result.box is None
            else Hiding(result.regions, settings["margin"], result.box).masked
        )
        return PartsExplorer(result, Masker(result.picture, hidden, result.fill, settings["seed"]))
    if result.box is not None:
        from .detection import DetectionExplorer

        return DetectionExplorer(result, model, segmenter)
    target: Target
    if "target" in settings:
        target = ClassTarget(xl.load_classifier(model), settings["target"], settings["utility"])
    else:
        target = model if isinstance(model, Target) else FunctionTarget(model)
    game = MaskingGame(target, result.picture, result.regions, result.fill, settings["seed"])
    game.continue_from(result)
    return PartsExplorer(result, game.masker, lambda presence: game(presence)[0])
