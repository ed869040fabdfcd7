"""The arithmetic behind the metrics, and the maps that never look at the model."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from ..images.boxes import Box, window

CENTRED_SIGMAS = (0.35, 0.2)


def centred_map(size: torch.Size, sigma: float) -> torch.Tensor:
    """A Gaussian in the middle of the picture; `sigma` is a share of each side."""
    rows, columns = ((torch.arange(side) + 0.5) / side - 0.5 for side in size)
    return torch.exp(-(rows[:, None] ** 2 + columns**2) / (2 * sigma**2))


def correlation(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Pearson's r of each pair of maps; NaN where one is constant."""
    a, b = (maps.flatten(1) - maps.flatten(1).mean(1, keepdim=True) for maps in (first, second))
    return ((a * b).sum(1) / (a.norm(dim=1) * b.norm(dim=1))).clamp(-1, 1)


def adcc(coherency: Any, complexity: Any, average_drop: Any) -> Any:
    """The harmonic mean of coherency, 1 - complexity and 1 - average drop."""
    with np.errstate(divide="ignore"):
        return 3 / (1 / coherency + 1 / (1 - complexity) + 1 / (1 - average_drop))


def box_metrics(
    saliency: NDArray[np.float32], box: Box | None, shape: tuple[int, ...], seen: Box
) -> dict[str, float]:
    """Metrics against the box at the picture's own size; the map covers its part `seen`."""
    if box is None:
        return dict.fromkeys(("pointing game", "IoU", "share in box"), np.nan)
    x0, y0, x1, y1 = map(int, seen)
    resized = cv2.resize(saliency, (x1 - x0, y1 - y0), interpolation=cv2.INTER_LINEAR)
    before, after = np.maximum([y0, x0], 0), np.maximum([shape[0] - y1, shape[1] - x1], 0)
    padded = np.pad(resized, list(zip(before, after, strict=True)))
    full = padded[max(-y0, 0) :, max(-x0, 0) :][: shape[0], : shape[1]]
    inside = np.zeros(shape[:2], bool)
    inside[window(box, shape)] = True
    marked = full > 0.5
    return {
        "pointing game": float(full.any() and inside.flat[full.argmax()]),
        "IoU": (marked & inside).sum() / max(1, (marked | inside).sum()),
        "share in box": float(full[inside].sum() / max(full.sum(), 1e-12)),
    }


def grid_hits(maps: torch.Tensor) -> torch.Tensor:
    """For maps (mosaics, 4, H, W): whether map k peaks in quarter k, in reading order."""
    height, width = maps.shape[2:]
    peak, place = maps.flatten(2).max(2)
    quarter = 2 * (place // width >= height // 2) + (place % width >= width // 2)
    return ((quarter == torch.arange(4)) & (peak > 0)).float()
