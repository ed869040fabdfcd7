"""Pictures in which each region is present to some degree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import check_choice
from .boxes import window
from .fills import BORDER, FILLS
from .reading import Picture
from .regions import Regions


class Masker:
    """Blends each region with a fill that is drawn once. Only `window` ever changes."""

    def __init__(self, picture: Picture, regions: Regions, fill: str, seed: int) -> None:
        self.picture, self.regions = picture, regions
        box = regions.box
        self.window = window(box, picture.shape)
        near = window(box, picture.shape, BORDER)
        filled = picture.copy()
        draw = FILLS[check_choice("fill", fill, FILLS)]
        filled[near] = draw(picture, regions.labels, near, np.random.default_rng(seed))
        labels = regions.labels[self.window]
        original = picture[self.window].astype(np.float32)
        change = (filled[self.window] - original) * (labels >= 0)[..., None]
        self.layers = (original, change, labels.clip(0).astype(np.int64))

    def __call__(self, presence: ArrayLike) -> Picture:
        """The picture for one vector of presences: 1 shows a region, 0 hides it."""
        masked = self.picture.copy()
        masked[self.window] = blend(self.layers, self.check(presence))[0]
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


def blend(layers: Sequence[Any], presence: Any) -> Any:
    """p * image + (1 - p) * fill for a batch of p, on NumPy arrays or on any device's tensors."""
    original, change, labels = layers
    return (original + (1 - presence)[:, labels, None] * change).round()
