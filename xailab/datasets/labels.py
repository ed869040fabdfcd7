"""What the readers of people share: finding pictures, reading JSON, and a frame's other people."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..images.boxes import Box
from .records import IMAGE_SUFFIXES, Pedestrian, Pedestrians, files_in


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
        yield json.loads(file.read_bytes(), parse_constant=_not_a_number)
    except KeyError as error:
        raise ValueError(f"{file} lacks the field {error}.") from error
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{file} cannot be read: {error}") from error


def _not_a_number(text: str) -> float:
    raise ValueError(f"it holds {text} where a number belongs.")


def from_xywh(numbers: Iterable[Any]) -> Box:
    x, y, width, height = map(float, numbers)
    return x, y, x + width, y + height


def in_one_frame(people: Sequence[Pedestrian], bystanders: Sequence[Box] = ()) -> list[Pedestrian]:
    """Each with the boxes of the rest, and of `bystanders`: people whom the reader leaves out."""
    everyone = [*(box for one in people for box in (one.box, one.visible) if box), *bystanders]
    return [
        replace(one, others=tuple(box for box in everyone if box not in (one.box, one.visible)))
        for one in people
    ]


def collect(name: str, people: list[Pedestrian], place: Path, expected: str) -> Pedestrians:
    if not people:
        raise ValueError(f"Found no pedestrians in {place}; {name} has them in {expected}.")
    return Pedestrians(name, tuple(people))
