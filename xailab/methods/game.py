"""The game whose players are regions of a picture, and whose outcome is a target's score."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..checks import name_of
from ..images.fills import Fill
from ..images.masking import Masker
from ..images.reading import Picture
from ..images.regions import Regions
from ..models.target import MaskedScores, Target
from ..runs.fingerprint import differences, digest
from ..shapley.estimation import Estimate, Estimation, Sampling
from ..shapley.samples import Floats, Samples, ends
from .explanation import Explanation

# Beside the two ends, so many of an earlier result's calls are made again before it is trusted.
_REPLAYED = 2


class MaskingGame:
    """Maps (n, k) presences in 0..1 to n scores, and asks the target for none of them twice."""

    sizes: Floats | None = None

    def __init__(
        self, target: Target, picture: Picture, regions: Regions, fill: str | Fill, seed: int
    ) -> None:
        self.target, self.regions, self.fill, self.seed = target, regions, fill, seed
        self.masker = Masker(picture, regions, fill, seed)
        self._state = target.state()

    @property
    def n_players(self) -> int:
        return len(self.regions)

    def __call__(self, presences: ArrayLike) -> Floats:
        rows = self.masker.check(presences)
        self._check_unchanged()
        new, size = self._known.unseen(rows), self.target.batch_size
        for start in range(0, len(new), size):
            self._known.record(new[start : start + size], self._scores(new[start : start + size]))
        return self._known.lookup(rows)

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that defines the game; arrays appear as digests."""
        self._check_unchanged()
        return self.target.settings | {
            "picture": digest([self.masker.picture]),
            "regions": digest([self.masker.regions.labels, self.regions.names]),
            "fill": name_of(self.fill),
            "seed": self.seed,
        }

    def explain(
        self, sampling: Sampling, resume: Explanation | None, progress: bool, **settings: Any
    ) -> Explanation:
        earlier = None if resume is None else self.continue_from(resume)
        steps = Estimation(self.n_players, **vars(sampling), resume=earlier, sizes=self.sizes)
        return self.explanation(steps.run(self, progress), **vars(sampling) | settings)

    def explanation(self, estimate: Estimate, **settings: Any) -> Explanation:
        # The picture may be the caller's own array, which they are free to change afterwards.
        picture, settings = self.masker.picture.copy(), self.settings | settings
        return Explanation(estimate, picture, self.regions, self.target.quantity, settings)

    def continue_from(self, earlier: Explanation) -> Estimate:
        """The estimate of an earlier result of this game, whose calls are then not repeated.

        Settings cannot tell two closures apart, so a few of those calls must come out as before.
        """
        phrases = differences(earlier.settings, self.settings, shared_only=True)
        estimate = earlier.estimate
        if not phrases:
            between = np.argsort(estimate.outcomes)[1:-1]
            places = (np.arange(_REPLAYED) + 0.5) / _REPLAYED * len(between)
            some = between[places.astype(int)] if len(between) else between
            rows = np.vstack([ends(self.n_players), estimate.coalitions[some]])
            if not self._agree(self(rows), estimate.samples().lookup(rows)):
                phrases = ["the model now scores some of its pictures differently"]
        if phrases:
            raise ValueError(f"The earlier result is of a different game: {'; '.join(phrases)}.")
        self._known.record(estimate.coalitions, estimate.outcomes)
        return estimate

    @cached_property
    def _scores(self) -> MaskedScores:
        return self.target.masked(self.masker)

    @cached_property
    def _known(self) -> Samples:
        """The outcomes so far. A model that does not repeat itself would get errors of zero."""
        everything = ends(self.n_players)[:1].astype(np.float32)
        full = self._scores(everything)
        known = Samples(self.n_players)
        known.record(everything, full)
        if not self._agree(full, np.array([again := self._unmasked_again()])):
            raise ValueError(
                f"The model scores one picture {full[0]:.4g} and then {again:.4g}. Switch off its "
                "randomness, such as dropout or augmentation, or fix its seed for each call."
            )
        return known

    def _unmasked_again(self) -> float:
        return float(self.target([self.masker.picture.copy()])[0])

    def _agree(self, first: Floats, second: Floats) -> bool:
        size = np.abs([first, second]).max(initial=self.target.scale)
        return bool(np.abs(first - second).max() <= self.target.tolerance * size)

    def _check_unchanged(self) -> None:
        if self.target.state() != self._state:
            raise ValueError("The model's weights have changed since this game began.")
