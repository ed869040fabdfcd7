"""Estimators that know all their coalitions in advance: exact, KernelSHAP, LIME and Beta."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import comb

from .pool import size_weights
from .regression import fit_with_errors, solve
from .samples import Fit, Floats, Samples, ends, every_coalition, paired

MAX_EXACT_PLAYERS = 20
BETA_SHAPE = (0.2, 0.1)
_LIME_WIDTH = 0.25


class Planned:
    """A weighted regression over planned rows, which can be fitted before all have outcomes."""

    rows: Floats
    weights: Floats
    draws: Any
    is_efficient = True
    ridge = 0.0

    def __init__(self, n_players: int, budget: int, seed: int) -> None:
        self.n_players, self.budget, self.seed = n_players, budget, seed
        self.plan(budget - 2, np.random.default_rng(seed))
        self._next = 0

    def plan(self, count: int, rng: np.random.Generator) -> None:
        """Set `rows`, `weights` and `draws` for `count` coalitions besides the two ends."""
        raise NotImplementedError

    def propose(self, samples: Samples) -> Floats:
        while self._next < len(self.rows):
            # Batches grow, so that progress shows at once and cheap games still run in bulk.
            stop = self._next + max(4, self._next // 8)
            if len(batch := samples.unseen(self.rows[self._next : stop])):
                return batch
            self._next = stop
        return self.rows[:0]

    def fit(self, samples: Samples) -> Fit:
        rows, weights, draws = self.design(samples)
        full, empty = samples.lookup(ends(self.n_players))
        return fit_with_errors(
            rows.astype(float),
            samples.lookup(rows),
            weights,
            draws,
            scale=float(np.ptp(samples.outcomes)),
            seed=self.seed,
            ends=(full, empty) if self.is_efficient else None,
            ridge=self.ridge,
        )

    def design(self, samples: Samples) -> tuple[Floats, Floats, Any]:
        """The rows that have outcomes, with their weights and draws.

        A small budget's plan is the start of a large one's, so an earlier, longer run counts too.
        """
        plan = self
        while plan._leaves_out(samples) and not np.isnan(samples.lookup(plan.rows)).any():
            plan = type(self)(self.n_players, 2 * plan.budget, self.seed)
            if plan.budget > 64 * len(samples):
                break
        known = ~np.isnan(samples.lookup(plan.rows))
        # Past the first gap, only repeats of earlier rows are known, and they would skew the fit.
        known[len(self.rows) :] &= np.logical_and.accumulate(known)[len(self.rows) :]
        return plan.rows[known], plan.weights[known], plan.draws[known]

    def _leaves_out(self, samples: Samples) -> bool:
        planned = np.unique(np.vstack([ends(self.n_players), self.rows]), axis=0)
        return bool((~np.isnan(samples.lookup(planned))).sum() < len(samples))


def _by_size(samples: Samples) -> tuple[Floats, Floats, Any]:
    """KernelSHAP's design for whatever whole coalitions there are."""
    rows = samples.binary()[0]
    rows = rows[np.ptp(rows, axis=1) > 0]
    return rows, size_weights(rows), _pairs(rows)


def _pairs(rows: Floats) -> Any:
    """A coalition and its complement are one draw. A size that is complete is not drawn: -1."""
    sizes = rows.sum(1).astype(int)
    enumerated = np.bincount(sizes)[sizes] == comb(rows.shape[1], sizes)
    return np.where(enumerated, -1, np.unique(rows != rows[:, :1], axis=0, return_inverse=True)[1])


class Exact(Planned):
    def plan(self, count: int, rng: np.random.Generator) -> None:
        n = self.n_players
        if n > MAX_EXACT_PLAYERS:
            raise ValueError(
                f"Exact values for {n} players need 2^{n} calls, past the limit of "
                f"{MAX_EXACT_PLAYERS} players. Use method='auto'."
            )
        self.rows = paired(rng.permutation(every_coalition(n)[1 : 2 ** (n - 1)]))

    def design(self, samples: Samples) -> tuple[Floats, Floats, Any]:
        return _by_size(samples)

    def fit(self, samples: Samples) -> Fit:
        table = samples.lookup(every_coalition(self.n_players))
        if np.isnan(table).any():
            return super().fit(samples)
        return Fit(exact_values(table), np.zeros(self.n_players))


