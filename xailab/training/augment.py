"""Training pictures: single signs and 2 x 2 mosaics, changed in ways that keep the label."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from ..datasets.records import Sign
from ..images.boxes import window
from ..images.reading import Picture
from .recipe import Recipe

_HAZE = 0.45
_DARKEST = 0.06


def mosaic(cells: NDArray[np.generic]) -> NDArray[np.generic]:
    """Join four equal (H, W, ...) arrays, in reading order, into one of (2H, 2W, ...)."""
    return np.concatenate([np.concatenate(cells[:2], 1), np.concatenate(cells[2:], 1)])


def training_pictures(
    signs: Sequence[Sign], as_mosaics: bool, recipe: Recipe, rng: np.random.Generator
) -> tuple[NDArray[np.generic], NDArray[np.generic]]:
    """Pictures (B, S, S, 3), and masks (B, S, S) of where their signs' boxes ended up."""
    side = recipe.size // 2 if as_mosaics else recipe.size
    cells = np.stack([_augmented(sign, side, recipe, rng) for sign in signs])
    if as_mosaics:
        cells = np.stack([mosaic(four) for four in cells.reshape(-1, 4, side, side, 4)])
    return cells[..., :3], cells[..., 3]


def _augmented(sign: Sign, side: int, recipe: Recipe, rng: np.random.Generator) -> Picture:
    """The sign as RGB, with its box as a fourth channel so that both move together."""
    picture = _distorted(sign.image, rng) if recipe.distort else sign.image
    height, width = picture.shape[:2]
    inside = np.zeros(sign.image.shape[:2], np.uint8)
    inside[window(sign.box, inside.shape) if sign.box else ...] = 255
    inside = np.asarray(cv2.resize(inside, (width, height)), np.uint8)

    angle = np.radians(rng.uniform(-recipe.rotation, recipe.rotation))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    skew = np.eye(2) + rng.uniform(-0.08, 0.08, (2, 2))
    mirror = -1 if recipe.flip and rng.random() < 0.5 else 1
    linear = (
        rng.uniform(*recipe.zoom) * turn @ skew @ np.diag([mirror * side / width, side / height])
    )
    centre = (side - 1) / 2 + rng.uniform(-0.07, 0.07, 2) * side
    shift = centre - linear @ ((width - 1) / 2, (height - 1) / 2)
    warped = cv2.warpAffine(
        np.dstack([picture, inside]),
        np.column_stack([linear, shift]),
        (side, side),
        borderMode=cv2.BORDER_REPLICATE,
    )
    return np.asarray(warped, np.uint8)


def _distorted(picture: Picture, rng: np.random.Generator) -> Picture:
    """What a camera on a car does to a sign: distance, motion, shadow, dirt, exposure and haze."""
    if rng.random() < 0.35 and min(picture.shape[:2]) > 32:
        picture = _from_afar(picture, rng)
    pixels: NDArray[np.floating] = picture.astype(np.float32) / 255
    height, width = pixels.shape[:2]
    if rng.random() < 0.15:
        length = max(2, round(rng.uniform(0.03, 0.1) * width))
        smear = (length, 1) if rng.random() < 0.6 else (1, length)
        pixels = np.asarray(cv2.blur(pixels, smear), np.float32)
    if rng.random() < 0.35:
        light = cv2.resize(rng.uniform(0.4, 1.6, (4, 4)), (width, height))
        pixels = pixels * light[..., None]
    if rng.random() < 0.2:
        top, left = rng.integers(height), rng.integers(width)
        tall, wide = rng.uniform(0.08, 0.25, 2) * (height, width)
        pixels[top : top + int(tall), left : left + int(wide)] = rng.uniform(0, pixels.max())
    grey = pixels.mean(2, keepdims=True)
    pixels = grey + rng.uniform(0.6, 1.3) * (pixels - grey)
    pixels = pixels + rng.uniform(-0.3, 0.5) * np.quantile(grey, 0.25)
    pixels = pixels.clip(0) ** np.exp(rng.uniform(-0.3, 0.3))
    middle = pixels[height // 4 : height - height // 4, width // 4 : width - width // 4]
    level = float(middle.mean()) + 1e-3
    # Exposure has a floor, and haze needs light: without them a dark sign would vanish.
    exposure = max(level * np.exp(rng.uniform(-0.5, 0.5)), _DARKEST)
    if rng.random() < 0.25:
        exposure = np.exp(rng.uniform(np.log(_DARKEST), np.log(1.1)))
    is_hazy = rng.random() < 0.1
    pixels = pixels * (_HAZE if is_hazy else exposure) / level * np.exp(rng.uniform(-0.07, 0.07, 3))
    if is_hazy:
        clearness = cv2.resize(rng.uniform(-0.2, 1.2, (4, 4)).clip(0.1, 1), (width, height))
        pixels = _HAZE + clearness[..., None] * (pixels.clip(0, 1) - _HAZE)
    return np.rint(pixels.clip(0, 1) * 255).astype(np.uint8)


def _from_afar(picture: Picture, rng: np.random.Generator) -> Picture:
    """A few pixels wide, and mostly with the colour fringes of a sensor's Bayer filter."""
    side = min(picture.shape[:2])
    shrink = rng.uniform(20, min(0.75 * side, 38)) / side
    small = cv2.resize(picture, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    if rng.random() < 0.6:
        rows, columns = np.indices(small.shape[:2])
        sensed = small[rows, columns, rows % 2 + columns % 2]
        small = cv2.cvtColor(sensed, cv2.COLOR_BayerRGGB2RGB_VNG)
    return np.asarray(small, np.uint8)
