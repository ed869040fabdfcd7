"""Synthetic traffic signs, so that the classifier notebooks run with no data set."""

from __future__ import annotations

import cv2
import numpy as np

from ..checks import check_choice
from ..images.reading import Picture
from .records import Sign, Signs

CLASS_NAMES = ("speed limit 30", "speed limit 70", "no entry", "danger", "keep left", "keep right")
_RED, _BLUE, _WHITE, _BLACK = (200, 30, 35), (25, 75, 175), (240, 240, 240), (20, 20, 20)
_SIDE = 128
_TRACKS = {"train": 16, "test": 8}
_FRAMES = 2


def drawn_signs(split: str = "train") -> Signs:
    """Six classes of synthetic signs on cluttered backgrounds.

    Parameters
    ----------
    split : {"train", "test"}

    Returns
    -------
    Signs

    Examples
    --------
    >>> len(xl.datasets.drawn_signs("test"))
    96
    """
    rng = np.random.default_rng(list(_TRACKS).index(check_choice("split", split, _TRACKS)))
    signs = []
    for label in range(len(CLASS_NAMES)):
        for track in range(_TRACKS[split]):
            background = _background(rng, 64, 64)
            for frame in range(_FRAMES):
                picture, side = background.copy(), int(rng.integers(42, 52))
                x, y = ((64 - side) // 2 + rng.integers(-4, 5, 2)).tolist()
                _paste(picture, label, x, y, side, rng)
                box = (x, y, x + side, y + side)
                signs.append(
                    Sign(f"{label}/{track}/{frame}", picture, label, box, f"{label}/{track}")
                )
    return Signs(f"synthetic drawn signs ({split})", tuple(signs), CLASS_NAMES)


def drawn_scenes() -> Signs:
    """Posts with two signs each, recorded as `gtsdb` records its frames.

    Returns
    -------
    Signs

    Examples
    --------
    >>> len(xl.datasets.drawn_scenes())
    6
    """
    rng = np.random.default_rng(2)
    signs = []
    for scene, labels in enumerate([(3, 0), (2, 5), (1, 4)]):
        picture = _background(rng, 200, 200)
        for place, label in enumerate(labels):
            x, y = 68, 34 + 68 * place
            _paste(picture, label, x, y, 64, rng)
            signs.append(
                Sign(f"{scene}/{place}", picture, label, (x, y, x + 64, y + 64), str(scene))
            )
    return Signs("synthetic drawn scenes", tuple(signs), CLASS_NAMES)


def _background(rng: np.random.Generator, height: int, width: int) -> Picture:
    coarse = rng.uniform(40, 200, (5, 5, 1)) + rng.uniform(-35, 35, (5, 5, 3))
    smooth = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    return np.asarray((smooth + rng.normal(0, 6, smooth.shape)).clip(0, 255), np.uint8)


def _paste(
    picture: Picture, label: int, x: int, y: int, side: int, rng: np.random.Generator
) -> None:
    face = _face(label)
    colours = cv2.resize(face, (side, side), interpolation=cv2.INTER_AREA) * rng.uniform(0.6, 1)
    cover = cv2.resize(face.any(2).astype(float), (side, side), interpolation=cv2.INTER_AREA)
    spot = picture[y : y + side, x : x + side]
    spot[:] = (colours + (1 - cover[..., None]) * spot).clip(0, 255)


def _face(label: int) -> Picture:
    """The sign on pure black, which marks what is not sign."""
    face, centre, name = np.zeros((_SIDE, _SIDE, 3), np.uint8), (64, 64), CLASS_NAMES[label]
    if name == "danger":
        cv2.fillPoly(face, [np.array([(64, 4), (126, 120), (2, 120)])], _RED)
        cv2.fillPoly(face, [np.array([(64, 32), (104, 107), (24, 107)])], _WHITE)
        cv2.line(face, (64, 56), (64, 84), _BLACK, 8)
        cv2.circle(face, (64, 98), 5, _BLACK, -1)
    elif name.startswith("keep"):
        cv2.circle(face, centre, 62, _BLUE, -1)
        cv2.arrowedLine(face, (36, 36), (92, 92), _WHITE, 12, tipLength=0.45)
    else:
        cv2.circle(face, centre, 62, _RED, -1)
        if name == "no entry":
            cv2.rectangle(face, (18, 54), (110, 74), _WHITE, -1)
        else:
            cv2.circle(face, centre, 47, _WHITE, -1)
            (width, height), _ = cv2.getTextSize(name[-2:], cv2.FONT_HERSHEY_SIMPLEX, 1.8, 5)
            corner = (64 - width // 2, 64 + height // 2)
            cv2.putText(face, name[-2:], corner, cv2.FONT_HERSHEY_SIMPLEX, 1.8, _BLACK, 5)
    return np.ascontiguousarray(face[:, ::-1]) if name == "keep left" else face
