"""ROAD's noisy linear imputation (Rong et al., arXiv 2202.00449), in time linear in the pixels."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]

NOISE = 0.01
_NEIGHBOURS = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]], np.float32) / 12
_SMALLEST = 8
_TOLERANCE, _MAX_STEPS = 1e-5, 200


def imputed(pixels: Pixels, known: NDArray[np.bool_]) -> Pixels:
    """(channels, H, W), in which each pixel that is not known is the mean of its neighbours."""
    if known.all() or not known.any():
        return pixels * known
    return np.stack([_solved(plane, known.astype(np.float32)) for plane in pixels])


def _solved(plane: Pixels, known: Pixels) -> Pixels:
    """Conjugate gradients, from the answer at half the size, since they spread values slowly."""
    guess: Any = 0
    if min(known.shape) >= 2 * _SMALLEST:
        half = known.shape[1] // 2, known.shape[0] // 2
        share, total = (
            cv2.resize(a, half, interpolation=cv2.INTER_AREA) for a in (known, plane * known)
        )
        means = np.asarray(total / np.maximum(share, 1e-6), np.float32)
        coarse = _solved(means, (share > 0).astype(np.float32))
        guess = cv2.resize(coarse, known.shape[::-1])
    free, counts = 1 - known, _around(np.ones_like(known))

    def excess(values: Pixels) -> Pixels:
        return (counts * values - _around(values)) * free

    values = (plane * known + guess * free).astype(np.float32)
    direction = residual = -excess(values)
    size, enough = np.vdot(residual, residual), _TOLERANCE**2 * np.vdot(values, values)
    for _ in range(_MAX_STEPS):
        if size <= enough:
            break
        change = excess(direction)
        step = size / np.vdot(direction, change)
        values += step * direction
        residual = residual - step * change
        size, before = np.vdot(residual, residual), size
        direction = residual + size / before * direction
    return values


def _around(values: Pixels) -> Any:
    return cv2.filter2D(values, -1, _NEIGHBOURS, borderType=cv2.BORDER_CONSTANT)
