"""Readers for Penn-Fudan, EuroCity Persons, CityPersons and KITTI.

Riders, sitting people, crowds and ignore regions are not pedestrians. The first two are among
a pedestrian's `others`, since a detector's box may be theirs.
"""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from ..checks import check_choice
from ..images.boxes import Box, area
from ..runs.files import PathLike
from .labels import PictureIndex, collect, from_xywh, in_one_frame, json_labels
from .location import Download, locate
from .records import Pedestrian, Pedestrians, files_in
from .tables import read_rows

_PENN_FUDAN = Download("https://www.cis.upenn.edu/~jshi/ped_html/PennFudanPed.zip", None)
_PENN_FUDAN_BOX = re.compile(
    r"bounding\s+box\s+for\s+object\s+(\d+).*:\s*"
    + r"\s*-\s*".join([r"\(\s*(\d+)\s*,\s*(\d+)\s*\)"] * 2),
    re.IGNORECASE,
)
_KITTI_COLUMNS = ("type", "truncated", "occluded", "alpha", "x0", "y0", "x1", "y1")
# KITTI has three grades; 3 means unknown.
_KITTI_OCCLUSION = {0: 0.0, 1: 0.25, 2: 0.65}
_KITTI_LABELS = ("Pedestrian", "Person_sitting", "Cyclist", "Car", "Van", "Truck", "Tram", "Misc")
# A detector may well give these the same class.
_KITTI_ALIKE = ({"pedestrian", "person_sitting", "cyclist"}, {"car", "van", "truck"})
_CITYPERSONS_BYSTANDERS = ("rider", "sitting person", "person (other)")
_CITYSCAPES = 1024, 2048
_EUROCITY_IGNORED = {"sitting-lying", "behind-glass"}


def penn_fudan(folder: PathLike | None = None) -> Pedestrians:
    """Penn-Fudan's 423 pedestrians, each with its instance `.mask`.

    Parameters
    ----------
    folder : path, optional
        By default its folder in XAILAB_DATA, or in your cache.

    Returns
    -------
    Pedestrians

    Examples
    --------
    >>> len(xl.datasets.penn_fudan(data / "PennFudanPed"))
    423
    """
    root = locate("PennFudanPed", folder, [_PENN_FUDAN])
    people = []
    for file in files_in(root, (".txt",)):
        if file.parent.name.lower() != "annotation":
            continue
        base, text = file.parent.parent, file.read_text("latin-1")
        boxes = _PENN_FUDAN_BOX.findall(text)
        if not boxes or len(boxes) != len(re.findall(r"bounding\s+box", text, re.IGNORECASE)):
            raise ValueError(f"{file} has a missing or unreadable 'Bounding box' line.")
        frame = [
            Pedestrian(
                f"{file.stem}/{instance}",
                base / "PNGImages" / f"{file.stem}.png",
                # The file counts from 1 and includes both edges.
                (x0 - 1.0, y0 - 1.0, float(x1), float(y1)),
                mask_source=(base / "PedMasks" / f"{file.stem}_mask.png", instance),
            )
            for instance, x0, y0, x1, y1 in (map(int, numbers) for numbers in boxes)
        ]
        people += in_one_frame(frame)
    return collect("Penn-Fudan", people, root, "Annotation/*.txt")


def kitti(folder: PathLike | None = None, *, label: str = "Pedestrian") -> Pedestrians:
    """KITTI's objects of one type, from label_2 beside image_2.

    Parameters
    ----------
    folder : path, optional
        By default its folder in XAILAB_DATA, or in your cache.
    label : str
        One of KITTI's types, such as "Pedestrian" or "Car".

    Returns
    -------
    Pedestrians

    Examples
    --------
    >>> cars = xl.datasets.kitti(data / "kitti", label="Car")
    """
    wanted = check_choice("label", label.capitalize(), _KITTI_LABELS).lower()
    alike = next((kinds for kinds in _KITTI_ALIKE if wanted in kinds), ())
    root = locate("kitti", folder)
    pictures, people = PictureIndex(root), []
    for file in files_in(root, (".txt",)):
        if file.parent.name.lower() != "label_2":
            continue
        source = pictures.find(file.parent.parent / "image_2" / f"{file.stem}.png")
        frame, bystanders = [], []
        for index, row in enumerate(read_rows(file, _KITTI_COLUMNS), 1):
            box, kind = row.box(_KITTI_COLUMNS[4:]), row.text("type").lower()
            if kind == wanted:
                occlusion = _KITTI_OCCLUSION.get(row.whole_number("occluded"))
                key, cut_off = f"{file.stem}/{index}", row.number("truncated")
                frame.append(Pedestrian(key, source, box, occlusion, truncation=cut_off))
            elif kind in alike:
                bystanders.append(box)
        people += in_one_frame(frame, bystanders)
    return collect("KITTI", people, root, "label_2/*.txt")


