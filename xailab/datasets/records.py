"""What the readers return: sequences of records whose pictures load when asked for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, Self, TypeVar, overload

import numpy as np

from ..images.boxes import Box
from ..images.reading import Picture, read_image
from ..images.regions import Regions
from ..runs.fingerprint import digest

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".ppm", ".bmp", ".webp", ".tif", ".tiff")


@dataclass(frozen=True, eq=False)
class Record:
    key: str
    source: Path | Picture = field(repr=False)

    @property
    def image(self) -> Picture:
        return read_image(self.source)


@dataclass(frozen=True, eq=False)
class Sign(Record):
    """A picture with a class. Frames of one physical object share a `track`."""

    label: int
    box: Box | None = None
    track: str | None = None
    overlaps_test: bool = False


@dataclass(frozen=True, eq=False)
class Pedestrian(Record):
    """A person in a picture. `occlusion` is the hidden share, where the data set gives one."""

    box: Box
    occlusion: float | None = None
    regions: Regions | None = field(default=None, repr=False)
    mask_source: tuple[Path, int] | None = field(default=None, repr=False)

    @property
    def height(self) -> float:
        return self.box[3] - self.box[1]

    @property
    def mask(self) -> np.ndarray | None:
        """The data set's own instance mask, if it has them."""
        if self.mask_source is None:
            return None
        from PIL import Image

        path, instance = self.mask_source
        with Image.open(path) as opened:
            return np.asarray(opened) == instance


Item = TypeVar("Item", bound=Record)


@dataclass(frozen=True, repr=False)
class Records(Sequence[Item], Generic[Item]):
    name: str
    items: tuple[Item, ...]

    def __len__(self) -> int:
        return len(self.items)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Item | Self:
        return self.only(self.items[index]) if isinstance(index, slice) else self.items[index]

    def __repr__(self) -> str:
        return f"<{self.name}: {len(self):,} {type(self).__name__.lower()}>"

    def only(self, items: Iterable[Item]) -> Self:
        """The same data set with just these records."""
        return replace(self, items=tuple(items))

    def sample(self, count: int | None, seed: int = 0) -> Self:
        """A random `count` records in their own order; `None` keeps all."""
        chosen = np.random.default_rng(seed).permutation(len(self))[:count]
        return self.only(self.items[index] for index in sorted(chosen))


@dataclass(frozen=True, repr=False)
class Signs(Records[Sign]):
    class_names: tuple[str, ...]

    def largest_of_each_class(self) -> Self:
        """For each class in order, the record with the widest box."""
        by_width = sorted(self, key=lambda sign: sign.box[2] - sign.box[0] if sign.box else 0)
        largest = {sign.label: sign for sign in by_width}
        return self.only(largest[label] for label in sorted(largest))

    def digest(self) -> str:
        """A fingerprint of the pictures, labels and boxes."""
        return digest(part for one in self for part in (one.key, one.source, one.label, one.box))


class Pedestrians(Records[Pedestrian]):
    def biggest(self, count: int) -> Self:
        """The `count` largest by box area, largest first."""
        if count < 0:
            raise ValueError(f"count must not be negative; got {count}.")
        by_area = sorted(self.items, key=lambda one: -(one.box[2] - one.box[0]) * one.height)
        return self.only(by_area[:count])

    def with_height(self, at_least: float = 0, below: float = np.inf) -> Self:
        """Those whose box height in pixels lies in the band."""
        return self.only(one for one in self.items if at_least <= one.height < below)

    def with_occlusion(self, at_least: float = 0, at_most: float = 1) -> Self:
        """Those whose hidden share is known and lies in the band."""
        known = [(one, one.occlusion) for one in self.items if one.occlusion is not None]
        if self.items and not known:
            raise ValueError(f"{self.name} does not say how occluded its pedestrians are.")
        return self.only(one for one, hidden in known if at_least <= hidden <= at_most)


def files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """Files below `folder` with one of the suffixes in any case, without hidden ones."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    )
