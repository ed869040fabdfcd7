"""Rank many players from few calls, by playing the coalitions on which the outcome turns.

Outcomes are taken as linear in the players, whose values for their area have a Gaussian prior.
Each round draws rankings from the posterior, and keeps or drops the top share of each. That share
follows the point where half of the outcome is lost, since a call tells the most there.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .samples import Floats, ends
from .threads import on_one_thread

_ROUNDS = 16
_FIRST_SHARES = (0.3, 0.35)
_NOISE = 0.6
_EXPLORATION = 0.6
# The pull of the prior's own guess at the start, in calls; it never enters the result.
_GUESS, _GUESS_CALLS = 0.7, 8
_SHARE_JITTER, _SHARE_STEP = 0.25, 0.8


def densities(
    game: Callable[[Floats], Floats],
    areas: Floats,
    covariance: Floats,
    guess: Floats,
    calls: int,
    rng: np.random.Generator,
) -> Floats:
    """Each player's value for its area, up to a factor, from the two ends and `calls` more.

    `areas` are shares of the object's. All is zero if the outcome never changes.
    """
    full, empty = game(ends(len(areas)))
    root = np.linalg.cholesky(covariance + 1e-9 * np.eye(len(areas)))
    mean: Floats = np.zeros(len(areas))
    spread, shares = root, np.array(_FIRST_SHARES)
    rows, outcomes, dropped = np.empty((0, len(areas))), np.empty(0), np.empty(0, bool)
    for batch in np.array_split(np.arange(calls), min(_ROUNDS, -(-calls // 4))):
        drops = batch % 2 == 1
        draws = mean + _GUESS * guess * _GUESS_CALLS / max(len(rows), _GUESS_CALLS)
        draws = draws + _EXPLORATION * rng.standard_normal((len(batch), len(areas))) @ spread.T
        limits = shares[batch % 2] * np.exp(_SHARE_JITTER * rng.standard_normal(len(batch)))
        played = (_top(draws, areas, limits) != drops[:, None]).astype(float)
        scores = game(played)
        left = (scores - empty) / (full - empty) if full != empty else np.full(len(batch), 0.5)
        for side, sign in ((0, -1), (1, 1)):
            if (own := drops == side).any():
                shares[side] *= np.exp(sign * _SHARE_STEP * (left[own].mean().clip(0, 1) - 0.5))
        shares = shares.clip(0.02, 0.95)
        rows, outcomes = np.vstack([rows, played]), np.append(outcomes, scores)
        dropped = np.append(dropped, drops)
        mean, spread = _posterior(rows * areas, outcomes, dropped, root)
    return mean


def _top(values: Floats, areas: Floats, limits: Floats) -> Floats:
    """For each row, which players lie in the top `limits` of the area."""
    order = np.argsort(-values, 1)
    middles = areas[order].cumsum(1) - areas[order] / 2
    return np.take_along_axis(middles < limits[:, None], order.argsort(1), 1)


@on_one_thread
def _posterior(
    features: Floats, outcomes: Floats, dropped: Floats, root: Floats
) -> tuple[Floats, Floats]:
    """The mean, and a root of the covariance. Keeping and dropping each have an intercept."""
    data = np.column_stack([features @ root, outcomes])
    for side in np.unique(dropped):
        data[dropped == side] -= data[dropped == side].mean(0)
    whitened, centred = data[:, :-1], data[:, -1]
    if centred.std() <= 1e-6 * np.abs(outcomes).max() or not whitened.any():
        return np.zeros(len(root)), root
    whitened = whitened / np.sqrt(np.square(whitened).sum(1).mean())
    variance = np.linalg.inv(np.eye(len(root)) + whitened.T @ whitened / _NOISE)
    mean = variance @ whitened.T @ centred / (centred.std() * _NOISE)
    return root @ mean, root @ np.linalg.cholesky(variance)
