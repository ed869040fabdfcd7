"""From the pictures and boxes that a user gives a detector, to the cases that maps are made of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..datasets.records import Pedestrian, Record
from ..images.boxes import check_box, check_others
from ..images.reading import Picture, read_image
from ..images.regions import grid_regions
from ..models.classifiers.classifier import as_batch
from ..models.detectors.base import Detector
from ..models.detectors.neighbours import with_neighbours
from ..models.detectors.quality import Subject
from ..models.detectors.target import DetectionTarget
from ..models.target import Target
from .cases import PictureCase
from .detection import biggest_box


@dataclass(frozen=True)
class Asked:
    """`scores` has a row for each picture and a column for each of `names`."""

    targets: Sequence[Target]
    pictures: Picture
    scores: NDArray[np.float32]
    names: tuple[str, ...]
    subjects: tuple[Subject, ...] = ()
    misses: tuple[str | None, ...] = ()

    def cases(self, start: int = 0) -> Iterator[PictureCase]:
        """One at a time, since each holds a copy of its picture. `start` numbers the first one."""
        for (image, place), target in zip(np.ndindex(self.scores.shape), self.targets, strict=True):
            yield PictureCase(target, self.pictures[image], (start + image, place))


def picture_cases(
    model: Detector | Target, images: Any, boxes: Any, others: ArrayLike | None = None
) -> Asked:
    items = as_batch(images)
    read = [one.image if isinstance(one, Record) else read_image(one) for one in items]
    if len({picture.shape for picture in read}) > 1:
        raise ValueError("The pictures have different sizes, so explain them one by one.")
    pictures = np.stack(read)
    if isinstance(model, Target):
        if boxes is not None or others is not None:
            raise ValueError("A Target is its own target, so it takes no targets or others.")
        scores = np.array([model([one]) for one in pictures], np.float32)
        return Asked([model] * len(pictures), pictures, scores, (model.quantity,))
    if others is not None and len(pictures) > 1:
        raise ValueError("others are the boxes of one picture, so explain the pictures one by one.")

    targets, subjects, qualities, misses = [], [], [], []
    for image, row in enumerate(_box_rows(boxes, len(pictures))):
        picture, item = pictures[image], items[image]
        shown, record = model.reference(picture), item if isinstance(item, Pedestrian) else None
        visible = record.visible if record and row is None else None
        if row is None:
            row = [record.box if record else biggest_box(shown, picture.shape)]
        known = check_others(
            record.others if record and others is None else others, row[0], picture.shape
        )
        for given in row:
            box = check_box(given, picture.shape)
            subject = Subject(box, visible, check_others([*known, *row], box, picture.shape))
            whole = grid_regions(picture, box, rows=1, columns=1)
            subject = with_neighbours(subject, shown, picture, whole, model.reference)
            if miss := subject.cause_of_miss(shown):
                model.check_box_form(shown, box)
            target = DetectionTarget(model, subject, "best")
            targets.append(target)
            subjects.append(subject)
            qualities.append(target.match(shown).quality)
            misses.append(miss)
    scores = np.array(qualities, np.float32).reshape(len(pictures), -1)
    label, count = model.settings["label"], scores.shape[1]
    name = label if isinstance(label, str) else "detection"
    names = tuple(f"{name} {place + 1}" if count > 1 else name for place in range(count))
    return Asked(targets, pictures, scores, names, tuple(subjects), tuple(misses))


def source_settings(model: Detector | Target) -> dict[str, Any]:
    """What a result records of its model."""
    if isinstance(model, Target):
        return {"model": model.settings["model"]["name"], "quantity": "score"}
    precision = model.settings.get("precision", "float32")
    return {
        "model": model.settings["name"],
        "detector": model.settings | model.fingerprint(),
        "precision": precision,
        "computed in": precision,
        "quantity": DetectionTarget.quantity,
    }


def _box_rows(boxes: Any, count: int) -> list[Any]:
    """For each picture its boxes, or None."""
    if boxes is None:
        return [None] * count
    try:
        given = np.array(boxes.tolist() if hasattr(boxes, "tolist") else boxes, float)
    except (TypeError, ValueError):
        given = np.empty(0)
    if not given.size or given.shape[-1:] != (4,):
        raise ValueError(
            f"A detector's targets are boxes, (x0, y0, x1, y1); got {boxes!r}. Its class is set by "
            "load_detector(..., label=...)."
        )
    if given.ndim == 1:
        return [[given]] * count
    if given.ndim > 3 or (len(given) != count and (count, given.ndim) != (1, 2)):
        raise ValueError(
            f"There are {count} pictures but the boxes have shape {given.shape}. Give one box for "
            "all, one for each picture, or a row of boxes for each picture."
        )
    return [list(row) for row in given.reshape(count, -1, 4)]
