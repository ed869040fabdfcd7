"""Horizontal bands of the box, for a person whose parts cannot be trusted."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..images.boxes import Box, window
from ..images.reading import Picture
from ..images.regions import Regions, grid_regions
from .parts import BANDS


class SegmentationError(ValueError):
    """The segmenter finds no person in the box."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} finds no person in the box. Check that it is (x0, y0, x1, y1), or "
            "pass other players, such as regions=xl.grid_regions(image, box)."
        )


def bands(
    picture: Picture, box: Box, reason: str, spared: NDArray[np.bool_] | None = None
) -> Regions:
    """Bands with a note that gives `reason`. They leave out `spared`, unless that is nearly all."""
    inside = window(box, picture.shape)
    rows = min(len(BANDS), inside[0].stop - inside[0].start)
    labels = grid_regions(picture, box, rows=rows, columns=1).labels
    if spared is not None and spared[inside].mean() < 0.95:
        labels[spared] = -1
    regions = Regions(labels, BANDS[:rows], f"The players are horizontal bands: {reason}.")
    return replace(regions, spared=spared)


def too_small(picture: Picture, box: Box, min_height: float) -> Regions:
    reason = (
        f"the box is {box[3] - box[1]:.0f} px high, and part maps are unreliable below "
        f"{min_height:g} px"
    )
    return bands(picture, box, reason)
