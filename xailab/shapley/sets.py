"""The smallest set of players that moves a game across a threshold."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from .samples import Floats, Game, Samples
from .surrogate import Surrogate, tune

_CANDIDATES = 4000
_TRIES_FOR_EACH_SIZE = 5
_WORTH_A_CALL = 0.02


@dataclass(frozen=True)
class SmallestSet:
    """`outcome` is the game's own answer. `proven` says that every smaller set was tried."""

    players: tuple[int, ...]
    outcome: float
    proven: bool


def smallest_set(
    game: Game, samples: Samples, *, hidden: bool, above: bool, threshold: float, budget: int
) -> SmallestSet | None:
    """The fewest players to show alone (or, if `hidden`, to hide) for an outcome `above` the
    threshold (or not above it). The surrogate suggests; up to `budget` new calls confirm.
    """
    n, last_call = samples.n_players, len(samples) + budget

    def as_coalitions(sets: Floats) -> Floats:
        return 1 - sets if hidden else sets

    def best_known() -> SmallestSet | None:
        rows, outcomes = samples.binary()
        sets = as_coalitions(rows)
        sizes, works = sets.sum(1), np.flatnonzero((outcomes > threshold) == above)
        if not len(works):
            return None
        best = works[np.lexsort((-np.abs(outcomes[works] - threshold), sizes[works]))[0]]
        smaller = sum(math.comb(n, size) for size in range(int(sizes[best])))
        players = tuple(np.flatnonzero(sets[best]).tolist())
        return SmallestSet(
            players, float(outcomes[best]), int((sizes < sizes[best]).sum()) == smaller
        )

    if len(samples.binary()[1]) == 2**n:
        return best_known()
    tuned, beam = tune(samples), np.zeros((1, n))
    for size in range(1, n):
        found = best_known()
        if found is not None and len(found.players) <= size:
            break
        larger = np.maximum(beam[:, None], np.eye(n)).reshape(-1, n)
        sets = np.unique(larger[larger.sum(1) == size], axis=0)
        for _ in range(_TRIES_FOR_EACH_SIZE):
            means, variances = Surrogate(samples, tuned).predict(as_coalitions(sets))
            leads = (means - threshold) * (1 if above else -1)
            is_new = np.isnan(samples.lookup(as_coalitions(sets)))
            chances = ndtr(leads / np.sqrt(variances + 1e-12)) * is_new
            if len(samples) >= last_call or chances.max() < _WORTH_A_CALL:
                break
            if (samples.ask(game, as_coalitions(sets[[chances.argmax()]]))[0] > threshold) == above:
                return best_known()
        beam = sets[np.argsort(-leads)[: _CANDIDATES // n]]
    return best_known()
