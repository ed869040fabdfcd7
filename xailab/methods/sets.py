"""The smallest sets of parts that keep a pedestrian detected, lose them, or recover a miss."""

from __future__ import annotations

from typing import Any

import pandas as pd

from ..checks import check_count
from ..shapley.sets import smallest_set
from .detection_game import DetectionGame
from .explanation import Explanation

_DETECTED = 0.5
# A score and an IoU of 0.5 each, for a pedestrian who is only just detected.
_WEAKEST_DETECTION = 1 / 3
# A q above 2/3 implies both a score and an IoU above 0.5, so it is no miss by any cause.
SURELY_DETECTED = 2 / 3


def smallest_sets(result: Explanation, detector: Any, *, budget: int = 16) -> pd.DataFrame:
    """Find the fewest parts that keep a detection, that lose it, or that recover a miss.

    Parameters
    ----------
    result : Explanation
        Its calls are the starting point.
    detector : Detector, or anything that `load_detector` takes
    budget : int
        The most further calls for each question.

    Returns
    -------
    DataFrame
        For each question: the parts or None, the q that the detector really gave for them, and
        whether every smaller set was tried.

    Examples
    --------
    >>> result = xl.explain_detection(detector, photo, box, regions=regions)
    >>> xl.smallest_sets(result, detector).loc["keep", "parts"]
    ('torso',)
    """
    budget = check_count("budget", budget, 0, 1024)
    game = DetectionGame.of(result, detector)
    samples = game.continue_from(result).samples(game.sizes)
    # For each question: whether the set is hidden, and whether the pedestrian should be detected.
    questions = {"keep": (False, True), "lose": (True, False)}
    threshold = _DETECTED if result.full > _DETECTED else _WEAKEST_DETECTION
    if result.miss is not None:
        questions = {"recover": (True, True)}
        threshold = SURELY_DETECTED
    rows = {}
    for question, (hidden, above) in questions.items():
        found = smallest_set(
            game, samples, hidden=hidden, above=above, threshold=threshold, budget=budget
        )
        rows[question] = {
            "parts": found and tuple(result.regions.names[player] for player in found.players),
            "are": "hidden" if hidden else "shown alone",
            "q": found.outcome if found else float("nan"),
            "proven smallest": bool(found and found.proven),
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("question")
