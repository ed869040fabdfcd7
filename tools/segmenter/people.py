"""The people to train and validate on, each with the part of their picture around them."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import xailab as xl
from xailab.body.network import CHOSEN, NOBODY, OTHER
from xailab.datasets import Pedestrian, Pedestrians
from xailab.images.boxes import Box, bounding_box, window
from xailab.images.reading import Picture

from .pascal import LOWER_LEG, UPPER_LEG, read_photo, training_names
from .sides import sides_of

# Owners beside the network's own: anyone but the chosen person, anyone at all, and no picture.
NOT_CHOSEN, UNKNOWN, BEYOND = 3, 4, -1
OWNER, KIND, END, SIDE = range(4)
_MIN_HEIGHT, _MAX_SIDE = 36, 300
_MIN_BOX_SHARE = 0.12
_HELD_OUT_ONE_IN = 12


@dataclass(frozen=True)
class Person:
    """`labels` is (H, W, 4). By channel: the owner; the kind of part or -1; the chance of a hand or
    foot in percent or -1; and the side, 1 for left, -1 for right, or 0.
    """

    photo: str
    picture: Picture
    labels: NDArray[np.int8]
    box: Box

    @property
    def has_parts(self) -> bool:
        return bool((self.labels[..., KIND] >= 0).any())

    @property
    def is_upright(self) -> bool:
        """Whether they stand or walk as a pedestrian does, with their legs in the picture."""
        x0, y0, x1, y1 = self.box
        has_legs = np.isin(self.labels[..., KIND], (UPPER_LEG, LOWER_LEG)).any()
        return y1 - y0 > 1.5 * (x1 - x0) and bool(has_legs or not self.has_parts)

    @property
    def is_held_out(self) -> bool:
        return zlib.crc32(self.photo.encode()) % _HELD_OUT_ONE_IN == 0


def pascal_people(folder: Path, teachers: Path) -> Iterator[Person]:
    for name in training_names(folder):
        photo = read_photo(folder, name)
        with np.load(teachers / f"{name}.npz") as taught:
            owners, leftness, ends = taught["owners"], taught["leftness"], taught["ends"]
        windows = [window(box, owners.shape) for box in photo.boxes]
        labelled = [(owners[w] == i).mean() >= _MIN_BOX_SHARE for i, w in enumerate(windows)]
        others = np.where(photo.classes >= 0, OTHER, NOBODY).astype(np.int8)
        # Some people have a box but no labels, and must not be taught as background.
        for inside, has_labels in zip(windows, labelled, strict=True):
            if not has_labels:
                others[inside][others[inside] == NOBODY] = NOT_CHOSEN
        for index, box in enumerate(photo.boxes):
            if labelled[index] and box[3] - box[1] >= _MIN_HEIGHT:
                own, inside = owners == index, window(box, owners.shape, 2)
                kinds, sides = np.where(own, photo.classes, -1), np.zeros_like(owners)
                sides[inside] = sides_of(kinds[inside], photo.facings[index], leftness[:, *inside])
                owner = np.where(_gaps(own, box) & (others == NOBODY), UNKNOWN, others)
                channels = np.where(own, CHOSEN, owner), kinds, np.where(own, ends, -1), sides
                yield _close_up(name, photo.picture, np.dstack(channels), box)


def _gaps(own: NDArray[np.bool_], box: Box) -> NDArray[np.bool_]:
    """Between parts that lie above each other. Hips and skirts often belong to no part."""
    kernel = np.ones((int(0.14 * (box[3] - box[1])) | 1, 1), np.uint8)
    return cv2.morphologyEx(own.view(np.uint8), cv2.MORPH_CLOSE, kernel, borderValue=0) > 0


def penn_fudan_people() -> Iterator[Person]:
    """Outlines alone, from the photos that hold none of the people whom the benchmarks measure."""
    everyone = xl.datasets.penn_fudan()
    tested = {one.source for one in (*everyone.biggest(100), *most_overlapped(everyone))}
    for one in everyone:
        if one.source not in tested and one.height >= _MIN_HEIGHT:
            assert one.mask is not None
            # Not everyone in these photos is labelled, so the rest is not known to be nobody.
            owners = np.where(one.mask, CHOSEN, np.where(neighbours(one), OTHER, NOT_CHOSEN))
            labels = np.dstack(np.broadcast_arrays(owners, -1, -1, 0))
            yield _close_up(one.key.split("/")[0], one.image, labels, bounding_box(one.mask))


def neighbours(person: Pedestrian) -> NDArray[np.bool_]:
    """The pixels of a Penn-Fudan photo's other labelled people."""
    assert person.mask_source is not None
    path, instance = person.mask_source
    with Image.open(path) as opened:
        return ~np.isin(np.asarray(opened), (0, instance))


def most_overlapped(everyone: Pedestrians) -> Pedestrians:
    """Of the 250 biggest, those whose box holds others' pixels to 30% of their own."""

    def is_overlapped(person: Any) -> bool:
        theirs = neighbours(person)
        return bool(theirs[window(person.box, theirs.shape)].sum() > 0.3 * person.mask.sum())

    return everyone.only(filter(is_overlapped, everyone.biggest(250)))


def _close_up(photo: str, picture: Picture, labels: NDArray[Any], box: Box) -> Person:
    side = max(box[2] - box[0], box[3] - box[1])
    near = window(box, picture.shape, 0.45 * side)
    picture, labels = picture[near], labels[near].astype(np.int8)
    scale = min(1.0, _MAX_SIDE / side)
    size = round(picture.shape[1] * scale), round(picture.shape[0] * scale)
    x0, y0, x1, y1 = ((np.array(box) - [near[1].start, near[0].start] * 2) * scale).tolist()
    return Person(
        photo,
        np.asarray(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), np.uint8),
        np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.int8),
        (x0, y0, x1, y1),
    )
