"""A close view of part of a picture, at a bounded size."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray

from .boxes import Box, window
from .reading import Picture

_BORDER = 0.08


class Zoom:
    def __init__(
        self, around: Box, shape: tuple[int, ...], max_side: int, also: Box | None = None
    ) -> None:
        both = np.array([around, also or around])
        x0, y0, x1, y1 = around = (*both[:, :2].min(0).tolist(), *both[:, 2:].max(0).tolist())
        self._window = rows, columns = window(around, shape, _BORDER * max(x1 - x0, y1 - y0))
        height, width = rows.stop - rows.start, columns.stop - columns.start
        self._scale = min(1.0, max_side / max(height, width))
        self._size = max(1, round(width * self._scale)), max(1, round(height * self._scale))

    def picture(self, picture: Picture) -> Picture:
        return np.asarray(
            cv2.resize(picture[self._window], self._size, interpolation=cv2.INTER_AREA), np.uint8
        )

    def values(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(cv2.resize(values[self._window], self._size), np.float32)

    def labels(self, labels: NDArray[np.int16]) -> NDArray[np.int16]:
        return np.asarray(
            cv2.resize(labels[self._window], self._size, interpolation=cv2.INTER_NEAREST_EXACT),
            np.int16,
        )

    def box(self, box: Box) -> Box:
        rows, columns = self._window
        x0, y0, x1, y1 = ((np.array(box) - [columns.start, rows.start] * 2) * self._scale).tolist()
        return x0, y0, x1, y1
