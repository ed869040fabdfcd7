"""Pairwise Shapley interaction indices, from the calls that an estimate already holds."""

from __future__ import annotations

import itertools

import numpy as np

from .planned import exact_values
from .samples import Floats, Samples, every_coalition
from .surrogate import Surrogate

_ENUMERATED_PLAYERS = 15
_PREDICTIONS = 200_000


def interactions(samples: Samples, seed: int = 0) -> Floats:
    """A symmetric matrix: how much more player i adds when j is there. The diagonal is zero.

    It is exact when every coalition was sampled, and otherwise comes from the surrogate.
    """
    n = samples.n_players
    known = len(samples.binary()[1])
    if known < min(2**n, 2 * n):
        raise ValueError(
            f"Interactions of {n} players need at least {2 * n} coalitions in which each is wholly "
            f"present or absent; there are {known}. Use method='auto' with a larger budget."
        )
    if known == 2**n:
        return _from_table(samples.lookup(every_coalition(n)))
    surrogate = Surrogate(samples)
    if n <= _ENUMERATED_PLAYERS:
        return _from_table(surrogate.predict(every_coalition(n))[0])
    return _from_draws(surrogate, n, np.random.default_rng(seed))


def _from_table(table: Floats) -> Floats:
    """The index of (i, j) is j's Shapley value in the game of what i adds."""
    n = len(table).bit_length() - 1
    matrix = np.zeros((n, n))
    for player in range(n if n > 1 else 0):
        gains = np.diff(table.reshape(-1, 2, 2**player), axis=1).ravel()
        matrix[player, np.arange(n) != player] = exact_values(gains)
    return (matrix + matrix.T) / 2


def _from_draws(surrogate: Surrogate, n: int, rng: np.random.Generator) -> Floats:
    """The mean second difference at coalitions whose density runs evenly from 0 to 1."""
    first, second = np.array(list(itertools.combinations(range(n), 2))).T
    single = np.eye(n, dtype=bool)
    flips = np.vstack([np.zeros(n, bool), single, single[first] | single[second]])
    count = max(16, _PREDICTIONS // len(flips))
    matrix = np.zeros((n, n))
    for density in (np.arange(count) + 0.5) / count:
        base = rng.random(n) < density
        at_base, singly, doubly = np.split(
            surrogate.predict((base ^ flips).astype(np.float32))[0], [1, n + 1]
        )
        direction = np.where(base[first] == base[second], 1, -1)
        matrix[first, second] += (
            direction * (doubly - singly[first] - singly[second] + at_base) / count
        )
    return matrix + matrix.T
