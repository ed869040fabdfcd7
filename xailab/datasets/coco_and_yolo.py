"""Readers for COCO JSON and YOLO text labels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from ..images.boxes import Box
from ..images.reading import image_shape
from ..runs.files import PathLike, read_text
from .labels import PictureIndex, collect, from_xywh, in_one_frame, json_labels
from .location import locate
from .records import IMAGE_SUFFIXES, Pedestrian, Pedestrians, files_in
from .tables import Row, read_rows

_PEOPLE = ("pedestrian", "person")
_BYSTANDERS = ("rider", "cyclist")
_YOLO_COLUMNS = ("class", "x", "y", "width", "height")


def coco(
    annotations: PathLike, images: PathLike | None = None, *, category: str | None = None
) -> Pedestrians:
    """People in a COCO JSON file, without crowds and ignored ones.

    Parameters
    ----------
    annotations : path
    images : path, optional
        By default beside the file, or where COCO keeps them.
    category : str, optional
        Another class than people.

    Returns
    -------
    Pedestrians

    Examples
    --------
    >>> people = xl.datasets.coco(data / "camvid/pedestrians.json")
    """
    file = Path(annotations).expanduser()
    usual = (file.parent / "images", file.parent.parent / file.stem.rpartition("_")[2])
    with json_labels(file) as content:
        about = {str(image["id"]): image for image in content["images"]}
        files = {key: image["file_name"].replace("\\", "/") for key, image in about.items()}
        names = {str(one["id"]): one["name"] for one in content["categories"]}
        wanted, nearby = _class_ids(names, category)
        first = next(iter(files.values()), "")
        folder = locate(
            "images", images or next((one for one in usual if (one / first).exists()), file.parent)
        )
        boxes: dict[str, list[Box]] = defaultdict(list)
        bystanders: dict[str, list[Box]] = defaultdict(list)
        for one in content["annotations"]:
            if str(one["category_id"]) in wanted | nearby and not int(one.get("iscrowd") or 0):
                is_wanted = str(one["category_id"]) in wanted and not int(one.get("ignore") or 0)
                (boxes if is_wanted else bystanders)[str(one["image_id"])].append(
                    from_xywh(one["bbox"])
                )
        pictures, people = PictureIndex(folder), []
        for key, own in boxes.items():
            source = pictures.find(folder / files[key])
            _check_size(source, about[key])
            # Exporters renumber annotations, so the box itself is the key that lasts.
            keyed = {
                f"{files[key]} at {', '.join(f'{edge:g}' for edge in box)}": box for box in own
            }
            frame = [Pedestrian(name, source, box) for name, box in keyed.items()]
            people += in_one_frame(frame, bystanders[key])
    return collect("COCO", people, file, "annotations of the category 'person'")


def _check_size(picture: Path, about: Mapping[str, Any]) -> None:
    stated = int(float(about.get("height") or 0)), int(float(about.get("width") or 0))
    if all(stated) and (real := _shape_if_readable(picture)) and real != stated:
        raise ValueError(
            f"it gives {picture.name} {stated[1]} x {stated[0]} pixels, but the picture has "
            f"{real[1]} x {real[0]}, so its boxes would be off."
        )


def _shape_if_readable(picture: Path) -> tuple[int, int] | None:
    """A study will skip a bad picture and say why; it must not stop the others."""
    with suppress(OSError, ValueError):
        return image_shape(picture)
    return None


def yolo(folder: PathLike, *, label: int | str | None = None) -> Pedestrians:
    """People in YOLO label files, which lie beside their pictures or in a parallel labels folder.

    Parameters
    ----------
    folder : path
    label : int or str, optional
        By default "person" in a data.yaml or classes.txt, in the folder or up to two above it, or
        class 0 if there is no other.

    Returns
    -------
    Pedestrians

    Examples
    --------
    >>> people = xl.datasets.yolo("~/street", label=0)  # doctest: +SKIP
    """
    root = locate("YOLO labels", folder)
    names, has_keypoints = _yolo_description(root)
    label_files = {_without_role(file, root): file for file in files_in(root, (".txt",))}
    rows = {
        picture: read_rows(file, _YOLO_COLUMNS)
        for picture in files_in(root, IMAGE_SUFFIXES)
        if (file := label_files.get(_without_role(picture, root)))
    }
    if isinstance(label, int):
        wanted, nearby = {str(label)}, set[str]()
    elif names or label:
        wanted, nearby = _class_ids(names, label)
    elif any(row.whole_number("class") for some in rows.values() for row in some):
        raise ValueError(
            f"{root} has classes but no data.yaml that names them. Pass label=<index>."
        )
    else:
        wanted, nearby = {"0"}, set()
    people = []
    for picture, some in rows.items():
        frame, bystanders = [], []
        for index, row in enumerate(some, 1):
            x0, y0, x1, y1 = _yolo_shares(row, has_keypoints)
            if (kind := str(row.whole_number("class"))) in wanted | nearby:
                height, width = _shape_if_readable(picture) or (1, 1)
                box = (x0 * width, y0 * height, x1 * width, y1 * height)
                if kind in wanted:
                    key = f"{picture.relative_to(root).as_posix()}/{index}"
                    frame.append(Pedestrian(key, picture, box))
                else:
                    bystanders.append(box)
        people += in_one_frame(frame, bystanders)
    return collect("YOLO", people, root, f"labels/*.txt beside images/, as class {min(wanted)}")


def _class_ids(names: Mapping[str, str], name: str | None) -> tuple[set[str], set[str]]:
    """The ids of the named class or of pedestrians, and those of other kinds of people."""

    def ids(*spellings: str) -> set[str]:
        return {key for key, known in names.items() if known.strip().lower() in spellings}

    if not (wanted := ids(name.lower()) if name else ids(*_PEOPLE)):
        known = ", ".join(list(names.values())[:20])
        raise ValueError(f"No class is named {name or 'person'!r}. Name one of: {known}.")
    people = ids(*_PEOPLE, *_BYSTANDERS)
    return wanted, people - wanted if wanted & people else set()


def _yolo_description(root: Path) -> tuple[dict[str, str], bool]:
    """Class names by index, and whether the rows hold keypoints."""
    for place in (root, *root.resolve().parents[:2]):
        for file in sorted([*place.glob("*.yaml"), *place.glob("*.yml")]):
            try:
                content = yaml.safe_load(read_text(file))
            except yaml.YAMLError as error:
                raise ValueError(f"{file} is not valid YAML: {error}") from None
            if isinstance(content, dict) and (names := content.get("names")):
                numbered = names.items() if isinstance(names, dict) else enumerate(names)
                return {str(index): str(name) for index, name in numbered}, "kpt_shape" in content
        nested = root.glob("*/classes.txt") if place == root else ()
        for file in sorted([*place.glob("classes.txt"), *nested, *place.glob("*.names")]):
            lines = read_text(file).strip().splitlines()
            return {str(index): name for index, name in enumerate(lines)}, False
    return {}, False


def _without_role(path: Path, root: Path) -> tuple[str, ...]:
    """What a picture's path and its label file's path have in common."""
    parts = (part.lower() for part in path.relative_to(root).with_suffix("").parts)
    return tuple(part for part in parts if part not in ("images", "labels"))


def _yolo_shares(row: Row, has_keypoints: bool) -> tuple[float, float, float, float]:
    """The edges as shares of the picture, from a box or from a segmentation polygon."""
    numbers = [*row.box(_YOLO_COLUMNS[1:]), *row.further_numbers()]
    # A box with keypoints can have as many numbers as a polygon, but its third ones are flags.
    has_keypoints |= len(numbers) % 3 == 1 and set(numbers[6::3]) <= {0, 1, 2}
    is_polygon = len(numbers) >= 6 and len(numbers) % 2 == 0 and not has_keypoints
    if not all(-0.5 <= number <= 1.5 for number in numbers[: None if is_polygon else 4]):
        raise ValueError(f"{row.place}: YOLO gives positions as shares in 0..1, not in pixels.")
    if is_polygon:
        return min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
    x, y, width, height = numbers[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
