"""How well a pedestrian is detected, and why one is missed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...images.boxes import Box, dice, iou

MATCHES = ("best", "dice")
CONFIDENT = 0.5
GOOD_IOU = 0.5
NEARBY_IOU = 0.1
DUPLICATE_IOU = 0.7
_FAINTEST = 0.001


class Detections(NamedTuple):
    """Candidates of one class: (n, 4) boxes as x0, y0, x1, y1 in pixels, and their scores."""

    boxes: NDArray[np.float64]
    scores: NDArray[np.float64]

    def where(self, keep: NDArray[np.bool_]) -> Detections:
        return Detections(self.boxes[keep], self.scores[keep])

    def inside(self, shape: tuple[int, ...]) -> Detections:
        """Clipped to a picture of this shape, without those of which nothing is left."""
        clipped = Detections(self.boxes.clip(0, shape[1::-1] * 2), self.scores)
        return clipped.where((clipped.boxes[:, 2:] - clipped.boxes[:, :2]).min(1) >= 2)

    def confident(self) -> list[Box]:
        """The boxes that score 0.5 or more, the surest first, without duplicates."""
        kept: list[Box] = []
        for index in np.argsort(-self.scores, kind="stable")[: (self.scores >= CONFIDENT).sum()]:
            x0, y0, x1, y1 = box = self.boxes[index].tolist()
            if x1 > x0 and y1 > y0 and not (iou(kept, box) > DUPLICATE_IOU).any():
                kept.append((x0, y0, x1, y1))
        return kept


class Match(NamedTuple):
    """The quality q, and the candidate that earns it, if any does."""

    quality: float
    box: Box | None = None
    score: float = 0.0


@dataclass(frozen=True)
class Subject:
    """The person who is explained: their whole box, perhaps a visible one, and their rivals'.

    A candidate counts only for the person whom it fits best.
    """

    box: Box
    visible: Box | None = None
    rivals: tuple[Box, ...] = ()

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Subject:
        visible, rivals = content["visible"], tuple(map(tuple, content["rivals"]))
        return cls(tuple(content["box"]), visible and tuple(visible), rivals)

    def fit(self, boxes: NDArray[np.float64] | list[Box]) -> NDArray[np.float64]:
        """Each box's IoU with the whole box or the visible one, whichever is higher."""
        return np.maximum(iou(boxes, self.box), iou(boxes, self.visible or self.box))

    def own(self, found: Detections) -> Detections:
        return found.where(self.owns(found.boxes))

    def owns(self, boxes: NDArray[np.float64]) -> NDArray[np.bool_]:
        fits, keep = self.fit(boxes), np.ones(len(boxes), bool)
        for rival in self.rivals:
            theirs = iou(boxes, rival)
            # A tie goes to the same one of the two, whichever of them is being explained.
            keep &= fits >= theirs if self.box < rival else fits > theirs
        return keep

    def match(self, found: Detections, rule: str) -> Match:
        """Dice x score: of the best candidate, or ("dice") of the best-fitting confident one."""
        found = self.own(found)
        found = found.where(found.scores >= CONFIDENT) if rule == "dice" else found
        overlaps = np.maximum(
            dice(found.boxes, self.box), dice(found.boxes, self.visible or self.box)
        )
        qualities = overlaps * found.scores
        if not qualities.any():
            return Match(0.0)
        best = np.lexsort((found.scores, overlaps if rule == "dice" else qualities))[-1]
        x0, y0, x1, y1 = found.boxes[best].tolist()
        return Match(float(qualities[best]), (x0, y0, x1, y1), float(found.scores[best]))

    def cause_of_miss(self, found: Detections) -> str | None:
        """None if the person is detected, else "low score", "poor box" or "no candidate"."""
        found = self.own(found)
        overlaps = self.fit(found.boxes)
        fits, confident = overlaps >= GOOD_IOU, found.scores >= CONFIDENT
        if (fits & confident).any():
            return None
        if (confident & (overlaps >= NEARBY_IOU)).any():
            return "poor box"
        return "low score" if (fits & (found.scores >= _FAINTEST)).any() else "no candidate"
