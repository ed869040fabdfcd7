"""Shapley values as a linear map of a game's outcomes on a pool of coalitions."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from .samples import Floats, paired


@dataclass(frozen=True)
class Pool:
    """KernelSHAP's regression over `rows`, which is exact when they are all the coalitions.

    `coverage` is, for each row, the share of all coalitions of its size that the pool holds.
    """

    rows: Floats
    coverage: Floats
    to_values: Floats

    @classmethod
    def draw(cls, n_players: int, size: int, rng: np.random.Generator) -> Pool:
        rows, coverage = spread_over_sizes(n_players, size, rng)
        design = _beside_size_means(rows, rows.astype(float))
        weighted = design.T * size_weights(rows)
        return cls(rows, coverage, np.linalg.pinv(weighted @ design, 1e-10, True) @ weighted)

    def values(self, outcomes: Floats, full: float, empty: float) -> Floats:
        # Each size's rows are centred, so the map is blind to what depends on the size alone.
        return (full - empty) / self.rows.shape[1] + self.to_values @ outcomes

    def sampling_variance(self, outcomes: Floats, values: Floats) -> Floats:
        """What it costs that the pool is not every coalition."""
        residuals = _beside_size_means(self.rows, outcomes - self.rows @ values)
        of_pairs = residuals[::2] - residuals[1::2]
        return self.to_values[:, ::2] ** 2 @ (of_pairs**2 * (1 - self.coverage[::2]))


def size_weights(rows: Floats) -> Floats:
    """Each size's share of the Shapley kernel, split evenly over the rows of that size."""
    sizes = rows.sum(1).astype(int)
    return np.asarray(1 / (sizes * (rows.shape[1] - sizes) * np.bincount(sizes)[sizes]))


def _beside_size_means(rows: Floats, numbers: Floats) -> Floats:
    """`numbers`, one or a vector for each row, less their mean over the rows of that size."""
    sizes, centred = rows.sum(1), numbers.copy()
    for size in np.unique(sizes):
        centred[sizes == size] -= numbers[sizes == size].mean(0)
    return centred


def spread_over_sizes(
    n_players: int, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """About `count` distinct coalitions in complementary pairs, and their `coverage`.

    Each size gets the same number, or all that it has. The two ends are left out.
    """
    blocks, coverages = [], []
    pairs_left = count // 2
    for size in range(1, n_players // 2 + 1):
        is_middle = 2 * size == n_players
        existing = math.comb(n_players, size) // (1 + is_middle)
        wanted = max(1, pairs_left // (n_players // 2 + 1 - size))
        if 2**n_players <= count + 2:
            wanted = existing
        if existing <= 2 * wanted:
            members = np.array(list(itertools.combinations(range(n_players), size)))
        else:
            members = rng.random((wanted, n_players)).argpartition(size, axis=1)[:, :size]
        block = np.zeros((len(members), n_players), bool)
        np.put_along_axis(block, members, True, axis=1)
        if is_middle:
            block = block == block[:, :1]
        packed = np.packbits(block, axis=1)
        distinct = np.unique(packed.view(f"V{packed.shape[1]}"), return_index=True)[1]
        block = block[rng.permutation(distinct)[:wanted]]
        blocks.append(paired(block.astype(np.float32)))
        coverages.append(np.full(2 * len(block), len(block) / existing))
        pairs_left -= len(block)
    return np.vstack(blocks), np.concatenate(coverages)