def eurocity(
    folder: PathLike | None = None, *, split: str = "val", time: str = "day"
) -> Pedestrians:
    """EuroCity Persons, without posters, reflections, and those who sit or are behind glass.

    Occlusion and truncation are their tags' lower bounds.

    Parameters
    ----------
    folder : path, optional
        By default its folder in XAILAB_DATA, or in your cache.
    split : str
    time : {"day", "night"}

    Returns
    -------
    Pedestrians

    Examples
    --------
    >>> people = xl.datasets.eurocity("~/ECP", time="night")  # doctest: +SKIP
    """
    root = locate("eurocity", folder)
    root = root / "ECP" if (root / "ECP" / time).is_dir() else root
    labels, pictures = root / time / "labels" / split, PictureIndex(root / time / "img" / split)
    people = []
    for file in files_in(labels, (".json",)):
        picture = root / time / "img" / split / file.relative_to(labels).with_suffix(".png")
        source, frame, bystanders = pictures.find(picture), [], []
        with json_labels(file) as content:
            for index, child in enumerate(content["children"], 1):
                tags = {tag.lower() for tag in child.get("tags") or ()}
                kind = child["identity"].strip().lower()
                if kind not in ("pedestrian", "rider"):
                    continue
                x0, y0, x1, y1 = (float(child[edge]) for edge in ("x0", "y0", "x1", "y1"))
                if kind == "rider" or tags & {"depiction", *_EUROCITY_IGNORED}:
                    bystanders.append((x0, y0, x1, y1))
                    continue
                hidden, cut_off = _tagged(tags, "occluded"), _tagged(tags, "truncated")
                key = f"{file.stem}/{index}"
                frame.append(Pedestrian(key, source, (x0, y0, x1, y1), hidden, truncation=cut_off))
        people += in_one_frame(frame, bystanders)
    return collect("EuroCity Persons", people, root, f"{time}/labels/{split}/<city>/*.json")


def _tagged(tags: set[str], name: str) -> float:
    """The share in a tag such as occluded>40."""
    return max(
        (int(tag.split(">")[1]) / 100 for tag in tags if tag.startswith(f"{name}>")), default=0.0
    )


def citypersons(folder: PathLike | None = None, *, split: str = "val") -> Pedestrians:
    """CityPersons, with full-body boxes. Occlusion is the share outside the visible box.

    Parameters
    ----------
    folder : path, optional
        By default its folder in XAILAB_DATA, or in your cache.
    split : str

    Returns
    -------
    Pedestrians

    Examples
    --------
    >>> people = xl.datasets.citypersons("~/cityscapes")  # doctest: +SKIP
    """
    root = locate("citypersons", folder)
    images = root / "leftImg8bit" / split
    pictures, people = PictureIndex(images), []
    for file in files_in(root / "gtBboxCityPersons" / split, (".json",)):
        stem = file.stem.removesuffix("_gtBboxCityPersons")
        source = pictures.find(images / file.parent.name / f"{stem}_leftImg8bit.png")
        frame, bystanders = [], []
        with json_labels(file) as content:
            shape = (
                content.get("imgHeight", _CITYSCAPES[0]),
                content.get("imgWidth", _CITYSCAPES[1]),
            )
            for index, thing in enumerate(content["objects"], 1):
                kind = thing["label"].strip().lower()
                if kind in _CITYPERSONS_BYSTANDERS:
                    bystanders.append(from_xywh(thing["bbox"]))
                elif kind == "pedestrian":
                    whole, seen = from_xywh(thing["bbox"]), from_xywh(thing["bboxVis"])
                    frame.append(_city_person(f"{stem}/{index}", source, whole, seen, shape))
        people += in_one_frame(frame, bystanders)
    return collect("CityPersons", people, root, f"gtBboxCityPersons/{split}/<city>/*.json")


def _city_person(
    key: str, source: Path, whole: Box, seen: Box, shape: tuple[int, int]
) -> Pedestrian:
    if area(whole) <= 0:
        return Pedestrian(key, source, whole)
    framed = np.clip(whole, 0, shape[::-1] * 2)
    return Pedestrian(
        key,
        source,
        whole,
        max(0.0, 1 - area(seen) / area(whole)),
        visible=seen if min(seen[2] - seen[0], seen[3] - seen[1]) >= 2 else None,
        truncation=1 - area(framed) / area(whole),
    )
