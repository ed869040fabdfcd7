"""Means and rates whose intervals respect that observations come in groups."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

# Fewer independent groups than this get no interval.
FEWEST_GROUPS = 5
_RESAMPLES = 1000
_Z = 1.96


def mean_with_interval(values: ArrayLike, groups: ArrayLike) -> dict[str, float]:
    """The mean without NaNs, its 95% interval from a bootstrap of whole groups, and the count."""
    sums, sizes = _totals(values, groups)
    low = high = np.nan
    if len(sizes) >= FEWEST_GROUPS:
        rng = np.random.default_rng(0)
        draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
        low, high = np.quantile([sums[d].sum() / sizes[d].sum() for d in draws], [0.025, 0.975])
    mean = sums.sum() / sizes.sum() if len(sizes) else np.nan
    return {"mean": mean, "low": low, "high": high, "count": int(sizes.sum())}


def rate_with_interval(hits: ArrayLike, groups: ArrayLike) -> dict[str, float]:
    """As `mean_with_interval` for zeros and ones, by Wilson's rule, which holds at 0 and 1 too."""
    sums, sizes = _totals(hits, groups)
    rate = sums.sum() / sizes.sum() if len(sizes) else np.nan
    low = high = np.nan
    if len(sizes) >= FEWEST_GROUPS:
        count = effective_count(hits, groups)
        centre = rate + _Z**2 / (2 * count)
        reach = _Z * np.sqrt(rate * (1 - rate) / count + (_Z / (2 * count)) ** 2)
        low, high = (np.array([centre - reach, centre + reach]) / (1 + _Z**2 / count)).clip(0, 1)
    return {"rate": rate, "low": low, "high": high, "count": int(sizes.sum())}


def effective_count(hits: ArrayLike, groups: ArrayLike) -> float:
    """How many independent observations would fix the rate as well as these do."""
    sums, sizes = _totals(hits, groups)
    rate, count = sums.sum() / sizes.sum(), sizes.sum()
    if rate in (0, 1):
        return len(sizes)
    design_effect = np.square(sums - rate * sizes).sum() / (count * rate * (1 - rate))
    return float(count / max(1, design_effect))


def _totals(values: ArrayLike, groups: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    numbers = np.asarray(values, float)
    known = ~np.isnan(numbers)
    members = np.unique(np.asarray(groups)[known], return_inverse=True)[1]
    return np.bincount(members, numbers[known]), np.bincount(members)
