"""What each step of fine-tuning shows, and at what learning rate."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from ..datasets.records import Signs
from .recipe import Recipe

_WARM_UP_SHARE = 0.1
# Keeps a few unreadable signs from taking every repeat.
_LEAST_ERROR = 0.003


def one_cycle(done: float) -> float:
    """One cycle: a linear rise, then half a cosine."""
    if done < _WARM_UP_SHARE:
        return 0.04 + 0.96 * done / _WARM_UP_SHARE
    return (1 + math.cos(math.pi * (done - _WARM_UP_SHARE) / (1 - _WARM_UP_SHARE))) / 2


def scheduled_batches(signs: Signs, recipe: Recipe) -> list[tuple[NDArray[np.int64], bool]]:
    """For each step, the signs that it shows and whether they are joined into mosaics."""
    rng = np.random.default_rng(recipe.seed)
    labels = np.array([sign.label for sign in signs])
    weights = np.bincount(labels)[labels] ** -float(recipe.balance)
    total = math.ceil(recipe.epochs * len(signs))
    # Each sign recurs at even intervals, so none is left out by chance.
    turns = np.arange(math.ceil(total * weights.max() / weights.sum()) + 1)
    moments = (turns + rng.random((len(signs), len(turns)))) / weights[:, None]
    order = np.argsort(moments, axis=None)[:total] // len(turns)
    batches: list[tuple[NDArray[np.int64], bool]] = []
    start = 0
    while start < total:
        step = len(batches)
        due = math.floor((step + 1) * recipe.mosaics) > math.floor(step * recipe.mosaics)
        count = recipe.batch_size * (4 if due else 1)
        batches.append((order.take(range(start, start + count), mode="wrap"), due))
        start += count
    return batches


def with_hard_signs(
    batch: NDArray[np.int64], errors: NDArray[np.float64], focus: float, rng: np.random.Generator
) -> NDArray[np.int64]:
    """The batch, with the share `focus` redrawn in proportion to each sign's recent error."""
    if not focus:
        return batch
    weights = errors + _LEAST_ERROR
    hard = rng.choice(len(errors), len(batch), p=weights / weights.sum())
    return np.where(rng.random(len(batch)) < focus, hard, batch)
