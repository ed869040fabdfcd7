"""The segmenter's view of a box: a crop of fixed size around it, and the way back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..images.boxes import Box, Window, window
from ..images.reading import Picture

HEIGHT, WIDTH = 280, 168
OUTSIDE = (124, 116, 104)
# The view's least height and width, as multiples of the box's.
_CONTEXT = 1.2, 1.3
# A view is squeezed into the crop, but only so far: its width over its height stays in this range.
_ASPECTS = 0.5, 1.1


@dataclass(frozen=True)
class View:
    """Whole pixels of a picture, which may reach beyond its edges."""

    left: int
    top: int
    width: int
    height: int

    @classmethod
    def around(cls, box: Box) -> View:
        x0, y0, x1, y1 = box
        height, width = _CONTEXT[0] * (y1 - y0), _CONTEXT[1] * (x1 - x0)
        height, width = max(height, width / _ASPECTS[1]), max(width, height * _ASPECTS[0])
        left, top = round((x0 + x1 - width) / 2), round((y0 + y1 - height) / 2)
        # Rounding each edge makes the view of a mirrored box the mirrored view.
        right, bottom = round((x0 + x1 + width) / 2), round((y0 + y1 + height) / 2)
        return cls(left, top, right - left, bottom - top)

    def windows(self, shape: tuple[int, ...]) -> tuple[Window, Window]:
        """What the view and a picture of `shape` share: in the picture, and in the view."""
        edges = self.left, self.top, self.left + self.width, self.top + self.height
        rows, columns = window(edges, shape)
        return (rows, columns), (
            slice(rows.start - self.top, rows.stop - self.top),
            slice(columns.start - self.left, columns.stop - self.left),
        )

    def cut(self, array: NDArray[Any], outside: Any) -> NDArray[Any]:
        """The view's part of `array`, with the value `outside` beyond its edges."""
        in_array, in_view = self.windows(array.shape)
        cut = np.full((self.height, self.width, *array.shape[2:]), outside, array.dtype)
        cut[in_view] = array[in_array]
        return cut

    def crop(self, picture: Picture) -> Picture:
        """The network's input."""
        return resized(self.cut(picture, OUTSIDE), (WIDTH, HEIGHT))

    def place(self, box: Box) -> NDArray[np.float32]:
        """The box as shares of the view."""
        shares = (np.array(box) - [self.left, self.top] * 2) / ([self.width, self.height] * 2)
        return np.asarray(shares, np.float32)


def resized(picture: Picture, size: tuple[int, int]) -> Picture:
    shrinks = size[0] * size[1] < picture.shape[0] * picture.shape[1]
    resampling = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(picture, size, interpolation=resampling), np.uint8)
