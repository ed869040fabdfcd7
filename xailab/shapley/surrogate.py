"""A stand-in for a game: a Gaussian process behind a link that may saturate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from .process import Covariance, Process
from .samples import Floats, Samples
from .threads import on_one_thread

# How far beyond the outcomes' range the sigmoid levels off. Infinity is no sigmoid at all.
_HEADROOMS = (0.06, np.inf)
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(7)
_NODE_WEIGHTS = _NODE_WEIGHTS / _NODE_WEIGHTS.sum()
_CHUNK = 1024
_FITTED_SAMPLES = 640


@dataclass(frozen=True)
class Link:
    """Maps outcomes to standardised targets and back."""

    low: float
    span: float
    saturates: bool
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fitted(cls, outcomes: Floats, headroom: float) -> Link:
        span, saturates = float(np.ptp(outcomes)) or 1.0, bool(np.isfinite(headroom))
        beyond = headroom * span if saturates else 0.0
        raw = cls(float(outcomes.min()) - beyond, span + 2 * beyond, saturates)
        targets = raw.to_targets(outcomes)
        return cls(raw.low, raw.span, saturates, float(targets.mean()), float(targets.std()) or 1.0)

    def to_targets(self, outcomes: Floats) -> Floats:
        shares = (outcomes - self.low) / self.span
        return ((logit(shares) if self.saturates else shares) - self.centre) / self.scale

    def to_outcomes(self, targets: Floats) -> Floats:
        raw = targets * self.scale + self.centre
        return self.low + self.span * (expit(raw) if self.saturates else raw)

    def log_stretch(self, outcomes: Floats) -> float:
        """The log-Jacobian of `to_targets`, which makes the likelihoods of two links comparable."""
        shares = (outcomes - self.low) / self.span
        slopes = shares * (1 - shares) if self.saturates else np.ones_like(shares)
        return -float(np.log(slopes * self.span * self.scale).sum())


@dataclass(frozen=True)
class Belief:
    """For some coalitions: each outcome's mean and variance, and its linear tie to the process."""

    rows: Floats
    means: Floats
    variances: Floats
    slopes: Floats
    target_variances: Floats
    explained: Floats


@dataclass(frozen=True)
class Tuning:
    """The part of a surrogate that is slow to fit, and that a few more samples hardly change."""

    headroom: float
    covariance: Covariance


@on_one_thread
def tune(samples: Samples) -> Tuning:
    """The link and covariance under which the samples are most probable."""
    rows, outcomes = samples.binary()
    # Fitting is cubic in the samples, and a few hundred settle the covariance.
    some = np.linspace(0, len(rows) - 1, min(len(rows), _FITTED_SAMPLES)).astype(int)
    fits = []
    for headroom in _HEADROOMS:
        link = Link.fitted(outcomes, headroom)
        covariance, cost = Covariance.fitted(
            rows[some], link.to_targets(outcomes[some]), samples.sizes
        )
        fits.append((cost - link.log_stretch(outcomes[some]), Tuning(headroom, covariance)))
    return min(fits, key=lambda fit: fit[0])[1]


class Surrogate:
    """Fitted to the samples in which every player is wholly present or absent."""

    @on_one_thread
    def __init__(self, samples: Samples, tuning: Tuning | None = None) -> None:
        self._samples = samples
        self.tuning = tuning or tune(samples)
        self.covariance = self.tuning.covariance
        rows, outcomes = samples.binary()
        self.link = Link.fitted(outcomes, self.tuning.headroom)
        self._process = Process(self.covariance, rows, self.link.to_targets(outcomes))

    def belief(self, coalitions: Floats) -> Belief:
        """Coalitions that were sampled keep their outcome, with no variance."""
        centres, spreads, explained = self._process.at(coalitions)
        deviations = np.sqrt(spreads)
        outcomes = self.link.to_outcomes(centres[:, None] + deviations[:, None] * _NODES)
        means = outcomes @ _NODE_WEIGHTS
        variances = (outcomes - means[:, None]) ** 2 @ _NODE_WEIGHTS
        slopes = outcomes @ (_NODES * _NODE_WEIGHTS) / deviations
        known = self._samples.lookup(coalitions)
        is_open = np.isnan(known)
        return Belief(
            coalitions,
            np.where(is_open, means, known),
            variances * is_open,
            slopes * is_open,
            spreads,
            explained,
        )

    @on_one_thread
    def predict(self, coalitions: Floats) -> tuple[Floats, Floats]:
        """Means and variances of any number of outcomes, in flat memory."""
        chunks = (
            self.belief(coalitions[start : start + _CHUNK])
            for start in range(0, len(coalitions), _CHUNK)
        )
        means, variances = np.hstack([(chunk.means, chunk.variances) for chunk in chunks])
        return means, variances

    def between(self, weights: Floats, first: Belief, second: Belief) -> Floats:
        """The covariance of `weights @` the first targets with the second ones, without noise."""
        prior = sum(
            weights[:, start : start + 128]
            @ self.covariance(first.rows[start : start + 128], second.rows)
            for start in range(0, len(first.rows), 128)
        )
        return prior - (weights @ first.explained.T) @ second.explained
