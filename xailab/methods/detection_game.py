"""The masking game of one person's detection."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from ..images.boxes import Box, check_box, check_others
from ..images.fills import Fill
from ..images.masking import Masker
from ..images.reading import Picture, PictureLike, read_image
from ..images.regions import Regions, as_regions
from ..models.detectors.base import Watcher
from ..models.detectors.loading import load_detector
from ..models.detectors.neighbours import with_neighbours
from ..models.detectors.quality import Match, Subject
from ..models.detectors.target import DetectionTarget, MaskedDetections
from ..shapley.estimation import Estimate
from ..shapley.samples import ends
from .explanation import STILL_DETECTED, Explanation
from .game import MaskingGame
from .hiding import MARGIN, Hiding, Masking, hidings


class DetectionGame(MaskingGame):
    """Maps (n, k) presences of regions, in 0..1, to the quality q of one person's detection.

    Parameters
    ----------
    detector : Detector, or anything that `load_detector` takes
    image : path, PIL image or array
    box : (x0, y0, x1, y1)
    regions : Regions or label map
    fill, seed, match, surroundings, occluders, others, visible
        As in `explain_detection`.
    margin : float or "auto"
        As there, but a number by default, so that the players are just `regions`.

    Attributes
    ----------
    n_players : int
    masker : callable
        Gives the masked picture for one vector of presences.
    miss : str or None
        Why the unmasked person is missed, or None if they are detected.
    sizes : array
        The players' areas, for `estimate`.

    Examples
    --------
    >>> game = xl.DetectionGame(detector, photo, box, regions)
    >>> game([[1, 1, 1], [1, 0, 1]]).round(1)
    array([0.9, 0.4])
    """

    target: DetectionTarget

    def __init__(
        self,
        detector: Any,
        image: PictureLike,
        box: ArrayLike,
        regions: Regions | ArrayLike,
        fill: str | Fill = "inpaint",
        seed: int = 0,
        *,
        margin: float | Literal["auto"] = MARGIN,
        match: str = "best",
        surroundings: bool = False,
        occluders: bool = False,
        others: ArrayLike | None = None,
        visible: ArrayLike | None = None,
    ) -> None:
        self._masking = Masking(fill, margin, match, surroundings)
        self.detector, picture = load_detector(detector), read_image(image)
        self.box: Box = check_box(box, picture.shape)
        self.others = check_others(others, box, picture.shape)
        seen = None if visible is None else check_box(visible, picture.shape)
        players = as_regions(regions, picture.shape)

        subject, shown = Subject(self.box, seen, self.others), self.detector.reference(picture)
        subject = with_neighbours(
            subject, shown, picture, players.without_added(), self.detector.reference
        )
        self.miss = subject.cause_of_miss(shown)
        if self.miss:
            self.detector.check_box_form(shown, self.box)
            self._masking = replace(self._masking, occluders=occluders)
        target = DetectionTarget(self.detector, subject, match)
        self._reference = target.match(shown).quality
        self._like: Watcher | None = None
        self._hide(target, picture, players, seed)

    @classmethod
    def of(cls, result: Explanation, detector: Any) -> DetectionGame:
        """The game that `result` explains, played with `detector`."""
        if result.box is None:
            raise ValueError("This result explains a classifier, not a detection.")
        settings = result.settings
        names = ("seed", "margin", "match", "surroundings", "others", "visible")
        options = {name: settings[name] for name in names}
        return cls(detector, result.picture, result.box, result.regions, result.fill, **options)

    def variant(self, regions: Regions, masking: Masking) -> DetectionGame:
        """The same person's game with other regions or another fill. It starts faster."""
        other = copy.copy(self)
        other._masking, other._like = masking, self._scores.watcher
        other._hide(self.target, self.masker.picture, regions, self.seed)
        return other

    def matches(self, presences: ArrayLike) -> list[Match]:
        """For each coalition: q, and the box and score behind it."""
        return [match for match, _ in self._details(presences)]

    def detects(self, presences: ArrayLike) -> list[bool]:
        """For each coalition: whether a candidate has both a score and an IoU of 0.5."""
        return [is_detected for _, is_detected in self._details(presences)]

    def _details(self, presences: ArrayLike) -> list[tuple[Match, bool]]:
        self._check_unchanged()
        rows = self.masker.check(presences)
        batches = np.array_split(rows, math.ceil(len(rows) / self.target.batch_size))
        return [one for batch in batches for one in self._scores.details(batch)]

    def explanation(self, estimate: Estimate, **settings: Any) -> Explanation:
        about = {
            "others": [list(box) for box in self.others],
            "input": self.detector.input_size(self.masker.picture),
            "accelerated": hasattr(self._scores.watcher, "for_masker"),
            "hides more": self._masking.margin == "auto",
        }
        result = super().explanation(estimate, **about | settings)
        return replace(result, box=self.box, miss=self.miss)

    @cached_property
    def settings(self) -> dict[str, Any]:
        return super().settings | {
            "margin": self._margin,
            "surroundings": self._masking.surroundings,
        }

    @cached_property
    def _scores(self) -> MaskedDetections:
        return self.target.masked(self.masker, self._like)

    def _unmasked_again(self) -> float:
        return self._reference

    def _hide(self, target: DetectionTarget, picture: Picture, regions: Regions, seed: int) -> None:
        """Take the least hiding that loses the detection, or the least of all if none does."""
        ways = hidings(regions, self.box, self._masking)
        self._use(target, picture, next(ways), seed)
        if self._masking.margin != "auto":
            return
        ((match, is_detected),) = self._scores.details(ends(self.n_players)[1:].astype(np.float32))
        if is_detected or match.quality > STILL_DETECTED:
            for hiding in ways:
                masker = Masker(picture, hiding.masked, self._masking.fill, seed)
                (found,) = self.detector.detect([masker.all_hidden])
                is_lost = target.subject.cause_of_miss(found) is not None
                if is_lost and target.match(found).quality <= STILL_DETECTED:
                    return self._use(target, picture, hiding, seed)

    def _use(self, target: DetectionTarget, picture: Picture, hiding: Hiding, seed: int) -> None:
        for stale in ("settings", "_scores", "_known"):
            vars(self).pop(stale, None)
        super().__init__(target, picture, hiding.masked, self._masking.fill, seed)
        self.regions, self._margin = hiding.regions, hiding.margin
        # What a game adds is vast, so each such player counts as an average part.
        own = hiding.regions.without_added().areas
        self.sizes = np.append(own, np.full(self.n_players - len(own), own.mean()))
