"""Resumable work that does one thing for each pedestrian of a data set."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..body.segment import Segmenting
from ..datasets.records import Pedestrian
from ..images.boxes import check_box, check_others
from ..images.fills import Fill
from ..images.reading import read_image
from ..methods.detection import choose_players
from ..models.detectors.base import Detector
from ..runs.files import PathLike
from ..runs.fingerprint import differences, digest
from ..runs.folder import RunFolder, open_run
from ..runs.pieces import finish_pieces
from .probes import check_probes, probes

# An analysis gets a pedestrian whose picture is in memory and who has regions.
Analysis = Callable[[Detector, Pedestrian], Mapping[str, Any]]

# Raise it when the same settings come to give other results, so that old and new never mix.
REVISION = 2
_INDEX = "\0index"


@dataclass(frozen=True)
class PedestrianRun:
    """`segmenting` is as the user gave it. `settings` are the analysis's own."""

    kind: str
    analysis: Analysis
    detector: Detector
    segmenting: Segmenting
    fills: Sequence[str | Fill]
    settings: Mapping[str, Any]

    @property
    def resolved(self) -> Segmenting:
        return self.segmenting.resolved(self.detector.finds_people)

    def run(
        self, pedestrians: Sequence[Any], out: PathLike, client: Any, progress: bool
    ) -> tuple[RunFolder, dict[str, Any]]:
        """Analyse each pedestrian that `out` lacks; returns the folder and this call's index."""
        people = [_as_pedestrian(one) for one in pedestrians]
        keys = [one.key for one in people]
        if repeated := [key for key, count in Counter(keys).items() if count > 1]:
            raise ValueError(f"The pedestrian {repeated[0]!r} is in the list twice.")
        segmenting = self.resolved
        identity = {
            "revision": REVISION,
            "detector": self.detector.settings | self.detector.fingerprint(),
            **segmenting.settings,
            "segmenter weights": segmenting.fingerprint(),
            "keeps given regions": self.segmenting.segmenter is None,
            **self.settings,
        }
        with open_run(out, self.kind, identity) as folder:
            check_probes(folder, probes(self.detector, segmenting, self.fills), people)
            finished = {one.key for one in people if _is_finished(folder, one)}
            index = {"data": getattr(pedestrians, "name", "own pictures"), "keys": keys}
            everyone = dict.fromkeys([*_still_labelled(folder, people), *keys])
            folder.write(_INDEX, index | {"keys": list(everyone)})
            finish_pieces(
                folder,
                replace(self, detector=self.detector.sharing()),
                dict(zip(keys, people, strict=True)),
                description="Pedestrians",
                client=client,
                progress=progress,
                is_done=finished.__contains__,
            )
        return folder, index

    def __call__(self, person: Pedestrian) -> dict[str, Any]:
        about = {
            "height": person.height,
            "occlusion": person.occlusion,
            "truncation": person.truncation,
        }
        try:
            picture = person.image
            box = check_box(person.box, picture.shape)
            check_box(box if person.visible is None else person.visible, picture.shape)
            check_others(person.others, box, picture.shape)
        except (OSError, ValueError) as error:
            return about | {"skipped": str(error)}
        given = person.regions if self.segmenting.segmenter is None else None
        regions = choose_players(picture, box, given, self.resolved, person.others, person.visible)
        ready = replace(person, source=picture, box=box, regions=regions)
        return about | {"inputs": _inputs(person), **self.analysis(self.detector, ready)}


def read_index(folder: RunFolder) -> dict[str, Any]:
    """The data's name, and the keys of all pedestrians that were ever asked of this folder."""
    return folder.read(_INDEX)


def read_pieces(folder: RunFolder, keys: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((key, folder.read(key)) for key in keys if folder.has(key))


def _as_pedestrian(one: Any) -> Pedestrian:
    if isinstance(one, Pedestrian):
        return one
    image = one.image
    source = Path(image).expanduser() if isinstance(image, (str, Path)) else read_image(image)
    x0, y0, x1, y1 = map(float, one.box)
    name = source if isinstance(source, Path) else digest([source])
    key = f"{name} at {x0:g}, {y0:g}, {x1:g}, {y1:g}"
    known = {name: getattr(one, name, None) for name in ("regions", "visible", "others")}
    return Pedestrian(key, source, (x0, y0, x1, y1), **known)


def _edges(box: Any) -> list[float] | None:
    return None if box is None else [float(edge) for edge in box]


def _inputs(person: Pedestrian) -> dict[str, Any]:
    source, regions = person.source, person.regions
    return {
        "picture": _file_digest(source, source.stat().st_mtime_ns)
        if isinstance(source, Path)
        else digest([source]),
        "box": _edges(person.box),
        "visible box": _edges(person.visible),
        "part map": regions and digest([regions.labels, regions.names]),
        "others": None if person.others is None else sorted(map(_edges, person.others), key=str),
    }


@lru_cache(maxsize=64)
def _file_digest(path: Path, changed_at: int) -> str:
    return digest([path])


def _is_there(person: Pedestrian) -> bool:
    return not isinstance(person.source, Path) or person.source.exists()


def _is_finished(folder: RunFolder, person: Pedestrian) -> bool:
    """Not someone who was skipped, whose file may have been mended, or who has new neighbours."""
    stored = folder.read(person.key).get("inputs") if folder.has(person.key) else None
    # A picture that has gone missing since is no reason to lose its result.
    if stored is None or not _is_there(person):
        return stored is not None
    inputs = _inputs(person)
    same_others = stored.pop("others") == inputs.pop("others")
    folder.refuse([f"{person.key}: its {phrase}" for phrase in differences(stored, inputs)])
    return bool(same_others)


def _still_labelled(folder: RunFolder, people: Sequence[Pedestrian]) -> Iterator[str]:
    """The earlier keys, without those whose box has since been moved or taken out of its frame."""
    present = {one.key for one in people}
    earlier = read_index(folder)["keys"] if folder.has(_INDEX) else []
    labelled: dict[str, list[Any]] = defaultdict(list)
    if not present.issuperset(earlier):
        for inputs in map(_inputs, filter(_is_there, people)):
            if inputs["others"] is not None:
                labelled[inputs["picture"]] += [inputs["box"], *inputs["others"]]
    for key in earlier:
        stored = folder.read(key).get("inputs") if key not in present and folder.has(key) else None
        if not stored or stored["box"] in labelled.get(stored["picture"], [stored["box"]]):
            yield key
