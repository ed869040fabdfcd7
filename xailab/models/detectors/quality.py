"""How well a pedestrian is detected, and why one is missed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...images.boxes import Box, dice, iou

MATCHES = ("best", "dice")
CONFIDENT = 0.5
GOOD_IOU = 0.5
_FAINTEST = 0.001
_NEARBY_IOU = 0.1


class Detections(NamedTuple):
    """Candidates of one class: (n, 4) boxes as x0, y0, x1, y1 in pixels, and their scores."""

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]

    def where(self, keep: NDArray[np.bool_]) -> Detections:
        return Detections(self.boxes[keep], self.scores[keep])


class Match(NamedTuple):
    """The quality q, and the candidate that earns it, if any does."""

    quality: float
    box: Box | None = None
    score: float = 0.0


def best_match(found: Detections, box: Box, rule: str) -> Match:
    """Dice x score: of the best candidate, or ("dice") of the best-fitting confident one."""
    found = found.where(found.scores >= CONFIDENT) if rule == "dice" else found
    overlaps = dice(found.boxes, box)
    if not (overlaps * found.scores).any():
        return Match(0.0)
    best = np.lexsort((found.scores, overlaps if rule == "dice" else overlaps * found.scores))[-1]
    x0, y0, x1, y1 = found.boxes[best].tolist()
    score = float(found.scores[best])
    return Match(float(overlaps[best]) * score, (x0, y0, x1, y1), score)


def cause_of_miss(found: Detections, box: Box) -> str | None:
    """None if the pedestrian is detected, else "low score", "poor box" or "no candidate"."""
    overlaps = iou(found.boxes, box)
    fits, confident = overlaps >= GOOD_IOU, found.scores >= CONFIDENT
    if (fits & confident).any():
        return None
    if (confident & (overlaps >= _NEARBY_IOU)).any():
        return "poor box"
    return "low score" if (fits & (found.scores >= _FAINTEST)).any() else "no candidate"


def neighbours_of(shown: Detections, hidden: Detections) -> NDArray[np.float64]:
    """Boxes that are detected whether or not the pedestrian is there, so are someone else's."""
    staying = hidden.boxes[hidden.scores >= CONFIDENT]
    boxes = shown.boxes[shown.scores >= CONFIDENT]
    return boxes[[bool((iou(staying, one) >= GOOD_IOU).any()) for one in boxes]]


def without_neighbours(found: Detections, box: Box, neighbours: NDArray[np.float64]) -> Detections:
    """The candidates that fit the pedestrian's box better than any neighbour's."""
    if not len(neighbours):
        return found
    theirs = np.max([iou(found.boxes, neighbour) for neighbour in neighbours], axis=0)
    return found.where(iou(found.boxes, box) > theirs)
