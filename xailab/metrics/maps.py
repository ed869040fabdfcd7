"""The arithmetic behind the metrics, and the maps that never look at the model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from ..images.boxes import Box, window


def finish_maps(coarse: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
    """Scale (B, K, h, w) maps to 0..1, resize them bilinearly, and scale them again."""
    return _scaled(F.interpolate(_scaled(coarse), tuple(size), mode="bilinear"))


def _scaled(maps: torch.Tensor) -> torch.Tensor:
    low, high = maps.amin((2, 3), keepdim=True), maps.amax((2, 3), keepdim=True)
    # Stretching a map that is constant up to rounding would show only the rounding.
    return torch.where(high - low > 1e-6 * high.abs(), (maps - low) / (high - low), 0)


def as_maps(given: Any, size: Sequence[int]) -> torch.Tensor:
    """Anyone's maps as (n, H, W) in 0..1. Those that leave that range are scaled into it."""
    maps = torch.as_tensor(given if isinstance(given, torch.Tensor) else np.array(given))
    maps = maps.detach().float().cpu()
    maps = maps[:, 0] if maps.ndim == 4 and maps.shape[1] == 1 else maps
    maps = maps[None] if maps.ndim == 2 else maps
    if maps.ndim != 3 or not maps.numel():
        raise ValueError(
            f"Maps have shape (height, width) or (n, height, width); got {tuple(maps.shape)}. "
            "Sum over any colour channels first."
        )
    if not maps.isfinite().all():
        raise ValueError("A map holds NaN or infinity.")
    height, width = maps.shape[1:]
    if height != width and abs(height * size[1] - width * size[0]) > max(size):
        raise ValueError(f"A map of shape {(height, width)} cannot cover {tuple(size)} pixels.")
    resized = F.interpolate(maps[None], tuple(size), mode="bilinear")
    is_outside = ((maps < 0) | (maps > 1)).any(2).any(1)[:, None, None]
    return torch.where(is_outside, _scaled(resized), resized)[0]


def cropped_to(maps: torch.Tensor, seen: Box, size: Sequence[int]) -> torch.Tensor:
    """The part `seen` of a whole picture's maps, at the size of the model's input."""
    x0, y0, x1, y1 = map(int, seen)
    cropped = F.pad(maps, (-x0, x1 - maps.shape[2], -y0, y1 - maps.shape[1]))
    return F.interpolate(cropped[None], tuple(size), mode="bilinear", antialias=True)[0].clamp(0, 1)


def centred_map(size: Sequence[int], sigma: float, box: Box | None = None) -> torch.Tensor:
    """A Gaussian in the middle of the box, or of the picture; `sigma` is a share of each side."""
    x0, y0, x1, y1 = box or (0, 0, size[1], size[0])
    rows = (torch.arange(size[0]) + 0.5 - y0) / (y1 - y0) - 0.5
    columns = (torch.arange(size[1]) + 0.5 - x0) / (x1 - x0) - 0.5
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
