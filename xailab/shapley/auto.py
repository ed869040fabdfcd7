"""The default estimator: fit a surrogate, ask what it is unsure of, and read the values off it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .pool import Pool, spread_over_sizes
from .samples import Fit, Floats, Samples, ends, paired
from .surrogate import Surrogate, Tuning, tune

MAX_SURROGATE_BUDGET = 8192
_SMALL_POOL = 2048, 6144
_LARGE_POOL = 16384
_CANDIDATES = 600
# Choosing a coalition costs the square of the samples, so past this many they are only drawn.
_CHOSEN = 2048
_REFIT_GROWTH = 1.3
# A fitted covariance is too sure of itself, the more so the fewer samples each player has. Errors
# grow by the first number plus the second times (players / samples)^2; set on the tuning games.
_WIDENING = 1.25, 0.9


class Auto:
    def __init__(self, n_players: int, budget: int, seed: int) -> None:
        self.n_players, self.budget, self.seed = n_players, min(budget, 2**n_players), seed
        self._tuning: Tuning | None = None
        self._tuned_at = 0

    @cached_property
    def _small_pool(self) -> Pool:
        # Samples are chosen for this pool's map, so it must stay well ahead of them.
        size = int(np.clip(6 * self.budget, *_SMALL_POOL))
        return Pool.draw(self.n_players, size, np.random.default_rng([self.seed, 1]))

    @cached_property
    def _large_pool(self) -> Pool:
        return Pool.draw(self.n_players, _LARGE_POOL, np.random.default_rng([self.seed, 2]))

    def propose(self, samples: Samples) -> Floats:
        seen = len(samples.binary()[1])
        count = min(max(4, seen // 20 * 2), self.budget - seen)
        if count <= 0:
            return np.empty((0, self.n_players))
        if len(opening := samples.unseen(self._opening())):
            return opening[: self.budget - seen]
        candidates = self._candidates(samples, seen, count)
        if seen >= _CHOSEN:
            return candidates[:count]
        if self._tuning is None or seen >= _REFIT_GROWTH * self._tuned_at:
            self._tuning, self._tuned_at = tune(samples), seen
        return _most_informative(
            Surrogate(samples, self._tuning), self._small_pool, candidates, count
        )

    def fit(self, samples: Samples) -> Fit:
        full, empty = samples.lookup(ends(self.n_players))
        if self.n_players == 1:
            return Fit(np.array([full - empty]), np.zeros(1))
        surrogate, pool = Surrogate(samples), self._large_pool
        outcomes, variances = surrogate.predict(pool.rows)
        values = pool.values(outcomes, full, empty)
        variance = _shared_variance(surrogate, self._small_pool) + pool.to_values**2 @ (
            variances * pool.coverage
        )
        widening = _WIDENING[0] + _WIDENING[1] * min(2, self.n_players / len(samples)) ** 2
        return Fit(
            values, np.sqrt(widening**2 * variance + pool.sampling_variance(outcomes, values))
        )

    def _opening(self) -> Floats:
        """Each third of the players and its complement, for the first surrogate to stand on."""
        thirds = np.random.default_rng([self.seed, 3]).permutation(self.n_players) % 3
        return paired((thirds == np.arange(3)[:, None]).astype(float))

    def _candidates(self, samples: Samples, seen: int, count: int) -> Floats:
        """New coalitions of every size, in complementary pairs where both are new."""
        rng = np.random.default_rng([self.seed, 4, seen])
        wanted = max(_CANDIDATES, 3 * count) + (seen if 2**self.n_players < 16 * seen else 0)
        drawn, _ = spread_over_sizes(self.n_players, wanted, rng)
        return samples.unseen(paired(rng.permutation(drawn[::2])))


def _shared_variance(surrogate: Surrogate, pool: Pool) -> Floats:
    """The values' variance that comes from different coalitions erring together."""
    belief = surrogate.belief(pool.rows)
    weights = pool.to_values * belief.slopes
    total = (surrogate.between(weights, belief, belief) * weights).sum(1)
    own = weights**2 @ (belief.target_variances - surrogate.covariance.noise)
    return np.asarray((total - own).clip(0))


def _most_informative(surrogate: Surrogate, pool: Pool, candidates: Floats, count: int) -> Floats:
    """Greedily, the candidates whose outcomes would most shrink the values' total variance."""
    pooled, offered = surrogate.belief(pool.rows), surrogate.belief(candidates)
    with_values = surrogate.between(pool.to_values * pooled.slopes, pooled, offered)
    variances = offered.target_variances
    factors = np.zeros((count, len(candidates)))
    chosen: list[int] = []
    for turn in range(min(count, len(candidates))):
        gains = (with_values**2).sum(0) / variances
        gains[chosen] = -1
        best = int(gains.argmax())
        chosen.append(best)
        # Condition on the chosen one; its outcome is not needed for that.
        shared = surrogate.covariance(candidates[[best]], candidates)[0]
        shared -= (
            offered.explained[:, best] @ offered.explained + factors[:turn, best] @ factors[:turn]
        )
        factors[turn] = shared / np.sqrt(variances[best])
        with_values -= np.outer(with_values[:, best] / np.sqrt(variances[best]), factors[turn])
        variances = (variances - factors[turn] ** 2).clip(surrogate.covariance.noise)
    return candidates[chosen]
