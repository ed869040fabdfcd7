"""Resumable work that does one thing for each pedestrian of a data set."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..body.bodypix.segment import SegmentationError, segment_body
from ..datasets.records import Pedestrian
from ..images.boxes import check_box, window
from ..images.reading import read_image
from ..models.detectors.base import Detector
from ..runs.files import PathLike
from ..runs.fingerprint import differences, digest
from ..runs.folder import RunFolder, open_run
from ..runs.pieces import finish_pieces

# An analysis gets a pedestrian whose picture is in memory and who has regions.
Analysis = Callable[[Detector, Pedestrian], Mapping[str, Any]]

_INDEX, _PROBE = "\0index", "\0probe"


def run_over_pedestrians(
    kind: str,
    analysis: Analysis,
    detector: Detector,
    pedestrians: Sequence[Any],
    out: PathLike,
    options: Mapping[str, Any],
    *,
    client: Any,
    progress: bool,
) -> tuple[RunFolder, dict[str, Any]]:
    """Save `analysis` of each pedestrian that `out` lacks; returns the folder and its index."""
    people = [_as_pedestrian(one) for one in pedestrians]
    if not people:
        raise ValueError("There are no pedestrians to study.")
    if repeated := [key for key, count in Counter(one.key for one in people).items() if count > 1]:
        raise ValueError(f"The pedestrian {repeated[0]!r} is in the list twice.")
    weights = detector.weights()
    identity = {"detector": detector.settings | {"weights": weights}, **options}
    with open_run(out, kind, identity) as folder:
        if weights is None:
            _check_probe(folder, detector, people)
        finished = {one.key for one in people if _is_finished(folder, one)}
        index: dict[str, Any] = {
            "data": getattr(pedestrians, "name", "own pictures"),
            "keys": [one.key for one in people],
        }
        earlier = read_index(folder)["keys"] if folder.has(_INDEX) else []
        folder.write(_INDEX, index | {"keys": list(dict.fromkeys(earlier + index["keys"]))})
        finish_pieces(
            folder,
            _Work(analysis, detector, options.get("bodypix")),
            {one.key: one for one in people},
            description="Pedestrians",
            client=client,
            progress=progress,
            is_done=finished.__contains__,
        )
    return folder, index


def read_index(folder: RunFolder) -> dict[str, Any]:
    """The data's name, and the keys of all pedestrians that were ever asked of this folder."""
    return folder.read(_INDEX)


def read_pieces(folder: RunFolder, keys: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((key, folder.read(key)) for key in keys if folder.has(key))


@dataclass(frozen=True)
class _Work:
    analysis: Analysis
    detector: Detector
    bodypix: PathLike | None

    def __call__(self, person: Pedestrian) -> dict[str, Any]:
        about = {"height": person.height, "occlusion": person.occlusion}
        try:
            picture = person.image
            box = check_box(person.box, picture.shape)
        except (OSError, ValueError) as error:
            return about | {"skipped": str(error)}
        try:
            regions = person.regions or segment_body(picture, box, 0, bodypix=self.bodypix)
        except SegmentationError as error:
            return about | {"skipped": str(error)}
        ready = replace(person, source=picture, box=box, regions=regions)
        return about | {"inputs": _inputs(person), **self.analysis(self.detector, ready)}


def _as_pedestrian(one: Any) -> Pedestrian:
    if isinstance(one, Pedestrian):
        return one
    image = one.image
    source = Path(image) if isinstance(image, (str, Path)) else read_image(image)
    x0, y0, x1, y1 = map(float, one.box)
    name = source if isinstance(source, Path) else digest([source])
    key = f"{name} at {x0:g}, {y0:g}, {x1:g}, {y1:g}"
    return Pedestrian(key, source, (x0, y0, x1, y1), regions=getattr(one, "regions", None))


def _inputs(person: Pedestrian) -> dict[str, Any]:
    source, regions = person.source, person.regions
    return {
        "picture": _file_digest(source, source.stat().st_mtime_ns)
        if isinstance(source, Path)
        else digest([source]),
        "box": [float(edge) for edge in person.box],
        "part map": regions and digest([regions.labels, regions.names]),
    }


@lru_cache(maxsize=64)
def _file_digest(path: Path, changed_at: int) -> str:
    return digest([path])


def _is_finished(folder: RunFolder, person: Pedestrian) -> bool:
    """Skipped pedestrians are tried again, since their file may have been mended."""
    stored = folder.read(person.key).get("inputs") if folder.has(person.key) else None
    # A picture that has gone missing since is no reason to lose its result.
    if stored is not None and (not isinstance(person.source, Path) or person.source.exists()):
        folder.refuse(
            [f"{person.key}: its {phrase}" for phrase in differences(stored, _inputs(person))]
        )
    return stored is not None


def _check_probe(folder: RunFolder, detector: Detector, people: Sequence[Pedestrian]) -> None:
    """A plain function has no weights to compare, so it must repeat two stored answers."""
    stored = folder.read(_PROBE) if folder.has(_PROBE) else None
    pictures = stored["pictures"] if stored else _probe_pictures(people)
    answers = [np.column_stack(detector(picture)) for picture in pictures]
    if stored is None:
        if pictures:
            folder.write(_PROBE, {"pictures": pictures, "answers": answers})
    elif not all(
        now.shape == before.shape and np.allclose(now, before, rtol=1e-3, atol=1e-4)
        for now, before in zip(answers, stored["answers"], strict=True)
    ):
        folder.refuse(["the detector function now answers a stored probe picture differently"])


def _probe_pictures(people: Sequence[Pedestrian]) -> list[Any]:
    for person in people:
        try:
            picture = person.image
            x0, y0, x1, y1 = check_box(person.box, picture.shape)
        except (OSError, ValueError):
            continue
        half_hidden = picture.copy()
        half_hidden[window((x0, y0, x1, (y0 + y1) / 2), picture.shape)] = 127
        return [picture, half_hidden]
    return []
