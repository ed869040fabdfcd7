"""A Gaussian process on coalitions, whose covariance is fitted to the samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dpotri
from scipy.optimize import minimize

from .samples import Floats

# Means and deviations of the normal priors on the parameters. The first five are log-variances.
_PRIORS = {
    "additive effects": (np.log(0.15), 1.5),
    "a smooth effect of how much is present": (np.log(1.0), 1.5),
    "pairwise effects": (np.log(0.03), 2.0),
    "interactions of any order, which fade with distance": (np.log(0.3), 1.5),
    "noise": (np.log(0.01), 2.0),
    "log of the rate of fading": (np.log(5.0), 0.6),
    "how much stronger interactions are when little is present": (0.45, 0.4),
}
# The deviation of a player's log-importance: with nothing known, and around what its size suggests.
_UNSIZED_DEVIATION, _SIZED_DEVIATION = 0.7, 0.45
# Importance goes as size to a power with this prior, so misleading sizes are soon disregarded.
_SIZE_POWER = (0.85, 0.25)
_SIZE_RANGE = 20.0
_PRESENCE_SCALE = 0.8
_OFFSET_VARIANCE = 4.0
_JITTER = 1e-8
_ITERATIONS = 25
_MANY_PLAYERS = 32


@dataclass(frozen=True)
class Covariance:
    """`parameters` follow `_PRIORS`, and then give the log of each player's importance."""

    parameters: Floats

    @cached_property
    def importance(self) -> Floats:
        """Weights of the players that sum to 1. Those who matter more also interact more."""
        weights = np.exp(self.parameters[len(_PRIORS) :])
        return np.asarray(weights / weights.sum())

    @property
    def noise(self) -> float:
        return float(np.exp(self.parameters[4])) + _JITTER

    def __call__(self, first: Floats, second: Floats) -> Floats:
        return np.asarray(sum(self._parts(first, second)[1], _OFFSET_VARIANCE))

    def diagonal(self, rows: Floats) -> Floats:
        """Each coalition's prior variance, with noise."""
        variances = np.exp(self.parameters[:4])
        strengths = np.exp(-2 * self.parameters[6] * self._presence(rows))
        return np.asarray(
            _OFFSET_VARIANCE + variances[:3].sum() + variances[3] * strengths + self.noise
        )

    def _presence(self, rows: Floats) -> Floats:
        """From -1 for the empty coalition to 1 for the full one, weighted by importance."""
        return np.asarray((2 * rows - 1) @ self.importance)

    def _parts(self, first: Floats, second: Floats) -> tuple[Floats, list[Floats]]:
        """How far each two coalitions agree, from -1 to 1, and the covariance's four terms."""
        agreement = ((2 * first - 1) * self.importance) @ (2.0 * second - 1).T
        u, v = self._presence(first)[:, None], self._presence(second)
        logs, rate, tilt = self.parameters[:4], np.exp(self.parameters[5]) / 2, self.parameters[6]
        return agreement, [
            np.exp(logs[0]) * agreement,
            np.exp(logs[1] - (u - v) ** 2 / (2 * _PRESENCE_SCALE**2)),
            np.exp(logs[2]) * agreement**2,
            np.exp(rate * agreement + (logs[3] - rate - tilt * u) - tilt * v),
        ]

    @classmethod
    def fitted(
        cls, rows: Floats, targets: Floats, sizes: Floats | None
    ) -> tuple[Covariance, float]:
        """The most probable covariance for standardised targets, and its negative log posterior."""
        means, factor = _prior(rows.shape[1], sizes)

        def cost(whitened: Floats) -> tuple[float, Floats]:
            value, gradient = cls(means + factor @ whitened).negative_log_likelihood(rows, targets)
            return value + float(whitened @ whitened) / 2, gradient @ factor + whitened

        start = np.zeros(factor.shape[1])
        if rows.shape[1] > _MANY_PLAYERS:
            # So many free importances fit anything, so the other parameters settle first.
            start = _minimum(cost, start, len(_PRIORS)).x
        best = _minimum(cost, start, len(start))
        return cls(means + factor @ best.x), float(best.fun)

    def negative_log_likelihood(self, rows: Floats, targets: Floats) -> tuple[float, Floats]:
        """The negative log marginal likelihood and its gradient in the parameters."""
        agreement, parts = self._parts(rows, rows)
        matrix = sum(parts, _OFFSET_VARIANCE) + self.noise * np.eye(len(rows))
        factor = cholesky(matrix, lower=True, check_finite=False)
        triangle = dpotri(factor, lower=True)[0]
        inverse = triangle + np.tril(triangle, -1).T
        weights = inverse @ targets
        by_entry = (inverse - np.outer(weights, weights)) / 2

        variances, rate, tilt = (
            np.exp(self.parameters[:5]),
            np.exp(self.parameters[5]) / 2,
            self.parameters[6],
        )
        signs, presence = 2 * rows - 1, self._presence(rows)
        smooth, fading = by_entry * parts[1], by_entry * parts[3]
        by_agreement = by_entry * (variances[0] + 2 * variances[2] * agreement) + rate * fading
        by_presence = 2 * (smooth @ presence - smooth.sum(1) * presence) / _PRESENCE_SCALE**2
        by_presence -= 2 * tilt * fading.sum(1)
        by_importance = ((by_agreement @ signs) * signs).sum(0) + by_presence @ signs
        gradient = [
            *(np.vdot(by_entry, part) for part in parts),
            variances[4] * np.trace(by_entry),
            rate * np.vdot(fading, agreement - 1),
            -2 * fading.sum(1) @ presence,
            *self.importance * (by_importance - self.importance @ by_importance),
        ]
        return targets @ weights / 2 + np.log(np.diag(factor)).sum(), np.array(gradient)