def exact_values(table: Floats) -> Floats:
    """Shapley values from the outcomes of `every_coalition`, by their definition."""
    n = len(table).bit_length() - 1
    sizes = np.bitwise_count(np.arange(len(table) // 2))
    weights = (1 / (n * comb(n - 1, np.arange(n))))[sizes]
    gains = (np.diff(table.reshape(-1, 2, 2**player), axis=1).ravel() for player in range(n))
    return np.array([weights @ gain for gain in gains])


class Kernel(Planned):
    """KernelSHAP on the coalitions and weights that shap chooses, with a rank-safe solver."""

    def plan(self, count: int, rng: np.random.Generator) -> None:
        self.rows, self.weights = _coalitions_of_shap(self.n_players, count, self.seed)
        self.draws = _pairs(self.rows)

    def design(self, samples: Samples) -> tuple[Floats, Floats, Any]:
        """shap's weights hold only for just its own coalitions."""
        if self._leaves_out(samples) or np.isnan(samples.lookup(self.rows)).any():
            return _by_size(samples)
        return self.rows, self.weights, self.draws


def _coalitions_of_shap(n_players: int, count: int, seed: int) -> tuple[Floats, Floats]:
    if n_players == 1 or count == 0:
        return np.empty((0, n_players)), np.empty(0)
    import shap

    class Chooser(shap.KernelExplainer):
        def solve(self, fraction_evaluated: float, dim: int) -> tuple[Floats, Floats]:
            return np.zeros(n_players), np.zeros(n_players)

    chooser = Chooser(lambda rows: np.zeros(len(rows)), np.zeros((1, n_players)))
    # shap draws from NumPy's global generator.
    users_state = np.random.get_state()  # noqa: NPY002
    try:
        np.random.seed(seed)  # noqa: NPY002
        chooser.shap_values(np.ones(n_players), nsamples=count, silent=True, gc_collect=False)
    finally:
        np.random.set_state(users_state)  # noqa: NPY002
    return chooser.maskMatrix[: chooser.nsamplesAdded], chooser.kernelWeights[
        : chooser.nsamplesAdded
    ]


class KernelWithReplacement(Planned):
    """KernelSHAP with independent draws from the Shapley kernel, so it never becomes exact."""

    def plan(self, count: int, rng: np.random.Generator) -> None:
        n = self.n_players
        count = count if n > 1 else 0
        sizes = np.arange(1, n)
        odds = 1 / (sizes * (n - sizes))
        # One row of random numbers for each draw makes a small budget the start of a large one.
        numbers = rng.random((count, n + 1))
        drawn = sizes[np.searchsorted(np.cumsum(odds), numbers[:, 0] * odds.sum())]
        self.rows = (numbers[:, 1:].argsort(1) < drawn[:, None]).astype(float)
        self.weights, self.draws = np.ones(count), np.arange(count)


class Lime(Planned):
    """Coin-flip coalitions, weighted by cosine distance from the full one, and a ridge fit."""

    is_efficient = False
    ridge = 1.0

    def plan(self, count: int, rng: np.random.Generator) -> None:
        flips = rng.random((count, self.n_players)) < 0.5
        self.rows = np.vstack([np.ones(self.n_players), flips])
        distances = 1 - np.sqrt(self.rows.mean(1))
        self.weights = np.exp(-((distances / _LIME_WIDTH) ** 2) / 2)
        self.draws = np.arange(-1, count)


class Beta(Planned):
    """Beta sampling (Günder et al., 2023): the mean of four fits on 75% of the samples each.

    The spread of those fits is the paper's error map. It is too small for a standard error, so
    `errors` comes from a full bootstrap.
    """

    is_efficient = False

    def plan(self, count: int, rng: np.random.Generator) -> None:
        self.rows = rng.beta(*BETA_SHAPE, (count, self.n_players)).astype(np.float32)
        self.weights, self.draws = np.ones(count), np.arange(count)

    def fit(self, samples: Samples) -> Fit:
        rows, weights, _ = self.design(samples)
        outcomes, rng = samples.lookup(rows), np.random.default_rng([self.seed, 2])
        subsets = (rng.permutation(len(rows))[: round(0.75 * len(rows))] for _ in range(4))
        fits = [solve(rows[s].astype(float), outcomes[s], weights[s])[0] for s in subsets]
        spread = np.std(fits, axis=0)
        # Averaging only four fits adds their own scatter to the sampling error.
        errors = np.hypot(super().fit(samples).errors, spread / np.sqrt(3))
        return Fit(np.mean(fits, axis=0), errors, spread)
