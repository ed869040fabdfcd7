"""Crops of street frames that hold two different signs."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np

from ..images.boxes import window
from ..images.reading import Picture
from .records import Sign, Signs

_MAX_SPREAD = 3.5
_BORDER = 0.06


@dataclass(frozen=True, eq=False)
class Scene:
    key: str
    image: Picture
    labels: tuple[int, int]


def sign_pairs(frames: Signs, count: int | None = None) -> list[Scene]:
    """Square crops around two neighbouring signs of different classes, the largest pairs first.

    Parameters
    ----------
    frames : Signs
        From `gtsdb` or `drawn_scenes`.
    count : int, optional

    Returns
    -------
    list
        Each has an `image` and its two `labels`.

    Examples
    --------
    >>> len(xl.datasets.sign_pairs(xl.datasets.drawn_scenes(), 2))
    2
    """
    by_frame: dict[str | None, list[Sign]] = {}
    for sign in frames:
        by_frame.setdefault(sign.track, []).append(sign)
    pairs = []
    for first, second in (
        p for signs in by_frame.values() for p in itertools.combinations(signs, 2)
    ):
        boxes = np.array([first.box, second.box])
        low, high = boxes[:, :2].min(0), boxes[:, 2:].max(0)
        smaller, side = (boxes[:, 2:] - boxes[:, :2]).max(1).min(), (high - low).max()
        if first.label != second.label and side <= _MAX_SPREAD * smaller:
            pairs.append(
                (smaller, first, second, (low + high) / 2, math.ceil(side * (0.5 + _BORDER)))
            )
    scenes = []
    for _, first, second, (x, y), reach in sorted(pairs, key=lambda pair: -pair[0])[:count]:
        image = first.image
        crop = image[window((x, y, x, y), image.shape, reach)]
        scenes.append(Scene(str(first.track), crop, (first.label, second.label)))
    return scenes
