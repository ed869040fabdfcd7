"""Maps painted straight onto pictures, quickly enough for a widget."""

from __future__ import annotations

import cv2
import matplotlib as mpl
import numpy as np
from numpy.typing import NDArray

from ..images.reading import Picture
from .style import HEAT


def painted_regions(
    picture: Picture, labels: NDArray[np.int16], colours: NDArray[np.floating]
) -> Picture:
    """Each region in its RGB(A) colour in 0..1, outlined, on a pale grey copy of the picture."""
    pale = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) * 0.45 + 110).astype(np.uint8)
    palette = np.rint(colours[:, :3] * 255).astype(np.uint8)
    painted = np.where(labels[..., None] >= 0, palette[labels], pale[..., None])
    reach = np.ones((2 + max(labels.shape) // 600,) * 2, np.uint8)
    painted[cv2.dilate(labels, reach) != cv2.erode(labels, reach)] = 60
    return np.asarray(painted, np.uint8)


def heat_overlay(picture: Picture, saliency: NDArray[np.float32], opacity: float = 0.55) -> Picture:
    heat = mpl.colormaps[HEAT](saliency, bytes=True)[..., :3]
    return np.asarray(picture * (1 - opacity) + heat * opacity, np.uint8)
