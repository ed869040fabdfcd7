"""PASCAL-Person-Part's labels, joined with PASCAL VOC's boxes."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from xailab.images.boxes import Box
from xailab.images.reading import Picture, read_image

HEAD, TORSO, UPPER_ARM, LOWER_ARM, UPPER_LEG, LOWER_LEG = range(6)
# The files' classes, from the background on, in our order.
_CLASSES = np.array([-1, LOWER_ARM, TORSO, LOWER_LEG, HEAD, UPPER_LEG, UPPER_ARM], np.int8)
# Their people's sides were labelled by PASCAL-Part's makers, and test ours.
_SIDE_TESTS = {
    "2008_000652", "2008_000700", "2008_000939", "2008_003228", "2010_002526", "2010_005243",
}  # fmt: skip


@dataclass(frozen=True)
class Photo:
    """`classes` is -1 off people. `facings` are VOC's: Frontal, Rear, Left, Right, Unspecified."""

    picture: Picture
    classes: NDArray[np.int8]
    boxes: list[Box]
    facings: list[str]


def training_names(folder: Path) -> list[str]:
    """The pictures of the training split that have boxes."""
    names = set((folder / "train_id.txt").read_text().split()) - _SIDE_TESTS
    return sorted(name for name in names if (folder / "Annotations" / f"{name}.xml").exists())


def read_photo(folder: Path, name: str) -> Photo:
    boxes, facings = [], []
    for thing in ElementTree.parse(folder / "Annotations" / f"{name}.xml").findall("object"):
        if thing.findtext("name") == "person":
            edges = ("xmin", "ymin", "xmax", "ymax")
            x0, y0, x1, y1 = (float(thing.findtext(f"bndbox/{edge}", "")) for edge in edges)
            # VOC counts from 1 and includes both edges.
            boxes.append((x0 - 1, y0 - 1, x1, y1))
            facings.append(thing.findtext("pose", "Unspecified"))
    classes = _CLASSES[np.load(folder / "gt_masks" / f"{name}.npy")]
    return Photo(read_image(folder / "JPEGImages" / f"{name}.jpg"), classes, boxes, facings)
