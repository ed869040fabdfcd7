"""Which of the detector's confident boxes are other people's, where no label says so."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from ...images.boxes import Box, area, iou, window
from ...images.masking import Masker
from ...images.reading import Picture
from ...images.regions import Regions
from .quality import DUPLICATE_IOU, GOOD_IOU, NEARBY_IOU, Detections, Subject

_ERASED_MARGIN = 0.06
# Regions that cover less of the box than this are only a piece of the person.
_WHOLE_PERSON = 0.2
_NESTED = 0.8


def with_neighbours(
    subject: Subject,
    shown: Detections,
    picture: Picture,
    regions: Regions,
    detect: Callable[[Picture], Detections],
) -> Subject:
    """The subject, with the boxes of unlabelled people among the rivals.

    A doubtful box is someone else's if it stays when the subject is erased. The test does not
    turn on an IoU of 0.5, so q does not jump where found becomes missed.
    """
    boxes = shown.confident()

    @cache
    def staying() -> set[int]:
        later = detect(_erased(picture, subject.box, regions)).confident()
        fits = [iou(boxes, box) for box in later]
        return {int(fit.argmax()) for fit in fits if fit.max() >= GOOD_IOU}

    fits, neighbours, has_own = subject.fit(boxes), [], False
    for index in np.argsort(-fits, kind="stable").tolist():
        box = boxes[index]
        if iou(list(subject.rivals), box).max(initial=0) >= max(GOOD_IOU, fits[index]):
            continue
        if fits[index] < NEARBY_IOU:
            is_own = False
        elif has_own:
            is_own = _is_nested(box, subject.box) and index not in staying()
        else:
            is_plain = fits[index] >= DUPLICATE_IOU and not _shows_mostly_others(box, regions)
            is_own = has_own = is_plain or index not in staying()
        if not is_own:
            neighbours.append(box)
    return replace(subject, rivals=(*subject.rivals, *neighbours))


def _is_nested(first: Box, second: Box) -> bool:
    overlap = float(iou(first, second)[0])
    shared = overlap * (area(first) + area(second)) / (1 + overlap)
    return shared >= _NESTED * min(area(first), area(second))


def _shows_mostly_others(box: Box, regions: Regions) -> bool:
    inside = window(box, regions.labels.shape)
    theirs = 0 if regions.spared is None else regions.spared[inside].sum()
    return bool(theirs > (regions.labels[inside] >= 0).sum())


def _erased(picture: Picture, box: Box, regions: Regions) -> Picture:
    """Without the subject. Where other people can be spared, the whole box goes."""
    reach = _ERASED_MARGIN * (box[3] - box[1])
    wide = regions.grown(reach)
    if regions.spared is not None:
        near = window(box, picture.shape, reach)
        wide = wide.with_added("box", ~regions.spared[near], near)
    elif regions.areas.sum() < _WHOLE_PERSON * area(box):
        wide = wide.with_added("box", np.ones((1, 1), bool), window(box, picture.shape, reach))
    return Masker(picture, wide, "inpaint", 0).all_hidden
