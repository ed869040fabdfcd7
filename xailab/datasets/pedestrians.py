"""Readers for Penn-Fudan, EuroCity Persons, CityPersons and KITTI.

Riders, crowds and ignore regions are left out.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..images.boxes import Box
from ..runs.files import PathLike, read_text
from .location import Download, locate
from .records import IMAGE_SUFFIXES, Pedestrian, Pedestrians, files_in
from .tables import read_bare_table

_PENN_FUDAN = Download("https://www.cis.upenn.edu/~jshi/ped_html/PennFudanPed.zip", None)
_PENN_FUDAN_BOX = re.compile(
    r"bounding\s+box\s+for\s+object\s+(\d+).*:\s*"
    + r"\s*-\s*".join([r"\(\s*(\d+)\s*,\s*(\d+)\s*\)"] * 2),
    re.IGNORECASE,
)
_KITTI_COLUMNS = ("type", "truncated", "occluded", "alpha", "x0", "y0", "x1", "y1")
# KITTI has three grades; 3 means unknown.
_KITTI_OCCLUSION = {0: 0.0, 1: 0.25, 2: 0.65}


def penn_fudan(folder: PathLike | None = None) -> Pedestrians:
    """Penn-Fudan's 423 pedestrians, each with its instance `.mask`."""
    root = locate("PennFudanPed", folder, [_PENN_FUDAN])
    people = []
    for file in files_in(root, (".txt",)):
        if file.parent.name.lower() != "annotation":
            continue
        base, text = file.parent.parent, read_text(file)
        boxes = _PENN_FUDAN_BOX.findall(text)
        if not boxes or len(boxes) != len(re.findall(r"bounding\s+box", text, re.IGNORECASE)):
            raise ValueError(f"{file} has a missing or unreadable 'Bounding box' line.")
        for instance, x0, y0, x1, y1 in (map(int, numbers) for numbers in boxes):
            people.append(
                Pedestrian(
                    f"{file.stem}/{instance}",
                    base / "PNGImages" / f"{file.stem}.png",
                    # The file counts from 1 and includes both edges.
                    (x0 - 1.0, y0 - 1.0, float(x1), float(y1)),
                    mask_source=(base / "PedMasks" / f"{file.stem}_mask.png", instance),
                )
            )
    return collect("Penn-Fudan", people, root, "Annotation/*.txt")


def kitti(folder: PathLike | None = None) -> Pedestrians:
    """KITTI's pedestrians, from label_2 beside image_2."""
    root = locate("kitti", folder)
    pictures = PictureIndex(root)
    people = []
    for file in files_in(root, (".txt",)):
        if file.parent.name.lower() != "label_2":
            continue
        for index, row in enumerate(read_bare_table(file, _KITTI_COLUMNS), 1):
            box = row.box(_KITTI_COLUMNS[4:])
            if row.text("type").lower() == "pedestrian":
                source = pictures.find(file.parent.parent / "image_2" / f"{file.stem}.png")
                occlusion = _KITTI_OCCLUSION.get(row.whole_number("occluded"))
                people.append(Pedestrian(f"{file.stem}/{index}", source, box, occlusion))
    return collect("KITTI", people, root, "label_2/*.txt")


def eurocity(
    folder: PathLike | None = None, *, split: str = "val", time: str = "day"
) -> Pedestrians:
    """EuroCity Persons, without posters and reflections. Occlusion is its tag's lower bound."""
    root = locate("eurocity", folder)
    labels, pictures = root / time / "labels" / split, PictureIndex(root / time / "img" / split)
    people = []
    for file in files_in(labels, (".json",)):
        picture = root / time / "img" / split / file.relative_to(labels).with_suffix(".png")
        with json_labels(file) as frame:
            for index, child in enumerate(frame["children"], 1):
                tags = [tag.lower() for tag in child.get("tags") or ()]
                if child["identity"].strip().lower() != "pedestrian" or "depiction" in tags:
                    continue
                hidden = [
                    int(tag.split(">")[1]) / 100 for tag in tags if tag.startswith("occluded>")
                ]
                x0, y0, x1, y1 = (float(child[edge]) for edge in ("x0", "y0", "x1", "y1"))
                source, occlusion = pictures.find(picture), max(hidden, default=0.0)
                people.append(
                    Pedestrian(f"{file.stem}/{index}", source, (x0, y0, x1, y1), occlusion)
                )
    return collect("EuroCity Persons", people, root, f"{time}/labels/{split}/<city>/*.json")


def citypersons(folder: PathLike | None = None, *, split: str = "val") -> Pedestrians:
    """CityPersons, with full-body boxes. Occlusion is the share outside the visible box."""
    root = locate("citypersons", folder)
    images = root / "leftImg8bit" / split
    pictures, people = PictureIndex(images), []
    for file in files_in(root / "gtBboxCityPersons" / split, (".json",)):
        stem = file.stem.removesuffix("_gtBboxCityPersons")
        source = pictures.find(images / file.parent.name / f"{stem}_leftImg8bit.png")
        with json_labels(file) as frame:
            for index, thing in enumerate(frame["objects"], 1):
                if thing["label"].strip().lower() == "pedestrian":
                    whole, visible = (
                        float(thing[k][2]) * float(thing[k][3]) for k in ("bbox", "bboxVis")
                    )
                    occlusion = max(0.0, 1 - visible / whole) if whole > 0 else None
                    people.append(
                        Pedestrian(f"{stem}/{index}", source, from_xywh(thing["bbox"]), occlusion)
                    )
    return collect("CityPersons", people, root, f"gtBboxCityPersons/{split}/<city>/*.json")


class PictureIndex:
    """Finds a picture whose letter case or file type is not what its label file says."""

    def __init__(self, folder: Path) -> None:
        self._known = {self._spelling(path): path for path in files_in(folder, IMAGE_SUFFIXES)}

    def find(self, expected: Path) -> Path:
        """A missing picture keeps its expected path, so that a study can skip it by name."""
        return (
            expected if expected.exists() else self._known.get(self._spelling(expected), expected)
        )

    @staticmethod
    def _spelling(path: Path) -> str:
        return str(path.with_suffix("")).lower()


@contextmanager
def json_labels(file: Path) -> Iterator[Any]:
    """A label file's content. Whatever is wrong with it is reported with the file's name."""
    try:
        yield json.loads(read_text(file), parse_constant=_not_a_number)
    except KeyError as error:
        raise ValueError(f"{file} lacks the field {error}.") from error
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{file} cannot be read: {error}") from error


def _not_a_number(text: str) -> float:
    raise ValueError(f"it holds {text} where a number belongs.")


def from_xywh(numbers: Iterable[Any]) -> Box:
    x, y, width, height = map(float, numbers)
    return x, y, x + width, y + height


def collect(name: str, people: list[Pedestrian], place: Path, expected: str) -> Pedestrians:
    if not people:
        raise ValueError(f"Found no pedestrians in {place}; {name} has them in {expected}.")
    return Pedestrians(name, tuple(people))
