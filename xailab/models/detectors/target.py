"""The quality of one person's detection, as a target."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...images.masking import Masker
from ...images.reading import Picture
from ...shapley.samples import Floats
from ..target import Target
from .base import Detector, Watcher
from .quality import Detections, Match, Subject


class DetectionTarget(Target):
    quantity = "quality q"

    def __init__(self, detector: Detector, subject: Subject, rule: str) -> None:
        self.detector, self.subject, self.rule = detector, subject, rule
        self.batch_size, self.tolerance = detector.batch_size, detector.tolerance
        # The unmasked picture's match, which every game of this target shares.
        self.unmasked: dict[bytes, tuple[Match, bool]] = {}

    def __call__(self, pictures: Sequence[Picture]) -> Floats:
        return np.array([self.match(found).quality for found in self.detector.detect(pictures)])

    @property
    def settings(self) -> dict[str, Any]:
        return {
            "detector": self.detector.settings | self.detector.fingerprint(),
            "box": list(self.subject.box),
            "visible": self.subject.visible and list(self.subject.visible),
            "match": self.rule,
        }

    def match(self, found: Detections) -> Match:
        return self.subject.match(found, self.rule)

    def masked(self, masker: Masker, like: Watcher | None = None) -> MaskedDetections:
        return MaskedDetections(self, self.detector.watch(masker, like))

    def state(self) -> Any:
        return self.detector.state()


class MaskedDetections:
    """`MaskedScores` that also keep, for each presence, the candidate behind its score."""

    def __init__(self, target: DetectionTarget, watcher: Watcher) -> None:
        self._target, self.watcher = target, watcher
        self._masked: dict[bytes, tuple[Match, bool]] = {}

    def __call__(self, presences: NDArray[np.float32]) -> Floats:
        return np.array([match.quality for match, _ in self.details(presences)])

    def details(self, presences: NDArray[np.float32]) -> list[tuple[Match, bool]]:
        """Each presence's match, and whether the person counts as detected there."""
        keys = [b"" if (row == 1).all() else row.tobytes() for row in presences]
        known = ChainMap(self._masked, self._target.unmasked)
        new = {key: row for key, row in zip(keys, presences, strict=True) if key not in known}
        for key, found in zip(
            new, self.watcher(np.array([*new.values()])) if new else (), strict=True
        ):
            is_detected = self._target.subject.cause_of_miss(found) is None
            (self._masked if key else self._target.unmasked)[key] = (
                self._target.match(found),
                is_detected,
            )
        return [known[key] for key in keys]
