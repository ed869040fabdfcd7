"""Maps painted straight onto pictures, quickly enough for a widget."""

from __future__ import annotations

import cv2
import matplotlib as mpl
import numpy as np
from numpy.typing import NDArray

from ..images.boxes import Box
from ..images.reading import Picture
from .style import HEAT

_BOX_COLOUR = (230, 159, 0)
_LEGIBLE_SIDE, _DARK = 320, 100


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


def enlarged(picture: Picture, labels: NDArray[np.int16]) -> tuple[Picture, NDArray[np.int16], int]:
    """A small crop and its labels, grown by a whole factor so that outlines do not swamp them."""
    factor = max(1, _LEGIBLE_SIDE // max(labels.shape))
    grown = cv2.resize(picture, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)
    return np.asarray(grown, np.uint8), labels.repeat(factor, 0).repeat(factor, 1), factor


def brightened(picture: Picture) -> Picture:
    """A dark picture with its contrast stretched. Any other is returned itself."""
    top = np.percentile(picture, 98)
    if not 0 < top < _DARK:
        return picture
    return np.asarray((picture * (2 * _DARK / top)).clip(0, 255), np.uint8)


def heat_overlay(picture: Picture, saliency: NDArray[np.float32], opacity: float = 0.55) -> Picture:
    heat = mpl.colormaps[HEAT](saliency, bytes=True)[..., :3]
    return np.asarray(picture * (1 - opacity) + heat * opacity, np.uint8)


def with_box(picture: Picture, box: Box | None, factor: int = 1) -> Picture:
    drawn = picture.copy()
    if box is not None:
        x0, y0, x1, y1 = (round(edge * factor) for edge in box)
        cv2.rectangle(drawn, (x0, y0), (x1 - 1, y1 - 1), _BOX_COLOUR, 1 + max(picture.shape) // 200)
    return drawn


def jpeg(picture: Picture) -> bytes:
    _, content = cv2.imencode(".jpg", picture[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 92])
    return content.tobytes()
