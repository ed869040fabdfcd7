"""A user's function has no weights to compare, so a run stores some of its answers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..body.segment import Segmenting
from ..datasets.records import Pedestrian
from ..images.boxes import Box, check_box, window
from ..images.fills import Fill
from ..images.masking import Masker
from ..images.reading import Picture
from ..images.regions import grid_regions
from ..models.classifiers.classifier import Classifier
from ..models.detectors.base import Detector
from ..runs.folder import RunFolder

Probe = Callable[[Picture, Box], list[NDArray[Any]]]


def probes(
    detector: Detector, segmenting: Segmenting, fills: Sequence[str | Fill]
) -> dict[str, Probe]:
    """One for each part of a run that is a plain function."""

    def detections(picture: Picture, box: Box) -> list[NDArray[Any]]:
        x0, y0, x1, y1 = box
        pictures = [picture, picture.copy(), picture.copy()]
        pictures[1][window((x0, y0, x1, (y0 + y1) / 2), picture.shape)] = 127
        pictures[2][window((x0, (y0 + y1) / 2, x1, y1), picture.shape)] = 127
        return [np.column_stack(detector(one)) for one in pictures]

    def filled(picture: Picture, box: Box) -> list[NDArray[Any]]:
        regions = grid_regions(picture, box, rows=2, columns=1)
        maskers = (Masker(picture, regions, fill, 0) for fill in fills if callable(fill))
        return [one.all_hidden[one.window] - picture[one.window].astype("f4") for one in maskers]

    def parts(picture: Picture, box: Box) -> list[NDArray[Any]]:
        return [segmenting.players(picture, box).labels + 1]

    needed = {
        "detector": (detections, detector.fingerprint()["weights"] is None),
        "fill": (filled, any(map(callable, fills))),
        "segmenter": (parts, callable(segmenting.segmenter)),
    }
    return {name: probe for name, (probe, is_needed) in needed.items() if is_needed}


def check_probes(
    folder: RunFolder, probes: Mapping[str, Probe], people: Sequence[Pedestrian]
) -> None:
    """Refuse a function that answers otherwise than the one that the run began with."""
    for name, probe in probes.items():
        key = f"\0probe of the {name}"
        stored = folder.read(key) if folder.has(key) else None
        if stored:
            answers = probe(stored["picture"], tuple(stored["box"]))
            if not all(map(_same, answers, stored["answers"])):
                folder.refuse(
                    [f"the {name} function now answers a stored probe picture differently"]
                )
        # Two detectors that both find nobody answer alike, so look on for a telling picture.
        for picture, box in () if stored and _is_telling(stored["answers"]) else _scenes(people):
            answers = probe(picture, box)
            if stored is None or _is_telling(answers):
                folder.write(key, stored := {"picture": picture, "box": box, "answers": answers})
            if _is_telling(answers):
                break


def check_classifier_probe(folder: RunFolder, model: Classifier, inputs: Tensor) -> None:
    """The same for a classifier, whose run has fixed pictures."""
    if model.fingerprint()["weights"] is None:
        key, answer = "\0probe of the classifier", model.logits(inputs).numpy()
        if not folder.has(key):
            folder.write(key, {"answer": answer})
        elif not _same(answer, folder.read(key)["answer"]):
            folder.refuse(["the classifier function now answers its first picture differently"])


def _same(now: NDArray[Any], before: NDArray[Any]) -> bool:
    return now.shape == before.shape and np.allclose(now, before, rtol=1e-3, atol=1e-4)


def _is_telling(answers: list[NDArray[Any]]) -> bool:
    """Whether the answers say something, and something that depends on the person."""
    is_constant = len(answers) > 1 and all(_same(one, answers[0]) for one in answers)
    return bool(answers[0].any()) and not is_constant


def _scenes(people: Sequence[Pedestrian]) -> Iterator[tuple[Picture, Box]]:
    for person in people:
        try:
            picture = person.image
            yield picture, check_box(person.box, picture.shape)
        except (OSError, ValueError):
            continue
