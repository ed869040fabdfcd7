"""Run an estimator step by step: it proposes coalitions and is told their outcomes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from ..checks import check_choice, check_count
from .auto import MAX_SURROGATE_BUDGET, Auto
from .planned import MAX_EXACT_PLAYERS, Beta, Exact, Kernel, KernelWithReplacement, Lime
from .samples import Fit, Floats, Game, Samples, ends
from .threads import on_one_thread

MAX_PLAYERS = 256
MAX_BUDGET = 2**MAX_EXACT_PLAYERS
MAX_SAMPLED_BUDGET = 100_000
# A fit costs as much as several proposals, so the tolerance is not checked after each.
_CHECK_GROWTH = 1.15


class Estimator(Protocol):
    def propose(self, samples: Samples) -> Floats:
        """The next coalitions that have no outcome yet; none when it has finished."""

    def fit(self, samples: Samples) -> Fit:
        """Values and standard errors from the samples so far."""


MethodName = Literal["auto", "exact", "kernel", "kernel-with-replacement", "lime", "beta"]
METHODS: dict[str, Callable[[int, int, int], Estimator]] = {
    "auto": Auto,
    "exact": Exact,
    "kernel": Kernel,
    "kernel-with-replacement": KernelWithReplacement,
    "lime": Lime,
    "beta": Beta,
}


@dataclass(frozen=True, eq=False)
class Estimate:
    """Values with standard errors, and the samples behind them.

    Attributes
    ----------
    values, errors : array
        One of each for a player.
    full, empty : float
        The outcomes with everyone and with nobody.
    method : str
        The one that made the values: "exact" just where every coalition was scored.
    coalitions, outcomes : array
        Every call.
    spread : array or None
        The error map of Beta sampling.

    Examples
    --------
    >>> found = xl.estimate(lambda presences: presences @ [1, 2, 3], 3)
    >>> found.values.round(), found.method
    (array([1., 2., 3.]), 'exact')
    """

    values: Floats
    errors: Floats
    full: float
    empty: float
    method: str
    coalitions: Floats = field(repr=False)
    outcomes: Floats = field(repr=False)
    spread: Floats | None = field(default=None, repr=False)

    @property
    def calls(self) -> int:
        return len(self.outcomes)

    def samples(self, sizes: ArrayLike | None = None) -> Samples:
        samples = Samples(len(self.values), sizes)
        samples.record(self.coalitions, self.outcomes)
        return samples


@dataclass(frozen=True)
class Sampling:
    """The options of an estimator."""

    method: str = "auto"
    budget: int = 128
    seed: int = 0
    tolerance: float | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_count("budget", self.budget, 2, MAX_BUDGET)
        check_count("seed", self.seed, 0, 2**32 - 1)
        if self.tolerance is not None and not self.tolerance > 0:
            raise ValueError(f"tolerance must be positive; got {self.tolerance!r}.")


def _method_to_run(method: str, n_players: int, budget: int, tolerance: float | None) -> str:
    can_stop_early = tolerance is not None and budget <= MAX_SURROGATE_BUDGET
    if method == "auto" and 2**n_players <= budget and not can_stop_early:
        return "exact"
    if method != "exact":
        limit = MAX_SURROGATE_BUDGET if method == "auto" else MAX_SAMPLED_BUDGET
        check_count(f"The budget of method {method!r}", budget, 2, limit)
    return method


class Estimation:
    """`propose` coalitions and `record` their outcomes until none are left; `result` any time.

    Parameters
    ----------
    n_players, method, budget, seed, tolerance, resume, sizes
        As in `estimate`.

    Examples
    --------
    >>> steps = xl.Estimation(3)
    >>> while len(coalitions := steps.propose()):
    ...     steps.record(coalitions, coalitions @ [1, 2, 3])
    >>> steps.result().values.round()
    array([1., 2., 3.])
    """

    def __init__(
        self,
        n_players: int,
        method: str = "auto",
        budget: int = 128,
        seed: int = 0,
        *,
        tolerance: float | None = None,
        resume: Estimate | None = None,
        sizes: ArrayLike | None = None,
    ) -> None:
        Sampling(method, budget, seed, tolerance)
        n_players = check_count("The number of players", n_players, 1, MAX_PLAYERS)
        self.method = _method_to_run(method, n_players, budget, tolerance)
        if resume is not None and len(resume.values) != n_players:
            raise ValueError(f"resume has {len(resume.values)} players, not {n_players}.")
        self.samples = Samples(n_players, sizes) if resume is None else resume.samples(sizes)
        self.planned_calls = 2**n_players if self.method == "exact" else int(budget)
        self._tolerance, self._seed = tolerance, int(seed)
        # Errors from a handful of samples are themselves too uncertain to stop on.
        self._next_check = 3 * n_players + 8
        self._estimator = METHODS[self.method](n_players, int(budget), int(seed))

    @on_one_thread
    def propose(self) -> Floats:
        missing = self.samples.unseen(ends(self.samples.n_players))
        if len(missing) or self._is_within_tolerance():
            return missing
        return self._estimator.propose(self.samples).astype(float)

    def _is_within_tolerance(self) -> bool:
        if self._tolerance is None or len(self.samples) < self._next_check:
            return False
        if self._estimator.fit(self.samples).errors.max() <= self._tolerance:
            return True
        self._next_check = round(_CHECK_GROWTH * len(self.samples))
        return False

    def record(self, coalitions: Floats, outcomes: ArrayLike) -> None:
        self.samples.record(coalitions, outcomes)

    @on_one_thread
    def result(self) -> Estimate:
        full, empty = self.samples.lookup(ends(self.samples.n_players)).tolist()
        if np.isnan([full, empty]).any():
            raise ValueError("There is no estimate before the first proposal has been recorded.")
        samples, method, estimator = self.samples, self.method, self._estimator
        if method == "exact" and (known := len(samples.binary()[1])) < self.planned_calls:
            method = "auto" if known <= MAX_SURROGATE_BUDGET else "kernel"
            estimator = (
                Auto(samples.n_players, known, self._seed) if method == "auto" else estimator
            )
        fit = estimator.fit(samples)
        return Estimate(
            fit.values,
            fit.errors,
            full,
            empty,
            method,
            samples.coalitions,
            samples.outcomes,
            fit.spread,
        )

    def run(self, game: Game, progress: bool = False) -> Estimate:
        with tqdm(
            desc="Model calls", total=self.planned_calls, disable=not progress, delay=1, leave=False
        ) as bar:
            while len(batch := self.propose()):
                self.samples.ask(game, batch)
                bar.update(min(len(self.samples), self.planned_calls) - bar.n)
        return self.result()


def estimate(
    game: Game,
    n_players: int,
    method: MethodName = "auto",
    budget: int = 128,
    seed: int = 0,
    *,
    tolerance: float | None = None,
    resume: Estimate | None = None,
    sizes: ArrayLike | None = None,
    progress: bool = False,
) -> Estimate:
    """Estimate the Shapley values of any game.

    A player's value is the mean of game(S with the player) - game(S), over every order in which
    the players can join, where S are those who came before (Shapley, 1953).

    Parameters
    ----------
    game : function
        From (n, n_players) presences to n outcomes.
    n_players : int
    method : {"auto", "exact", "kernel", "kernel-with-replacement", "lime", "beta"}
        docs/methods.md defines them. "lime" and "beta" do not tend to Shapley values.
    budget : int
        The most calls. "exact" ignores it.
    seed : int
    tolerance : float, optional
        Stop once every standard error is this small.
    resume : Estimate, optional
        An earlier one of the same game, whose calls are reused and counted.
    sizes : array, optional
        Such as the players' areas. They give "auto" a first guess at who matters.
    progress : bool

    Returns
    -------
    Estimate

    Examples
    --------
    >>> found = xl.estimate(lambda presences: presences @ [1, 2, 3], 3)
    >>> found.values.round(), found.method
    (array([1., 2., 3.]), 'exact')
    """
    steps = Estimation(
        n_players, method, budget, seed, tolerance=tolerance, resume=resume, sizes=sizes
    )
    return steps.run(game, progress)
