"""Readers for COCO JSON and YOLO text labels."""

from __future__ import annotations

from pathlib import Path

import yaml

from ..images.reading import image_shape
from ..runs.files import PathLike, read_text
from .location import locate
from .pedestrians import PictureIndex, collect, from_xywh, json_labels
from .records import IMAGE_SUFFIXES, Pedestrian, Pedestrians, files_in
from .tables import Row, read_bare_table

_PEOPLE = ("pedestrian", "person")
_YOLO_COLUMNS = ("class", "x", "y", "width", "height")


def coco(
    annotations: PathLike, images: PathLike | None = None, *, category: str | None = None
) -> Pedestrians:
    """People in a COCO JSON file, without crowds and ignored ones.

    Pictures are looked for in `images`; by default beside the file, or where COCO keeps them.
    """
    file = Path(annotations).expanduser()
    usual = (file.parent / "images", file.parent.parent / file.stem.rpartition("_")[2])
    with json_labels(file) as content:
        files = {
            str(image["id"]): image["file_name"].replace("\\", "/") for image in content["images"]
        }
        wanted = _class_id({one["name"]: str(one["id"]) for one in content["categories"]}, category)
        first = next(iter(files.values()), "")
        folder = locate(
            "images", images or next((one for one in usual if (one / first).exists()), file.parent)
        )
        pictures, people = PictureIndex(folder), []
        for index, one in enumerate(content["annotations"], 1):
            is_left_out = int(one.get("iscrowd") or 0) or int(one.get("ignore") or 0)
            if str(one["category_id"]) == wanted and not is_left_out:
                name = files[str(one["image_id"])]
                people.append(
                    Pedestrian(
                        f"{name}/{index}", pictures.find(folder / name), from_xywh(one["bbox"])
                    )
                )
    return collect("COCO", people, file, "annotations of the category 'person'")


def yolo(folder: PathLike, *, label: int | str | None = None) -> Pedestrians:
    """People in YOLO label files, which lie beside their pictures or in a parallel labels folder.

    `label` is their class: by default "person" in data.yaml or classes.txt, else class 0.
    """
    root = locate("YOLO labels", folder)
    names = _yolo_names(root)
    wanted = (
        label if isinstance(label, int) else int(_class_id(names, label)) if names or label else 0
    )
    label_files = {_without_role(file, root): file for file in files_in(root, (".txt",))}
    people = []
    for picture in files_in(root, IMAGE_SUFFIXES):
        file = label_files.get(_without_role(picture, root))
        for index, row in enumerate(read_bare_table(file, _YOLO_COLUMNS) if file else (), 1):
            shares = _yolo_shares(row)
            if row.whole_number("class") == wanted:
                try:
                    height, width = image_shape(picture)
                except (OSError, ValueError):
                    # A study will skip the picture and say why; it must not stop the others.
                    height = width = 1
                box = (shares[0] * width, shares[1] * height, shares[2] * width, shares[3] * height)
                people.append(
                    Pedestrian(f"{picture.relative_to(root).as_posix()}/{index}", picture, box)
                )
    return collect("YOLO", people, root, f"labels/*.txt beside images/, as class {wanted}")


def _class_id(ids_by_name: dict[str, str], name: str | None) -> str:
    known = {known_name.strip().lower(): value for known_name, value in ids_by_name.items()}
    for spelling in (name.lower(),) if name else _PEOPLE:
        if spelling in known:
            return known[spelling]
    raise ValueError(
        f"No class is named {name or 'person'!r}. Name one of: {', '.join(list(known)[:20])}."
    )


def _yolo_names(root: Path) -> dict[str, str]:
    for file in sorted([*root.glob("*.yaml"), *root.glob("*.yml")]):
        content = yaml.safe_load(read_text(file))
        if isinstance(content, dict) and (names := content.get("names")):
            numbered = names.items() if isinstance(names, dict) else enumerate(names)
            return {str(name): str(index) for index, name in numbered}
    for file in sorted(
        [*root.glob("classes.txt"), *root.glob("*/classes.txt"), *root.glob("*.names")]
    ):
        return {name: str(index) for index, name in enumerate(read_text(file).strip().splitlines())}
    return {}


def _without_role(path: Path, root: Path) -> tuple[str, ...]:
    """What a picture's path and its label file's path have in common."""
    parts = (part.lower() for part in path.relative_to(root).with_suffix("").parts)
    return tuple(part for part in parts if part not in ("images", "labels"))


def _yolo_shares(row: Row) -> tuple[float, float, float, float]:
    """The edges as shares of the picture, from a box or from a segmentation polygon."""
    numbers = [*row.box(_YOLO_COLUMNS[1:]), *row.further_numbers()]
    # A box with keypoints can have as many numbers as a polygon, but its third ones are flags.
    has_keypoints = len(numbers) % 3 == 1 and set(numbers[6::3]) <= {0, 1, 2}
    is_polygon = len(numbers) >= 6 and len(numbers) % 2 == 0 and not has_keypoints
    if not all(-0.5 <= number <= 1.5 for number in numbers[: None if is_polygon else 4]):
        raise ValueError(f"{row.place}: YOLO gives positions as shares in 0..1, not in pixels.")
    if is_polygon:
        return min(numbers[::2]), min(numbers[1::2]), max(numbers[::2]), max(numbers[1::2])
    x, y, width, height = numbers[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
