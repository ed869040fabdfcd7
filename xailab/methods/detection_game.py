"""The game whose players are regions and whose outcome is the quality of one detection."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import check_choice
from ..images.boxes import check_box
from ..images.masking import Masker
from ..images.reading import PictureLike, read_image
from ..images.regions import Regions, as_regions
from ..models.detectors.base import Watcher
from ..models.detectors.loading import load_detector
from ..models.detectors.quality import (
    MATCHES,
    Detections,
    Match,
    best_match,
    cause_of_miss,
    neighbours_of,
    without_neighbours,
)
from ..runs.fingerprint import digest
from ..shapley.estimation import Estimate
from ..shapley.samples import Floats, Samples
from .explanation import Explanation

MARGIN = 0.03
_OPTIONS = ("fill", "margin", "match", "seed", "surroundings")


def check_margin(margin: float) -> float:
    if not 0 <= margin <= 0.5:
        raise ValueError(f"margin is a share of the box's height, from 0 to 0.5; got {margin!r}.")
    return float(margin)


class DetectionGame:
    """Maps (n, k) presences in 0..1 to n qualities. No coalition reaches the detector twice.

    Regions grow by `margin` times the box's height, so that no silhouette is left behind.
    `surroundings` adds the background on each side of the box as further players.
    """

    def __init__(
        self,
        detector: Any,
        image: PictureLike,
        box: ArrayLike,
        regions: Regions | ArrayLike,
        fill: str = "inpaint",
        seed: int = 0,
        *,
        margin: float = MARGIN,
        match: str = "best",
        surroundings: bool = False,
    ) -> None:
        self.detector = load_detector(detector)
        picture = read_image(image)
        self.box = check_box(box, picture.shape)
        self.regions = as_regions(regions, picture.shape)
        self._rule = check_choice("match", match, MATCHES)
        self._own_players = len(self.regions)
        players = self.regions.grown(check_margin(margin) * (self.box[3] - self.box[1]))
        if surroundings:
            players = players.with_surroundings(self.box)
            labels = np.where(
                players.labels >= self._own_players, players.labels, self.regions.labels
            )
            self.regions = replace(players, labels=labels)
        self.masker = Masker(picture, players, fill, seed)
        self.n_players = len(players)
        self._options = dict(zip(_OPTIONS, (fill, margin, match, seed, surroundings), strict=True))
        self._matches: dict[bytes, Match] = {}
        self._earlier = Samples(self.n_players)
        self._like: DetectionGame | None = None

    @classmethod
    def of(cls, result: Explanation, detector: Any) -> DetectionGame:
        """The game that `result` explains, played with `detector`."""
        if result.box is None:
            raise ValueError("This result explains a classifier, not a detection.")
        options = {name: result.settings[name] for name in _OPTIONS}
        regions = (
            result.regions.without_surroundings() if options["surroundings"] else result.regions
        )
        return cls(detector, result.picture, result.box, regions, **options)

    def variant(self, regions: Regions, fill: str) -> DetectionGame:
        """The same pedestrian's game at another level or with another fill. It starts faster."""
        options: dict[str, Any] = self._options | {"fill": fill}
        other = DetectionGame(self.detector, self.masker.picture, self.box, regions, **options)
        if other.masker.window == self.masker.window:
            other._like = self
            other._matches[np.ones(other.n_players, np.float32).tobytes()] = self.matches(
                np.ones(self.n_players)
            )[0]
            other._start = self._start
        return other

    def __call__(self, presences: ArrayLike) -> Floats:
        rows = self.masker.check(presences)
        qualities = self._earlier.lookup(rows)
        new = np.isnan(qualities)
        qualities[new] = [match.quality for match in self.matches(rows[new])] if new.any() else []
        return qualities

    def matches(self, presences: ArrayLike) -> list[Match]:
        """For each coalition: q, and the box and score behind it."""
        rows = self.masker.check(presences)
        _, neighbours = self._start
        new = list(
            {row.tobytes(): row for row in rows if row.tobytes() not in self._matches}.values()
        )
        for start in range(0, len(new), self.detector.batch_size):
            batch = np.array(new[start : start + self.detector.batch_size])
            for row, found in zip(batch, self._watcher(batch), strict=True):
                self._remember(row, found, neighbours)
        return [self._matches[row.tobytes()] for row in rows]

    @property
    def sizes(self) -> Floats:
        """The players' areas. The surroundings are vast, so each counts as an average part."""
        own = self.regions.areas[: self._own_players]
        return np.append(own, np.full(self.n_players - len(own), own.mean()))

    @property
    def miss(self) -> str | None:
        """Why the unmasked pedestrian is missed, or None if they are detected."""
        return self._start[0]

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that defines the game; arrays appear as digests."""
        return {
            "detector": self.detector.settings | {"weights": self.detector.weights()},
            "picture": digest([self.masker.picture]),
            "regions": digest([self.masker.regions.labels, self.regions.names]),
            "box": list(self.box),
            **self._options,
        }

    def continue_from(self, earlier: Explanation) -> Estimate:
        """The estimate of an earlier result of this game, whose calls are then not repeated."""
        estimate = earlier.estimate_for(self.settings)
        self._earlier = estimate.samples()
        # A miss needs its neighbours' boxes, which only the detector can give.
        if earlier.miss is None:
            self._start = None, np.empty((0, 4))
        return estimate

    @cached_property
    def _watcher(self) -> Watcher:
        return self.detector.watch(self.masker, self._like._watcher if self._like else None)

    @cached_property
    def _start(self) -> tuple[str | None, NDArray[np.float64]]:
        """The cause of a miss, and the boxes of neighbours who must not stand in for them."""
        everything = np.ones((1, self.n_players), np.float32)
        (shown,) = self._watcher(everything)
        neighbours, cause = np.empty((0, 4)), cause_of_miss(shown, self.box)
        if cause is not None:
            absent = (np.arange(self.n_players) >= self._own_players)[None].astype(np.float32)
            (hidden,) = self._watcher(absent)
            neighbours = neighbours_of(shown, hidden)
            self._remember(absent[0], hidden, neighbours)
            cause = cause_of_miss(without_neighbours(shown, self.box, neighbours), self.box)
        self._remember(everything[0], shown, neighbours)
        return cause, neighbours

    def _remember(
        self, row: NDArray[np.float32], found: Detections, neighbours: NDArray[np.float64]
    ) -> None:
        own = without_neighbours(found, self.box, neighbours)
        self._matches[row.tobytes()] = best_match(own, self.box, self._rule)
