"""The coalitions that a game has been asked about, and its answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats: TypeAlias = NDArray[np.floating]
Game: TypeAlias = Callable[[Floats], ArrayLike]


@dataclass(frozen=True)
class Fit:
    """What an estimator makes of the samples. Only Beta sampling has a `spread`."""

    values: Floats
    errors: Floats
    spread: Floats | None = None


class Samples:
    """Holds each coalition once. A coalition is a row of presences in 0..1.

    `sizes`, such as the players' areas, are a first guess at how much each matters.
    """

    def __init__(self, n_players: int, sizes: ArrayLike | None = None) -> None:
        self.n_players = n_players
        self.sizes = None if sizes is None else _checked_sizes(sizes, n_players)
        self._outcomes: dict[bytes, float] = {}

    def __len__(self) -> int:
        return len(self._outcomes)

    @property
    def coalitions(self) -> Floats:
        packed = np.frombuffer(b"".join(self._outcomes), np.float32)
        return packed.reshape(-1, self.n_players).astype(float)

    @property
    def outcomes(self) -> Floats:
        return np.fromiter(self._outcomes.values(), float, len(self))

    def binary(self) -> tuple[Floats, Floats]:
        """The coalitions with no player half present, and their outcomes."""
        rows = self.coalitions
        whole = (rows % 1 == 0).all(1)
        return rows[whole], self.outcomes[whole]

    def lookup(self, coalitions: ArrayLike) -> Floats:
        """Each coalition's outcome, or NaN if it has none yet."""
        return np.array([self._outcomes.get(key, np.nan) for key in _keys(coalitions)])

    def unseen(self, coalitions: Floats) -> Floats:
        """The rows that have no outcome yet, each once and in order."""
        first = {key: row for row, key in enumerate(_keys(coalitions)) if key not in self._outcomes}
        return coalitions[list(first.values())]

    def record(self, coalitions: Floats, outcomes: ArrayLike) -> None:
        numbers = np.asarray(outcomes, float)
        if numbers.size != len(coalitions):
            raise ValueError(
                f"A game returns one number for each coalition; for {len(coalitions)} it "
                f"returned shape {numbers.shape}."
            )
        if not np.isfinite(numbers).all():
            raise ValueError("The game returned NaN or infinity, so there is nothing to attribute.")
        self._outcomes.update(zip(_keys(coalitions), numbers.ravel().tolist(), strict=True))

    def ask(self, game: Game, coalitions: Floats) -> Floats:
        """The coalitions' outcomes, calling `game` only for those that are new."""
        if len(new := self.unseen(coalitions)):
            self.record(new, game(new.astype(float)))
        return self.lookup(coalitions)


def _checked_sizes(sizes: ArrayLike, n_players: int) -> Floats:
    numbers = np.array(sizes, float)
    if numbers.shape != (n_players,):
        raise ValueError(f"sizes must be {n_players} numbers; got shape {numbers.shape}.")
    if not (np.isfinite(numbers).all() and numbers.min() >= 0 and numbers.any()):
        raise ValueError("sizes must be finite, none negative, and not all zero.")
    return numbers


def _keys(coalitions: ArrayLike) -> list[bytes]:
    rows = np.ascontiguousarray(coalitions, np.float32)
    return list(rows.view(f"V{4 * rows.shape[1]}").ravel().tolist())


def ends(n_players: int) -> Floats:
    """The full coalition and the empty one."""
    return np.array([np.ones(n_players), np.zeros(n_players)])


def every_coalition(n_players: int) -> Floats:
    """Row c holds the coalition in which bit i of c says whether player i is present."""
    return ((np.arange(2**n_players)[:, None] >> np.arange(n_players)) & 1).astype(np.float32)


def paired(coalitions: Floats) -> Floats:
    """Each coalition followed by its complement."""
    return np.stack([coalitions, 1 - coalitions], 1).reshape(-1, coalitions.shape[1])
