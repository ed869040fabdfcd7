"""Pictures in which each region is present to some degree."""

from __future__ import annotations

from functools import cached_property

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import entry
from .boxes import window
from .fills import BORDER, FILLS, Fill
from .reading import Picture
from .regions import MAX_REGIONS, Regions


class Masker:
    """Blends each region with a fill that is drawn once. Only `window` ever changes."""

    def __init__(self, picture: Picture, regions: Regions, fill: str | Fill, seed: int) -> None:
        self.picture, self.regions = picture, regions
        box = regions.box
        self.window = window(box, picture.shape)
        near = window(box, picture.shape, BORDER)
        draw = entry("fill", fill, FILLS)
        self.all_hidden = picture.copy()
        filled = np.asarray(
            draw(self.all_hidden, regions.labels, near, np.random.default_rng(seed))
        )
        if filled.shape != picture[near].shape or filled.dtype != np.uint8:
            raise ValueError(
                f"A fill returns uint8 pixels for its window, of shape {picture[near].shape}; "
                f"got {filled.dtype} of shape {filled.shape}."
            )
        self.all_hidden[near] = cv2.copyTo(
            filled, (regions.labels[near] >= 0).view(np.uint8), picture[near].copy()
        )

    @cached_property
    def blend(self) -> Blend:
        """Of the window alone."""
        at = self.window
        return Blend(self.picture[at], self.all_hidden[at], self.regions.labels[at])

    def __call__(self, presence: ArrayLike) -> Picture:
        """The picture for one vector of presences: 1 shows a region, 0 hides it."""
        masked = self.picture.copy()
        masked[self.window] = self.blend(self.check(presence)[0])
        return masked

    def check(self, presence: ArrayLike) -> NDArray[np.float32]:
        """Presences as an (n, regions) array."""
        rows = np.atleast_2d(np.asarray(presence, np.float32))
        if rows.shape[1:] != (len(self.regions),) or not ((rows >= 0) & (rows <= 1)).all():
            raise ValueError(
                f"Presences are rows of {len(self.regions)} numbers in 0..1, one for each region; "
                f"got shape {rows.shape}."
            )
        return rows


class Blend:
    """p * picture + (1 - p) * fill, with p the presence of each pixel's region."""

    def __init__(self, picture: Picture, all_hidden: Picture, labels: NDArray[np.int16]) -> None:
        self._picture, self._all_hidden = picture, all_hidden
        # The background is the same in both pictures, so it can count as any region.
        self._labels = labels.clip(0).astype(np.uint8)

    def __call__(self, presence: NDArray[np.floating]) -> Picture:
        table = np.zeros(MAX_REGIONS, np.float32)
        table[: len(presence)] = presence
        shown, hidden = (cv2.LUT(self._labels, shares) for shares in (table, 1 - table))
        return np.asarray(cv2.blendLinear(self._picture, self._all_hidden, shown, hidden), np.uint8)
