"""Weighted least squares that stays bounded with few samples, and its bootstrap."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .samples import Fit, Floats

_RESAMPLES = 200
# Directions that the samples barely touch would turn small residuals into huge values.
_WEAKEST_DIRECTION = 1e-4


def solve(
    rows: Floats,
    outcomes: Floats,
    weights: Floats,
    *,
    ends: tuple[float, float] | None = None,
    ridge: float = 0.0,
) -> tuple[Floats, Floats]:
    """One coefficient for each player, and the share of each that the samples leave open.

    With `ends` (full, empty) the fit passes through both; otherwise it has a free intercept.
    """
    n_players = rows.shape[1]
    if ends is None:
        start, free = np.zeros(n_players), np.eye(n_players)
        total = max(weights.sum(), 1e-300)
        design, target = rows - weights @ rows / total, outcomes - weights @ outcomes / total
    else:
        start, free = (
            np.full(n_players, (ends[0] - ends[1]) / n_players),
            np.eye(n_players) - 1 / n_players,
        )
        design, target = rows - rows.mean(1, keepdims=True), outcomes - ends[1] - rows @ start
    weighted = design.T * weights
    strengths, directions = np.linalg.eigh(weighted @ design)
    known = strengths > max(_WEAKEST_DIRECTION * strengths[-1], 1e-12 * weights.sum())
    basis = directions[:, known]
    values = start + basis @ (basis.T @ (weighted @ target) / (strengths[known] + ridge))
    return values, (np.diag(free) - (basis**2).sum(1)).clip(0)


def fit_with_errors(
    rows: Floats,
    outcomes: Floats,
    weights: Floats,
    draws: NDArray[np.integer],
    *,
    scale: float,
    seed: int,
    ends: tuple[float, float] | None = None,
    ridge: float = 0.0,
) -> Fit:
    """`solve`, with standard errors from resampling whole `draws`; -1 marks enumerated rows.

    What the samples leave open counts as unknown by `scale`, the range of the game.
    """
    values, left_open = solve(rows, outcomes, weights, ends=ends, ridge=ridge)
    drawn = draws >= 0
    groups = np.unique(draws[drawn], return_inverse=True)[1]
    count = len(np.bincount(groups))
    variance = left_open * scale**2
    if count:
        rng = np.random.default_rng([seed, 1])
        resampled = []
        for repeats in rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES):
            reweighted = weights.copy()
            reweighted[drawn] *= repeats[groups]
            resampled.append(solve(rows, outcomes, reweighted, ends=ends, ridge=ridge)[0])
        variance = variance + np.mean((resampled - values) ** 2, axis=0)
    return Fit(values, np.sqrt(variance))
