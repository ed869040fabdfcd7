"""Readers for GTSRB, GTSDB and a plain folder of classes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..images.boxes import Box
from ..runs.files import PathLike
from .location import Download, locate
from .records import IMAGE_SUFFIXES, Sign, Signs, class_indices, files_in
from .tables import Row, read_rows, read_table

CLASS_NAMES = (
    "speed limit 20", "speed limit 30", "speed limit 50", "speed limit 60", "speed limit 70",
    "speed limit 80", "end of limit 80", "speed limit 100", "speed limit 120", "no overtaking",
    "no overtaking by trucks", "priority at next junction", "priority road", "give way", "stop",
    "no vehicles", "no trucks", "no entry", "danger", "bend left", "bend right", "double bend",
    "uneven road", "slippery road", "road narrows", "road works", "traffic lights", "pedestrians",
    "children", "cyclists", "snow or ice", "wild animals", "end of all limits", "turn right",
    "turn left", "straight ahead", "straight or right", "straight or left", "keep right",
    "keep left", "roundabout", "end of no overtaking", "end of no overtaking by trucks",
)  # fmt: skip

_GTSRB = "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/"
_GTSRB_DOWNLOADS = (
    Download(_GTSRB + "GTSRB_Final_Training_Images.zip", "md5:f33fd80ac59bff73c82d25ab499e03a3"),
    Download(_GTSRB + "GTSRB_Final_Test_Images.zip", "md5:c7e4e6327067d32654124b0fe9e82185"),
    Download(_GTSRB + "GTSRB_Final_Test_GT.zip", "md5:fe31e9c9270bbcd7b84b7f21a9d9d9e5"),
)
_GTSDB = "https://sid.erda.dk/public/archives/ff17dc924eba88d5d01a807357d6614c/FullIJCNN2013.zip"
_ROI = ("Roi.X1", "Roi.Y1", "Roi.X2", "Roi.Y2")
_EDGES = ("x0", "y0", "x1", "y1")


def gtsrb(split: str = "train", folder: PathLike | None = None) -> Signs:
    """GTSRB's "train" or "test" split, in the official, torchvision or Kaggle layout.

    Training frames whose track also appears in the test split have `overlaps_test` set.

    Parameters
    ----------
    split : {"train", "test"}
    folder : path, optional
        By default its folder in XAILAB_DATA, or in your cache.

    Returns
    -------
    Signs

    Examples
    --------
    >>> len(xl.datasets.gtsrb("test", data / "gtsrb"))
    12630
    """
    if split not in ("train", "test"):
        raise ValueError(f"split must be 'train' or 'test'; got {split!r}.")
    root = locate("gtsrb", folder, _GTSRB_DOWNLOADS)
    signs = _read_split(root, split)
    if not signs:
        raise FileNotFoundError(
            f"{root} has no GTSRB {split} labels: expected {split.title()}.csv (Kaggle), or "
            "GT-000NN.csv in each class folder and GT-final_test.csv (official)."
        )
    if split == "train":
        shared = _tracks_also_in(signs, _read_split(root, "test"))
        signs = [replace(one, overlaps_test=True) if one.track in shared else one for one in signs]
    return Signs(f"GTSRB {split}", tuple(signs), CLASS_NAMES)


def gtsdb(folder: PathLike | None = None) -> Signs:
    """GTSDB: one record for each sign, whose picture is the whole street frame (its `track`).

    Parameters
    ----------
    folder : path, optional
        By default its folder in XAILAB_DATA, or in your cache.

    Returns
    -------
    Signs

    Examples
    --------
    >>> frames = xl.datasets.gtsdb(data / "gtsdb")
    """
    root = locate("gtsdb", folder, [Download(_GTSDB, None)])
    tables = _find(root, r"gt\.txt")
    if not tables:
        raise FileNotFoundError(f"{root} has no gt.txt.")
    frames = _pictures_by_stem(tables[0].parent)
    signs = []
    for index, row in enumerate(read_rows(tables[0], ("file", *_EDGES, "ClassId"), ";")):
        frame = _picture(frames, row, "file")
        signs.append(
            Sign(f"{frame.stem}/{index}", frame, _class(row), _box(row, _EDGES), frame.stem)
        )
    if not signs:
        raise ValueError(f"{tables[0]} lists no signs.")
    return Signs("GTSDB", tuple(signs), CLASS_NAMES)


def class_folders(folder: PathLike, *, class_names: Sequence[str] | None = None) -> Signs:
    """One subfolder of pictures for each class, and optionally boxes.csv (file, x0, y0, x1, y1).

    Parameters
    ----------
    folder : path
    class_names : sequence of str, optional
        Fixes the labels' order, for a folder that lacks some of a model's classes.

    Returns
    -------
    Signs

    Examples
    --------
    >>> (folder / "pets/cat").mkdir(parents=True)
    >>> Image.fromarray(photo).save(folder / "pets/cat/1.png")
    >>> xl.datasets.class_folders(folder / "pets").class_names
    ('cat',)
    """
    root = locate("pictures", folder)
    files = {path.relative_to(root).as_posix(): path for path in files_in(root, IMAGE_SUFFIXES)}
    classes = {key: key.split("/")[0] for key in files if "/" in key}
    if not classes:
        raise ValueError(f"{root} has no subfolders with pictures in them.")
    names = tuple(class_names or sorted(set(classes.values())))
    folders = sorted(set(classes.values()))
    labels = dict(zip(folders, class_indices(folders, names), strict=True))
    if unknown := [name for name in folders if labels[name] is None]:
        raise ValueError(f"The folder {min(unknown)!r} is not one of class_names.")
    spellings = {key.lower(): key for key in classes} | {key: key for key in classes}
    boxes = {}
    for table in _find(root, r"boxes\.csv")[:1]:
        for row in read_table(table, ("file", *_EDGES)):
            file = row.text("file").replace("\\", "/").removeprefix("./")
            key = spellings.get(file) or spellings.get(file.lower())
            if key is None:
                raise ValueError(f"{row.place}: {root} has no picture {file!r}.")
            boxes[key] = _box(row, _EDGES)
    signs = (
        Sign(key, files[key], labels[name] or 0, boxes.get(key)) for key, name in classes.items()
    )
    return Signs(root.name, tuple(signs), names)


def _read_split(root: Path, split: str) -> list[Sign]:
    if kaggle := _find(root, rf"{split}\.csv"):
        rows = read_table(kaggle[0], ("Path", "ClassId", *_ROI))
        base, folders = kaggle[0].parent, {}
        signs = []
        for row in rows:
            parent = row.text("Path").replace("\\", "/").rpartition("/")[0]
            if parent not in folders:
                spellings = (base / name for name in (parent, parent.lower(), parent.capitalize()))
                folders[parent] = _pictures_by_stem(next(filter(Path.is_dir, spellings), base))
            signs.append(_sign(row, _picture(folders[parent], row, "Path")))
        return signs
    if split == "test":
        images = _find(root, "Final_Test")
        tables = [
            (table, images[0] / "Images") for table in _find(root, r"GT-final_test\.csv") if images
        ][:1]
    else:
        found = _find(root, r"GT-\d{5}\.csv")
        # torchvision's smaller training set may lie beside the final one.
        final = [table for table in found if "Final_Training" in table.parts]
        tables = [(table, table.parent) for table in final or found]
    signs = []
    for table, images_folder in tables:
        pictures = _pictures_by_stem(images_folder)
        rows = read_table(table, ("Filename", "ClassId", *_ROI))
        signs += [_sign(row, _picture(pictures, row, "Filename")) for row in rows]
    return signs


def _find(root: Path, pattern: str) -> list[Path]:
    """Entries named `pattern` in any case, from the shallowest level that has some."""
    level = [root]
    for _ in range(6):
        entries = [entry for place in level for entry in place.iterdir()]
        found = [entry for entry in entries if re.fullmatch(pattern, entry.name, re.IGNORECASE)]
        if found:
            return sorted(found)
        level = [
            one for one in entries if one.suffix.lower() not in IMAGE_SUFFIXES and one.is_dir()
        ]
    return []


def _pictures_by_stem(folder: Path) -> dict[str, Path]:
    # Label files keep naming .ppm files after people have converted the pictures.
    return {
        one.stem.lower(): one for one in folder.iterdir() if one.suffix.lower() in IMAGE_SUFFIXES
    }


def _picture(pictures: dict[str, Path], row: Row, column: str) -> Path:
    stem = re.split(r"[\\/]", row.text(column))[-1].rsplit(".", 1)[0].lower()
    if stem not in pictures:
        raise FileNotFoundError(f"{row.place}: the picture {row.text(column)} is missing.")
    return pictures[stem]


def _sign(row: Row, path: Path) -> Sign:
    label = _class(row)
    # Training files end in <track>_<frame>, and track numbers restart in each class.
    *track, frame = path.stem.split("_")[-2:]
    track_name = f"{label}/{track[0]}" if track else None
    key = f"{track_name}/{frame}" if track else frame
    return Sign(key, path, label, _box(row, _ROI), track_name)


def _class(row: Row) -> int:
    label = row.whole_number("ClassId")
    if not 0 <= label < len(CLASS_NAMES):
        raise ValueError(f"{row.place}: ClassId is {label}, but classes run from 0 to 42.")
    return label


def _box(row: Row, columns: Sequence[str]) -> Box:
    box = row.box(columns)
    if box[2] <= box[0] or box[3] <= box[1]:
        raise ValueError(f"{row.place}: {box} is not a box's left, top, right and bottom edges.")
    return box


def _tracks_also_in(training: list[Sign], test: list[Sign]) -> set[str | None]:
    """Tracks with a frame that is a test image, pixel for pixel."""

    # A copy has the same label, box and file size, which spares decoding all the others.
    def traits(sign: Sign) -> tuple[object, ...]:
        return sign.label, sign.box, Path(str(sign.source)).stat().st_size

    candidates = defaultdict(list)
    for sign in test:
        candidates[traits(sign)].append(sign)
    return {
        sign.track
        for sign in training
        if any(np.array_equal(sign.image, other.image) for other in candidates[traits(sign)])
    }
