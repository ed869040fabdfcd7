"""Make PASCAL's people look like those in driving frames: small, dark, crowded, loosely boxed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from xailab.body.crop import HEIGHT, OUTSIDE, WIDTH, View, resized
from xailab.body.network import CHOSEN, NOBODY, OTHER
from xailab.images.boxes import bounding_box, iou, window
from xailab.images.reading import Picture

from .people import BEYOND, KIND, OWNER, SIDE, Person

LABEL_SIZE = WIDTH * 4 // 7, HEIGHT * 4 // 7
_BLANK = np.array([NOBODY, -1, -1, 0], np.int8)
_SOMEONE_ELSE = np.array([OTHER, -1, -1, 0], np.int8)
_BEYOND = np.array([BEYOND, -1, -1, 0], np.int8)
_CITYPERSONS_ASPECT = 0.41


def sample(
    person: Person, crowd: Sequence[Person], rng: Generator
) -> tuple[Picture, NDArray[np.float32], NDArray[np.int8]]:
    """A random crop, its box as shares, and its labels."""
    person = _mirrored(person) if rng.random() < 0.5 else person
    person = _tilted(person, rng.normal(0, 6)) if rng.random() < 0.3 else person
    scene = harder(person, crowd, rng)
    view = View.around(scene.box)
    seen = _in_view(scene, view)
    height = scene.box[3] - scene.box[1]
    if rng.random() < 0.6:
        height = min(
            height, np.exp(rng.uniform(np.log(20 if person.is_upright else 40), np.log(130)))
        )
    scale = height / (scene.box[3] - scene.box[1])
    size = max(4, round(view.width * scale)), max(4, round(view.height * scale))
    crop = resized(filmed(resized(seen.picture, size), rng), (WIDTH, HEIGHT))
    crop[_nearest(seen.labels, (WIDTH, HEIGHT))[..., OWNER] == BEYOND] = OUTSIDE
    labels = _nearest(seen.labels, LABEL_SIZE)
    labels[labels[..., OWNER] == BEYOND] = _BLANK
    return crop, view.place(scene.box), labels


def harder(person: Person, crowd: Sequence[Person], rng: Generator) -> Person:
    """The person, perhaps among others or behind something, with a box as data sets draw them."""

    def stranger() -> Person:
        return crowd[int(rng.integers(len(crowd)))]

    if rng.random() < 0.02:
        return _nobody(person, rng)
    scene = person
    if person.is_upright:
        for _ in range(rng.choice(3, p=[0.68, 0.24, 0.08])):
            scene = _with_neighbour(scene, stranger(), rng)
        if rng.random() < 0.15:
            scene = _behind_something(scene, stranger(), rng)
    visible = scene.labels[..., OWNER] == CHOSEN
    if visible.sum() < 0.3 * (person.labels[..., OWNER] == CHOSEN).sum():
        scene = person
    elif scene is not person and rng.random() < 0.55:
        scene = replace(scene, box=bounding_box(visible))
    return _loosely_boxed(scene, rng)


def filmed(picture: Picture, rng: Generator) -> Picture:
    """As a worse camera in other light would show it."""
    colours = picture.astype(np.float32) / 255
    grey = colours.mean(2, keepdims=True)
    colours = grey + (colours - grey) * (rng.uniform(0.4, 1.3) if rng.random() < 0.95 else 0)
    is_dusk = rng.random() < 0.3
    gamma, gain = (
        (rng.uniform(1, 1.9), rng.uniform(0.15, 0.7))
        if is_dusk
        else (rng.uniform(0.75, 1.3), rng.uniform(0.75, 1.25))
    )
    tint = rng.normal(gain, 0.06 * gain, 3).astype(np.float32)
    colours = colours.clip(0) ** np.float32(gamma) * tint + np.float32(rng.uniform(0, 0.07))
    if rng.random() < 0.4:
        colours = cv2.GaussianBlur(colours, (0, 0), rng.uniform(0.3, 1.1), None, 0.5)
    if rng.random() < 0.4:
        colours += rng.standard_normal(colours.shape, np.float32) * rng.uniform(0, 0.015)
    picture = np.rint(colours * 255).clip(0, 255).astype(np.uint8)
    if rng.random() < 0.5:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 96))]
        encoded = cv2.imencode(".jpg", picture[..., ::-1], quality)[1]
        picture = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB), np.uint8)
    return picture


def _nearest(labels: NDArray[np.int8], size: tuple[int, int]) -> NDArray[np.int8]:
    return np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.int8)


def _in_view(person: Person, view: View) -> Person:
    picture, labels = view.cut(person.picture, OUTSIDE), view.cut(person.labels, _BEYOND)
    return replace(person, picture=picture, labels=labels)


def _mirrored(person: Person) -> Person:
    labels, (x0, y0, x1, y1) = person.labels[:, ::-1].copy(), person.box
    labels[..., SIDE] *= -1
    width = labels.shape[1]
    return Person(
        person.photo, person.picture[:, ::-1].copy(), labels, (width - x1, y0, width - x0, y1)
    )


def _moved(person: Person, matrix: NDArray[Any], shape: tuple[int, ...]) -> Person:
    size = shape[1], shape[0]
    picture = cv2.warpAffine(person.picture, matrix, size, borderMode=cv2.BORDER_REFLECT)
    # Shifted, so that the zeros beyond the edge read as such.
    shifted = (person.labels - _BEYOND).astype(np.int16)
    labels = cv2.warpAffine(shifted, matrix, size, flags=cv2.INTER_NEAREST) + _BEYOND
    return replace(person, picture=np.asarray(picture, np.uint8), labels=labels.astype(np.int8))


def _tilted(person: Person, degrees: float) -> Person:
    x0, y0, x1, y1 = person.box
    matrix = cv2.getRotationMatrix2D(((x0 + x1) / 2, (y0 + y1) / 2), degrees, 1)
    moved = _moved(person, matrix, person.labels.shape)
    own = moved.labels[..., OWNER] == CHOSEN
    return replace(moved, box=bounding_box(own)) if own.sum() > 50 else person


def _beside(person: Person, other: Person, shift: NDArray[Any], scale: float) -> Person:
    """`other` in `person`'s frame, at `scale` times their height and `shift` box sizes away."""
    own, theirs = np.reshape(person.box, (2, 2)), np.reshape(other.box, (2, 2))
    size = own[1] - own[0]
    zoom = scale * size[1] / (theirs[1, 1] - theirs[0, 1])
    offset = own.mean(0) + shift * size - zoom * theirs.mean(0)
    moved = _moved(other, np.column_stack([zoom * np.eye(2), offset]), person.labels.shape)
    x0, y0, x1, y1 = (zoom * theirs + offset).ravel().tolist()
    return replace(moved, box=(x0, y0, x1, y1))


