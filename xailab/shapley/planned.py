"""Estimators that know all their coalitions in advance: exact, KernelSHAP, LIME and Beta."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.special import comb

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
        self.n_players, self.seed = n_players, seed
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
        outcomes = samples.lookup(self.rows)
        known = ~np.isnan(outcomes)
        full, empty = samples.lookup(ends(self.n_players))
        # Rows that were to be enumerated are a mere sample until the plan is finished.
        draws = self.draws if known.all() else np.arange(len(known)) // (1 + self.is_efficient)
        return fit_with_errors(
            self.rows[known].astype(float),
            outcomes[known],
            self.weights[known],
            draws[known],
            scale=float(np.ptp(samples.outcomes)),
            seed=self.seed,
            ends=(full, empty) if self.is_efficient else None,
            ridge=self.ridge,
        )


class Exact(Planned):
    def plan(self, count: int, rng: np.random.Generator) -> None:
        n = self.n_players
        if n > MAX_EXACT_PLAYERS:
            raise ValueError(
                f"Exact values for {n} players need 2^{n} calls, past the limit of "
                f"{MAX_EXACT_PLAYERS} players. Use method='auto'."
            )
        self.rows = paired(rng.permutation(every_coalition(n)[1 : 2 ** (n - 1)]))
        self.weights = shapley_kernel(self.rows)
        self.draws = np.full(len(self.rows), -1)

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


def shapley_kernel(coalitions: Floats) -> Floats:
    n, sizes = coalitions.shape[1], coalitions.sum(1, dtype=float)
    return np.asarray((n - 1) / (comb(n, sizes) * sizes * (n - sizes)))


class Kernel(Planned):
    """KernelSHAP on the coalitions and weights that shap chooses, with a rank-safe solver."""

    def plan(self, count: int, rng: np.random.Generator) -> None:
        self.rows, self.weights = _coalitions_of_shap(self.n_players, count, self.seed)
        sizes = self.rows.sum(1).astype(int)
        enumerated = np.bincount(sizes)[sizes] == comb(self.n_players, sizes)
        # A coalition and its complement are drawn together.
        pairs = np.unique(self.rows != self.rows[:, :1], axis=0, return_inverse=True)[1]
        self.draws = np.where(enumerated, -1, pairs)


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
        outcomes = samples.lookup(self.rows)
        known = np.flatnonzero(~np.isnan(outcomes))
        rng = np.random.default_rng([self.seed, 2])
        subsets = (rng.permutation(known)[: round(0.75 * len(known))] for _ in range(4))
        fits = [solve(self.rows[s].astype(float), outcomes[s], self.weights[s])[0] for s in subsets]
        spread = np.std(fits, axis=0)
        # Averaging only four fits adds their own scatter to the sampling error.
        errors = np.hypot(super().fit(samples).errors, spread / np.sqrt(3))
        return Fit(np.mean(fits, axis=0), errors, spread)
