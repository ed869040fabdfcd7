"""Means whose intervals respect that observations come in groups."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 1000


def mean_with_interval(values: ArrayLike, groups: ArrayLike) -> dict[str, float]:
    """The mean without NaNs, its 95% interval from a bootstrap of whole groups, and the count."""
    numbers = np.asarray(values, float)
    known = ~np.isnan(numbers)
    members = np.unique(np.asarray(groups)[known], return_inverse=True)[1]
    sums, sizes = np.bincount(members, numbers[known]), np.bincount(members)
    low = high = np.nan
    if len(sizes) > 1:
        rng = np.random.default_rng(0)
        draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
        low, high = np.quantile([sums[d].sum() / sizes[d].sum() for d in draws], [0.025, 0.975])
    mean = sums.sum() / sizes.sum() if len(sizes) else np.nan
    return {"mean": mean, "low": low, "high": high, "count": int(sizes.sum())}