def _pasted(scene: Person, picture: Picture, labels: NDArray[Any], mask: NDArray[Any]) -> Person:
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.7)
    return replace(
        scene,
        picture=np.asarray(cv2.blendLinear(picture, scene.picture, alpha, 1 - alpha), np.uint8),
        labels=np.where(mask[..., None], labels, scene.labels),
    )


def _with_neighbour(person: Person, other: Person, rng: Generator) -> Person:
    shift = np.array([rng.choice([-1, 1]) * rng.uniform(0.25, 0.9), rng.normal(0, 0.06)])
    other = _beside(person, other, shift, rng.uniform(0.75, 1.15))
    if iou(other.box, person.box)[0] > 0.6:
        return person
    own, theirs = person.labels[..., OWNER] == CHOSEN, other.labels[..., OWNER] == CHOSEN
    draw = rng.random()
    if draw < 0.3:
        # The chosen one is pasted at times too, or a seam would give the stranger away.
        scenery = np.where(theirs[..., None], _SOMEONE_ELSE, other.labels)
        return _pasted(
            replace(other, labels=scenery, box=person.box), person.picture, person.labels, own
        )
    return _pasted(person, other.picture, _SOMEONE_ELSE, theirs if draw < 0.7 else theirs & ~own)


def _behind_something(person: Person, other: Person, rng: Generator) -> Person:
    """With some of another picture's background in front, shaped like a car or a pole."""
    (x0, y0, x1, y1), shape = person.box, person.labels.shape
    mask = np.zeros(shape[:2], np.uint8)
    if rng.random() < 0.6:
        centre = rng.uniform(2 * x0 - x1, 2 * x1 - x0), y1
        size = rng.uniform(0.8, 2) * (y1 - y0), rng.uniform(0.4, 1.2) * (y1 - y0)
    else:
        centre = rng.uniform(x0, x1), (y0 + y1) / 2
        size = rng.uniform(0.1, 0.5) * (x1 - x0), 2 * (y1 - y0)
    cv2.fillConvexPoly(mask, cv2.boxPoints((centre, size, rng.normal(0, 6))).astype(int), 1)
    other = _beside(person, other, np.array([rng.choice([-1.3, 1.3]), 0]), 2)
    return _pasted(person, other.picture, _BLANK, (mask > 0) & (other.labels[..., OWNER] == NOBODY))


def _nobody(person: Person, rng: Generator) -> Person:
    """A box on the background, so that the network can say that it holds nobody."""
    height, width = person.labels.shape[:2]
    for _ in range(10):
        tall = rng.uniform(0.3, 0.6) * min(height, width)
        x, y = rng.uniform(0, width - 0.4 * tall), rng.uniform(0, height - tall)
        box = x, y, x + 0.4 * tall, y + tall
        if (person.labels[window(box, (height, width))][..., OWNER] == NOBODY).all():
            own = person.labels[..., OWNER] == CHOSEN
            return replace(
                person, labels=np.where(own[..., None], _SOMEONE_ELSE, person.labels), box=box
            )
    return person


def _loosely_boxed(person: Person, rng: Generator) -> Person:
    x0, y0, x1, y1 = person.box
    size, draw = np.array([x1 - x0, y1 - y0] * 2), rng.random()
    edges = np.array(person.box)
    if draw < 0.1 and person.is_upright:
        half = _CITYPERSONS_ASPECT * size[1] / 2
        torso = person.labels[..., KIND] == 1
        middle = np.nonzero(torso)[1].mean() if torso.any() else (x0 + x1) / 2
        edges[::2] = middle - half, middle + half
    spread = [0.09, 0.035] * 2 if draw > 0.75 else [0.015, 0.008] * 2
    edges += size * rng.normal(0, spread)
    x0, y0, x1, y1 = edges.clip(0, person.labels.shape[1::-1] * 2).tolist()
    return replace(person, box=(x0, y0, x1, y1)) if min(x1 - x0, y1 - y0) >= 4 else person
