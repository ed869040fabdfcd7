"""What a hidden region is replaced with.

A fill takes the picture, the labels, the window that holds every region and a random
generator, and returns pixels for that window.
"""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from .boxes import Window, window
from .reading import Picture

Labels = NDArray[np.int16]
Fill = Callable[[Picture, Labels, Window, np.random.Generator], Picture]

BORDER = 16
# ImageNet's, which most networks turn into zeros.
MEAN_COLOUR = (124, 116, 104)
_INPAINT_RADIUS = 3
_INPAINT_SIDE = 768
_FITTED_PIXELS, _NOISE_PIECE = 250_000, 16_384


def inpaint(picture: Picture, labels: Labels, near: Window, rng: np.random.Generator) -> Picture:
    """OpenCV's inpainting (Telea) of all regions at once; the mean colour if they cover all."""
    crop, hole = picture[near], (labels[near] >= 0).astype(np.uint8) * 255
    # The fill is smooth, so a big hole loses nothing by being filled at a smaller size.
    scale = min(1.0, _INPAINT_SIDE / max(hole.shape))
    size = (max(1, round(hole.shape[1] * scale)), max(1, round(hole.shape[0] * scale)))
    small, small_hole = (cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (crop, hole))
    if small_hole.all():
        return np.full_like(crop, np.rint(crop.mean((0, 1))))
    filled = cv2.inpaint(small, small_hole, _INPAINT_RADIUS, cv2.INPAINT_TELEA)
    return np.asarray(cv2.resize(filled, hole.shape[::-1]), np.uint8)


def image_noise(
    picture: Picture, labels: Labels, near: Window, rng: np.random.Generator
) -> Picture:
    """Noise with the colours of the rest of the picture (of all of it, if there is no rest)."""
    step = _sampling_step(labels)
    sparse, rest = picture[::step, ::step], labels[::step, ::step] < 0
    return _noise_like(sparse[rest] if rest.any() else sparse, labels[near].shape, rng)


def neighbour_noise(
    picture: Picture, labels: Labels, near: Window, rng: np.random.Generator
) -> Picture:
    """For each region, noise with the colours of the regions that touch it.

    A region that touches no other takes them from the background around it.
    """
    crop, inside = picture[near], labels[near]
    filled, step = crop.copy(), _sampling_step(inside)
    sparse_crop, sparse_labels = crop[::step, ::step], inside[::step, ::step]
    for region, (rows, columns) in enumerate(find_objects(inside + 1)):
        around = window((columns.start, rows.start, columns.stop, rows.stop), inside.shape, BORDER)
        own = inside[around] == region
        border = cv2.dilate(own.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        neighbours = np.setdiff1d(inside[around][border & ~own], [-1])
        colours = sparse_crop[np.isin(sparse_labels, neighbours)]
        if not len(colours):
            colours = crop[around] if own.all() else crop[around][~own]
        filled[around][own] = _noise_like(colours, (int(own.sum()),), rng)
    return filled


def mean_colour(
    picture: Picture, labels: Labels, near: Window, rng: np.random.Generator
) -> Picture:
    return np.full_like(picture[near], MEAN_COLOUR)


def _sampling_step(labels: Labels) -> int:
    """Every so many rows and columns are enough to fit colours to."""
    return max(1, int(np.sqrt(labels.size / _FITTED_PIXELS)))


def _noise_like(colours: Picture, shape: tuple[int, ...], rng: np.random.Generator) -> Picture:
    pixels = colours.reshape(-1, 3)
    # Grey pictures have a singular covariance; the nudge keeps its Cholesky factor defined.
    covariance = np.cov(pixels.T, bias=True) + 1e-6 * np.eye(3)
    noise, mean = np.empty((np.prod(shape), 3), np.uint8), pixels.mean(0)
    # In pieces that fit the processor's cache.
    for piece in np.array_split(noise, len(noise) // _NOISE_PIECE + 1):
        drawn = rng.multivariate_normal(mean, covariance, len(piece), method="cholesky")
        piece[:] = np.rint(drawn).clip(0, 255)
    return noise.reshape(*shape, 3)


FILLS: dict[str, Fill] = {
    "inpaint": inpaint,
    "image-noise": image_noise,
    "neighbour-noise": neighbour_noise,
}