def _minimum(cost: Callable[[Floats], tuple[float, Floats]], start: Floats, free: int) -> Any:
    """Over the first `free` parameters."""
    bounds = [(-8.0, 4.0)] * free + [(value, value) for value in start[free:]]
    options = {"maxiter": _ITERATIONS, "ftol": 1e-4}
    return minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)


def _prior(n_players: int, sizes: Floats | None) -> tuple[Floats, Floats]:
    """The parameters' means, and the matrix that takes standard normal numbers to the rest."""
    deviation = _UNSIZED_DEVIATION if sizes is None else _SIZED_DEVIATION
    means, deviations = np.array([*_PRIORS.values(), *[(0, deviation)] * n_players]).T
    logs = np.zeros(len(means))
    if sizes is not None:
        logs[len(_PRIORS) :] = np.log((sizes / sizes.mean()).clip(1 / _SIZE_RANGE))
    power, power_deviation = _SIZE_POWER
    return means + power * logs, np.column_stack([np.diag(deviations), power_deviation * logs])


class Process:
    """The posterior after seeing `targets` at the coalitions `rows`."""

    def __init__(self, covariance: Covariance, rows: Floats, targets: Floats) -> None:
        self.covariance, self.rows = covariance, rows
        matrix = np.vstack(
            [covariance(block, rows) for block in np.array_split(rows, len(rows) // 256 + 1)]
        )
        matrix[np.diag_indices(len(rows))] += covariance.noise
        self._factor = cholesky(matrix.T, lower=True, check_finite=False, overwrite_a=True)
        self._whitened = solve_triangular(self._factor, targets, lower=True, check_finite=False)

    def at(self, coalitions: Floats) -> tuple[Floats, Floats, Floats]:
        """Means, variances, and the factor F by which F'F is what the samples explain."""
        cross = self.covariance(coalitions, self.rows).T
        explained = solve_triangular(
            self._factor, cross, lower=True, check_finite=False, overwrite_b=True
        )
        variances = self.covariance.diagonal(coalitions) - np.einsum(
            "ij,ij->j", explained, explained
        )
        return self._whitened @ explained, variances.clip(self.covariance.noise), explained
