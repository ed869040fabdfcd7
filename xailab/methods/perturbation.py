"""Maps from hiding parts of the picture. They need nothing of a model but its answers."""

from __future__ import annotations

import math

import numpy as np
import torch
import torch.nn.functional as F
from scipy.ndimage import center_of_mass
from torch import Tensor

from ..images.boxes import Box, area
from ..images.regions import MAX_REGIONS, Regions, grid_regions, superpixel_regions
from ..metrics.maps import finish_maps
from ..shapley.ranking import densities
from .cases import Case

_REGIONS_A_CALL, _FEWEST_REGIONS = 0.375, 16
# As shares of the object's size: how far alike values reach, and how they fade from its centre.
_LIKENESS, _FADE = 0.12, 0.4
# The grids of the two papers.
_RISE_CELLS, _D_RISE_CELLS = 7, 16


def ranked_regions(case: Case, budget: int, seed: int) -> Tensor:
    """Superpixels, ranked by playing the coalitions on which the score turns."""
    count = int(np.clip(_REGIONS_A_CALL * budget, _FEWEST_REGIONS, 0.75 * MAX_REGIONS))
    regions = superpixel_regions(case.picture, _window_box(case), count=count)
    box = np.array(case.box or _window_box(case))
    places = _centres(case, regions)
    offsets = (places - (box[:2] + box[2:]) / 2) / (box[2:] - box[:2])
    # A box says where to look first. A whole picture does not: its shortcut may lie in a corner.
    fade = np.exp(-np.square(offsets).sum(1) / (2 * _FADE**2) * (case.box is not None))
    distances = np.square(places[:, None] - places).sum(2) / area(box)
    likeness = 1 + np.exp(-distances / (2 * _LIKENESS**2)) + 0.5 * np.eye(len(regions))
    values = densities(
        case.game(regions, "log-odds"),
        regions.areas / area(box),
        likeness * np.outer(fade, fade),
        fade,
        budget - case.overhead,
        np.random.default_rng(seed),
    )
    if values.max() <= 0:
        return torch.zeros(case.size)
    # What speaks against the target stays near zero, but keeps its rank.
    levels = np.logaddexp(0, 8 * values / np.abs(values).max())
    return _painted(levels, regions)


def occlusion(case: Case, budget: int, seed: int) -> Tensor:
    """The score's mean drop under the sliding squares that cover each pixel."""
    height, width = case.picture[case.window].shape[:2]
    rows, columns = (max(2, min(math.isqrt(budget) + 1, side)) for side in (height, width))
    regions = grid_regions(case.picture, _window_box(case), rows=rows, columns=columns)
    hidden = np.zeros((rows - 1, columns - 1, rows, columns))
    for row, column in np.ndindex(hidden.shape[:2]):
        hidden[row, column, row : row + 2, column : column + 2] = 1
    hidden = hidden.reshape(-1, rows * columns)
    scores = case.game(regions, "probability")(1 - np.vstack([0 * hidden[0], hidden]))
    return _painted(((scores[0] - scores[1:]) @ hidden / hidden.sum(0)).clip(0), regions)


def rise(case: Case, budget: int, seed: int) -> Tensor:
    """Each pixel's covariance with the score, over smooth random masks of the whole picture."""
    cells, rng = _RISE_CELLS if case.box is None else _D_RISE_CELLS, np.random.default_rng(seed)
    height, width = case.size
    cell = np.ceil(np.array(case.size) / cells).astype(int)
    shown, weighted = torch.zeros(2, height, width, dtype=torch.float64)
    total = 0.0
    for start in range(0, budget, case.batch_size):
        count = min(case.batch_size, budget - start)
        grids = torch.from_numpy(rng.random((count, 1, cells, cells)) < 0.5).float()
        large = F.interpolate(grids, ((cells + 1) * cell).tolist(), mode="bilinear")[:, 0]
        shifts = zip(large, rng.integers(cell, size=(count, 2)), strict=True)
        masks = torch.stack([one[y : y + height, x : x + width] for one, (y, x) in shifts])
        scores = case.scores(case.inputs * masks[:, None]).double()
        shown += masks.sum(0, dtype=torch.float64)
        weighted += torch.tensordot(scores, masks.double(), 1)
        total += float(scores.sum())
    covariance = weighted - total / budget * shown
    is_rounding = covariance.abs().max() <= 1e-9 * weighted.abs().max()
    return finish_maps((covariance * ~is_rounding).float()[None, None], case.size)[0, 0]


def _window_box(case: Case) -> Box:
    rows, columns = case.window
    return columns.start, rows.start, columns.stop, rows.stop


def _centres(case: Case, regions: Regions) -> np.ndarray:
    """Each region's x and y."""
    labels = regions.labels[case.window]
    inside = center_of_mass(np.ones(labels.shape, bool), labels, np.arange(len(regions)))
    return np.array(inside)[:, ::-1] + _window_box(case)[:2]


def _painted(levels: np.ndarray, regions: Regions) -> Tensor:
    palette = np.append(levels / (levels.max() or 1), 0).astype(np.float32)
    return torch.from_numpy(palette[regions.labels])
