"""Boxes as (x0, y0, x1, y1) in pixels."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Box: TypeAlias = tuple[float, float, float, float]
Window: TypeAlias = tuple[slice, slice]

_FORM = "A box is (x0, y0, x1, y1) in pixels: its left, top, right and bottom edges"


def check_box(box: ArrayLike, shape: tuple[int, ...]) -> Box:
    """The box clipped to a picture of `shape`, or an error that names the expected form."""
    try:
        x0, y0, x1, y1 = np.asarray(box, dtype=float).ravel().tolist()
    except (TypeError, ValueError):
        raise ValueError(f"{_FORM}; got {box!r}.") from None
    got = f"{_FORM}; got ({x0:g}, {y0:g}, {x1:g}, {y1:g})"
    if not all(map(math.isfinite, (x0, y0, x1, y1))):
        raise ValueError(f"{got}, which is not finite.")
    if max(x0, y0, x1, y1) <= 1.5 and min(x0, y0, x1, y1) >= -0.5:
        raise ValueError(f"{got}, which looks like shares of the picture in 0..1.")
    if x1 <= x0 or y1 <= y0:
        raise ValueError(f"{got}, which looks like x, y, width, height.")
    height, width = shape[:2]
    clipped = (max(x0, 0.0), max(y0, 0.0), min(x1, float(width)), min(y1, float(height)))
    inside_width, inside_height = clipped[2] - clipped[0], clipped[3] - clipped[1]
    if min(inside_width, inside_height) < 2:
        raise ValueError(f"{got}, which covers under 2 pixels of the {width} x {height} picture.")
    if inside_width * inside_height < 0.1 * (x1 - x0) * (y1 - y0):
        raise ValueError(f"{got}, which lies almost wholly outside the {width} x {height} picture.")
    return clipped


def check_others(
    others: ArrayLike | None, own: ArrayLike, shape: tuple[int, ...]
) -> tuple[Box, ...]:
    """Other people's boxes, clipped to the picture, without `own` and those that lie outside."""
    try:
        given = np.asarray([] if others is None else others, float).reshape(-1, 4)
    except (TypeError, ValueError):
        raise ValueError(f"{_FORM}; others must be a list of those, not {others!r}.") from None
    if not (given[:, 2:] >= given[:, :2]).all():
        raise ValueError(f"{_FORM}; some of others look like x, y, width, height.")
    clipped = given.clip(0, shape[1::-1] * 2)
    is_someone = (clipped[:, 2:] > clipped[:, :2]).all(1)
    is_someone &= np.abs(clipped - check_box(own, shape)).max(1) > 1e-3
    return tuple((x0, y0, x1, y1) for x0, y0, x1, y1 in clipped[is_someone].tolist())


def iou(boxes: ArrayLike, box: ArrayLike) -> NDArray[np.float64]:
    """Intersection over union of each of `boxes` with `box`."""
    overlap = dice(boxes, box)
    return overlap / (2 - overlap)


def dice(boxes: ArrayLike, box: ArrayLike) -> NDArray[np.float64]:
    """Twice the intersection over the summed areas, for each of `boxes` with `box`."""
    many, one = np.asarray(boxes, float).reshape(-1, 4), np.asarray(box, float)
    sides = np.minimum(many[:, 2:], one[2:]) - np.maximum(many[:, :2], one[:2])
    areas = (many[:, 2:] - many[:, :2]).clip(0).prod(1) + (one[2:] - one[:2]).prod()
    return 2 * sides.clip(0).prod(1) / areas


def area(box: ArrayLike) -> float:
    x0, y0, x1, y1 = np.asarray(box, float).tolist()
    return float((x1 - x0) * (y1 - y0))


def window(box: Box, shape: tuple[int, ...], grow: float = 0) -> Window:
    """Row and column slices of the box grown by `grow` pixels, inside a picture of `shape`."""
    x0, y0, x1, y1 = box
    return (
        slice(max(0, math.floor(y0 - grow)), min(shape[0], math.ceil(y1 + grow))),
        slice(max(0, math.floor(x0 - grow)), min(shape[1], math.ceil(x1 + grow))),
    )


def bounding_box(mask: NDArray[np.bool_]) -> Box:
    """The smallest box around a mask that is not empty."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    return float(columns[0]), float(rows[0]), float(columns[-1] + 1), float(rows[-1] + 1)
