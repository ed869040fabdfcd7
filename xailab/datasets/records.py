"""What the readers return: sequences of records whose pictures load when asked for."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, overload

import numpy as np

from ..images.boxes import Box, area
from ..images.reading import Picture, read_image
from ..images.regions import Regions
from ..runs.fingerprint import digest
from .tables import simplified

IMAGE_SUFFIXES = (
    ".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".bmp",
    ".gif", ".webp", ".avif", ".heic", ".tif", ".tiff",
)  # fmt: skip

_CODE = re.compile(r"LABEL_\d+|n\d{8}")


@dataclass(frozen=True, eq=False)
class Record:
    key: str
    source: Path | Picture = field(repr=False)

    @property
    def image(self) -> Picture:
        return read_image(self.source)

    @property
    def frame(self) -> str:
        """The same for all records of one picture."""
        return digest([str(self.source) if isinstance(self.source, Path) else self.source])


@dataclass(frozen=True, eq=False)
class Sign(Record):
    """A picture with a class.

    Parameters
    ----------
    key : str
    source : path or array
    label : int
        An index into its data set's `class_names`.
    box : (x0, y0, x1, y1), optional
    track : str, optional
        The same for all frames of one physical object.
    overlaps_test : bool
        Whether that object is in the test split too.

    Examples
    --------
    >>> xl.datasets.Sign("mine", photo, 0).image.shape
    (80, 60, 3)
    """

    label: int
    box: Box | None = None
    track: str | None = None
    overlaps_test: bool = False


@dataclass(frozen=True, eq=False)
class Pedestrian(Record):
    """A person in a picture. What the data set does not say is None.

    Attributes
    ----------
    box, visible : (x0, y0, x1, y1)
        The whole person, and the part that is not occluded.
    occlusion, truncation : float
        The shares that are behind something, and beyond the picture's edge.
    others : tuple of boxes
        The picture's other labelled people.
    regions : Regions
        Players to use in place of a segmenter's.

    Examples
    --------
    >>> xl.datasets.Pedestrian("mine", photo, box).height
    60
    """

    box: Box
    occlusion: float | None = None
    regions: Regions | None = field(default=None, repr=False)
    mask_source: tuple[Path, int] | None = field(default=None, repr=False)
    visible: Box | None = None
    truncation: float | None = None
    others: tuple[Box, ...] | None = field(default=None, repr=False)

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
    """A sequence of pictures with classes, which load when asked for.

    Parameters
    ----------
    name : str
    items : tuple of Sign
    class_names : tuple of str

    Examples
    --------
    >>> len(signs.sample(3)), signs.class_names[2]
    (3, 'no entry')
    """

    class_names: tuple[str, ...]

    def largest_of_each_class(self) -> Self:
        """For each class in order, the record with the widest box."""
        by_width = sorted(self, key=lambda sign: sign.box[2] - sign.box[0] if sign.box else 0)
        largest = {sign.label: sign for sign in by_width}
        return self.only(largest[label] for label in sorted(largest))

    def for_classes(self, names: Sequence[str] | None) -> Self:
        """With the labels of a model that has these classes: by name, or by number."""
        if names is not None and tuple(names) == self.class_names:
            return self
        indices: list[Any] = class_indices(self.class_names, names or ())
        if all(name.isdigit() for name in self.class_names) and None in indices:
            indices = [int(name) for name in self.class_names]
            if names is None:
                return self.only(replace(one, label=indices[one.label]) for one in self)
        # Where one side has only codes for names, such as LABEL_0 or ImageNet's, order decides.
        has_codes = any(all(map(_CODE.fullmatch, side)) for side in (names or (), self.class_names))
        if names is None or (None in indices and has_codes and len(names) == len(indices)):
            return self
        for name, index in zip(self.class_names, indices, strict=True):
            if index is None or index >= len(names):
                raise ValueError(
                    f"The class {name!r} of {self.name} is not one of the model's, which include "
                    f"{', '.join(names[:5])}. Rename its folder, or give the model class_names=."
                )
        relabelled = self.only(replace(one, label=indices[one.label]) for one in self)
        return replace(relabelled, class_names=tuple(names))

    def digest(self) -> str:
        """A fingerprint of the pictures, labels and boxes."""
        return digest(part for one in self for part in (one.key, one.source, one.label, one.box))


class Pedestrians(Records[Pedestrian]):
    """A sequence of labelled people or other objects, whose pictures load when asked for.

    Parameters
    ----------
    name : str
    items : tuple of Pedestrian

    Examples
    --------
    >>> len(people.with_height(at_least=50).biggest(2))
    2
    """

    def digest(self) -> str:
        """A fingerprint of the pictures and boxes."""
        fields = ((one.key, one.source, one.box, one.visible, one.others) for one in self)
        return digest(part for parts in fields for part in parts)

    def biggest(self, count: int) -> Self:
        """The `count` largest by box area, largest first."""
        if count < 0:
            raise ValueError(f"count must not be negative; got {count}.")
        by_area = sorted(self.items, key=lambda one: -area(one.box))
        return self.only(by_area[:count])

    def with_height(self, at_least: float = 0, below: float = np.inf) -> Self:
        """Those whose box height in pixels lies in the band."""
        return self.only(one for one in self.items if at_least <= one.height < below)

    def with_occlusion(self, at_least: float = 0, at_most: float = 1) -> Self:
        """Those whose occlusion, or their truncation if that is greater, lies in the band."""
        known = [
            (one, max(one.occlusion, one.truncation or 0))
            for one in self.items
            if one.occlusion is not None
        ]
        if self.items and not known:
            raise ValueError(f"{self.name} does not say how occluded its pedestrians are.")
        return self.only(one for one, hidden in known if at_least <= hidden <= at_most)


def files_in(folder: Path, suffixes: Sequence[str]) -> list[Path]:
    """Files below `folder` and its links, with one of the suffixes in any case; none hidden."""
    found = []
    for place, folders, files in os.walk(folder, followlinks=True):
        # A link to a folder above would never end.
        above = {parent.resolve() for parent in (Path(place), *Path(place).parents)}
        folders[:] = [
            name for name in folders if name[0] != "." and Path(place, name).resolve() not in above
        ]
        found += [
            Path(place, name)
            for name in files
            if name[0] != "." and name.lower().endswith(tuple(suffixes))
        ]
    return sorted(found)


def class_indices(folders: Sequence[str], classes: Sequence[str]) -> list[int | None]:
    """For each folder, the class of that name, whatever their letter case and punctuation."""
    exact, similar = defaultdict(list), defaultdict(list)
    for index, name in enumerate(classes):
        exact[name].append(index)
        similar[simplified(name)].append(index)
    matches = (exact[name] or similar[simplified(name)] for name in folders)
    return [indices[0] if len(indices) == 1 else None for indices in matches]
