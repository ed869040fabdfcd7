"""The right explorer for any result."""

from __future__ import annotations

from typing import Any

import xailab as xl

from ..images.masking import Masker
from .frame import Explorer, StillExplorer
from .parts import PartsExplorer


def explore(result: Any, model: Any = None) -> Explorer:
    """A widget for `result`. With its detector or classifier it is live; without, it only shows."""
    if isinstance(result, xl.Saliency):
        from .classifier import ClassifierExplorer

        return ClassifierExplorer(result, None if model is None else xl.load_classifier(model))
    if isinstance(result, xl.Explanation):
        return _explore_explanation(result, model)
    if isinstance(result, xl.Study):
        from .study import StudyExplorer

        return StudyExplorer(result)
    if not hasattr(result, "settings") and not isinstance(result, xl.Comparison):
        raise TypeError(f"explore takes a result of xailab; got a {type(result).__name__}.")
    return StillExplorer(result)


def _explore_explanation(result: xl.Explanation, model: Any) -> Explorer:
    settings = result.settings
    if result.box is None:
        if model is None:
            return PartsExplorer(
                result, Masker(result.picture, result.regions, settings["fill"], settings["seed"])
            )
        options = {name: settings[name] for name in ("fill", "seed", "utility")}
        game = xl.ClassificationGame(
            model, result.picture, result.regions, settings["target"], **options
        )
        samples = result.estimate_for(game.settings).samples()
        return PartsExplorer(
            result, game.masker, lambda presence: samples.ask(game, presence[None])[0]
        )
    if model is None:
        # Only the game's masks are wanted, so it needs no real detector.
        return PartsExplorer(result, xl.DetectionGame.of(result, lambda picture: None).masker)
    from .detection import DetectionExplorer

    return DetectionExplorer(result, model)
