"""Detectors that are plain functions, in the forms in which libraries give their answers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...checks import name_of
from ...images.boxes import Box, iou
from ...images.reading import Picture
from ..target import to_numpy
from .base import Detector, as_detections, spellings
from .quality import CONFIDENT, GOOD_IOU, Detections

_FORMS = (
    "A detector returns (boxes, scores) or (boxes, scores, labels), a dict of those, a dict for "
    "each box, or rows of x0, y0, x1, y1, score and class"
)
_KEYS = (
    ("boxes", "box", "bboxes", "bbox", "xyxy"),
    ("scores", "score", "confidence", "conf"),
    ("labels", "label", "classes", "class_id", "cls"),
)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SAME_BOX = 0.8


class FunctionDetector(Detector):
    def __init__(
        self, function: Callable[..., Any], label: int | str | None, batch_size: int | None
    ) -> None:
        self._function, self._label = function, label
        self._is_batched = batch_size is not None
        self.batch_size = batch_size or 1
        self.settings = {"name": name_of(function), "label": label}

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        # The function gets copies, since it may draw on them.
        if not self._is_batched:
            return [self._read(self._function(picture.copy())) for picture in pictures]
        outputs = list(self._function(np.stack(pictures)))
        if len(outputs) != len(pictures):
            raise ValueError(
                f"The detector gave {len(outputs)} results for {len(pictures)} pictures."
            )
        return [self._read(output) for output in outputs]

    def check_box_form(self, found: Detections, missed: Box) -> None:
        # Near the picture's corner the forms agree, and such a box says nothing.
        is_astray = (found.scores >= CONFIDENT) & (iou(found.boxes, missed) < GOOD_IOU)
        first, second = np.hsplit(found.boxes[is_astray], 2)
        for form, corners in {
            "x, y, width, height": (first, first + second),
            "centre x, centre y, width, height": (first - second / 2, first + second / 2),
            "y0, x0, y1, x1": (first[:, ::-1], second[:, ::-1]),
        }.items():
            if (iou(np.hstack(corners), missed) > _SAME_BOX).any():
                raise ValueError(f"The detector's boxes look like {form}; give x0, y0, x1, y1.")

    def _read(self, output: Any) -> Detections:
        boxes, scores, labels = _columns(output)
        found = as_detections(boxes, scores)
        sides = found.boxes[:, 2:] - found.boxes[:, :2]
        if (sides[found.scores >= CONFIDENT] < 0).any():
            raise ValueError(
                "The detector's boxes look like x, y, width, height; give x0, y0, x1, y1."
            )
        if labels is None or not len(found.scores):
            return found
        labels = to_numpy(labels).ravel()
        if len(labels) != len(found.scores):
            raise ValueError(f"{_FORMS}; got {len(labels)} labels for {len(found.scores)} boxes.")
        are_names = labels.dtype.kind in "OU"
        if are_names and not isinstance(self._label, int):
            return found.where(np.isin(np.char.lower(labels.astype(str)), spellings(self._label)))
        if not are_names and isinstance(self._label, int):
            return found.where(labels == self._label)
        # People are class 0 wherever they are the only class, and in Ultralytics' COCO.
        if not are_names and self._label is None and not labels.any():
            return found
        raise ValueError(
            f"The detector labels its boxes like {labels.tolist()[0]!r}. Say in that form "
            "which class to explain: load_detector(function, label=...)."
        )


def _columns(output: Any) -> tuple[Any, Any, Any]:
    """Boxes, scores, and labels or None."""
    if isinstance(output, Mapping):
        boxes, scores, labels = (
            next((output[key] for key in keys if key in output), None) for keys in _KEYS
        )
        if boxes is None or scores is None:
            raise ValueError(f"{_FORMS}; got a dict with the keys {list(output)}.")
        boxes = [boxes[key] for key in _CORNERS] if isinstance(boxes, Mapping) else boxes
        return boxes, scores, labels
    is_list = isinstance(output, (tuple, list))
    if output is None or (is_list and not output):
        return [], [], None
    if is_list and all(isinstance(one, Mapping) for one in output):
        boxes, scores, labels = zip(*map(_columns, output), strict=True)
        return (
            _flat(boxes).reshape(-1, 4),
            _flat(scores),
            None if labels[0] is None else _flat(labels),
        )
    if is_list and len(output) in (2, 3) and to_numpy(output[0]).shape not in ((5,), (6,)):
        return output[0], output[1], output[2] if len(output) == 3 else None
    rows = np.array([to_numpy(row) for row in output]) if is_list else to_numpy(output)
    if rows.dtype.kind in "iuf" and not rows.size:
        return [], [], None
    if rows.ndim != 2 or rows.shape[1] not in (5, 6):
        raise ValueError(f"{_FORMS}; got a {type(output).__name__} of shape {rows.shape}.")
    return rows[:, :4], rows[:, 4], rows[:, 5] if rows.shape[1] == 6 else None


def _flat(pieces: Sequence[Any]) -> NDArray[Any]:
    return np.concatenate([to_numpy(one).ravel() for one in pieces])
