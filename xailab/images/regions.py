"""Regions of a picture that act as the players of a game."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..checks import check_count
from .boxes import Box, Window, bounding_box, check_box, window
from .reading import PictureLike, read_image

MAX_REGIONS = 256
BACKGROUND = -1
_SLIC_SIDE = 400


@dataclass(frozen=True, eq=False)
class Regions:
    """The parts of a picture that are a game's players.

    Parameters
    ----------
    labels : (height, width) array
        Indices into `names`, or -1 for the background.
    names : tuple of str
    note : str
        Why they are not the regions that were asked for, if they are not.
    spared : (height, width) array, optional
        Marks other people, into whom no margin grows.
    added : int
        How many of the last regions are background that a game made players.

    Examples
    --------
    >>> xl.Regions(np.array([[0, 0, 1, -1]]), ("left", "right")).areas
    array([2, 1])
    """

    labels: NDArray[np.int16] = field(repr=False)
    names: tuple[str, ...]
    note: str = ""
    spared: NDArray[np.bool_] | None = field(default=None, repr=False)
    added: int = 0

    def __post_init__(self) -> None:
        labels, names = np.asarray(self.labels), tuple(map(str, self.names))
        check_count("The number of regions", len(names), 1, MAX_REGIONS)
        if labels.ndim != 2 or labels.dtype.kind not in "iu":
            raise ValueError("labels must be whole numbers of shape (height, width).")
        if labels.min() < BACKGROUND or not 0 <= labels.max() < len(names):
            raise ValueError(
                f"labels must mark some pixels, with -1 (none) or 0..{len(names) - 1}."
            )
        if len(set(names)) < len(names):
            raise ValueError("Two regions have the same name.")
        object.__setattr__(self, "labels", labels.astype(np.int16, copy=False))
        object.__setattr__(self, "names", names)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def box(self) -> Box:
        return bounding_box(self.labels >= 0)

    @property
    def areas(self) -> NDArray[np.int64]:
        return np.bincount(self.labels[self.labels >= 0], minlength=len(self))

    def merged(self, groups: Mapping[str, str]) -> Regions:
        """Regions joined under the names that `groups` gives them, without empty ones."""
        visible = {groups[name] for name, area in zip(self.names, self.areas, strict=True) if area}
        names = [name for name in dict.fromkeys(groups.values()) if name in visible]
        index = {name: place for place, name in enumerate(names)}
        table = np.array([index.get(groups[name], -1) for name in self.names] + [-1], np.int16)
        added = len(visible.intersection(self.names[len(self) - self.added :]))
        return replace(self, labels=table[self.labels], names=tuple(names), added=added)

    def grown(self, pixels: float) -> Regions:
        """Background within `pixels` of a region joins the nearest one."""
        if pixels < 1:
            return self
        near = window(self.box, self.labels.shape, pixels)
        inside = self.labels[near]
        distance, nearest = cv2.distanceTransformWithLabels(
            (inside < 0).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
        )
        joins = (inside < 0) & (distance <= pixels)
        if self.spared is not None:
            joins &= ~self.spared[near]
        labels = self.labels.copy()
        # OpenCV numbers the regions' pixels from 1, in reading order.
        labels[near][joins] = inside[inside >= 0][nearest[joins].astype(int) - 1]
        return replace(self, labels=labels)

    def with_added(self, name: str, mask: NDArray[np.bool_], near: Window) -> Regions:
        """The background under `mask`, which covers the window `near`, as one more player."""
        free = mask & (self.labels[near] < 0)
        if not free.any():
            return self
        labels = self.labels.copy()
        labels[near][free] = len(self)
        name = f"{name} (background)" if name in self.names else name
        return replace(self, labels=labels, names=(*self.names, name), added=self.added + 1)

    def without_added(self) -> Regions:
        if not self.added:
            return self
        own = len(self) - self.added
        labels = np.where(self.labels < own, self.labels, BACKGROUND)
        return replace(self, labels=labels, names=self.names[:own], added=0)


def as_regions(regions: Regions | ArrayLike, shape: tuple[int, ...]) -> Regions:
    """Regions that fit a picture of `shape`, from regions or a bare label map."""
    regions = regions if isinstance(regions, Regions) else label_regions(regions)
    if regions.labels.shape != shape[:2]:
        raise ValueError(
            f"The regions have shape {regions.labels.shape}, but the picture has {shape[:2]}."
        )
    return regions if regions.areas.all() else regions.merged({n: n for n in regions.names})


def label_regions(
    labels: ArrayLike,
    names: Sequence[str] | Mapping[int, str] | None = None,
    *,
    background: int = BACKGROUND,
) -> Regions:
    """Make regions of your own label map.

    Parameters
    ----------
    labels : (height, width) array
        Whole numbers. Negative ones are background.
    names : sequence or mapping, optional
        `names[value]` names the pixels of each value.
    background : int

    Returns
    -------
    Regions

    Examples
    --------
    >>> xl.label_regions([[0, 7], [7, 9]], {7: "roof", 9: "door"}, background=0).names
    ('roof', 'door')
    """
    given: NDArray[Any] = np.asarray(labels)
    if given.dtype == bool:
        given = np.where(given, 0, background)
    if given.ndim != 2 or given.dtype.kind not in "iuf" or (given % 1).any():
        raise ValueError("A label map holds whole numbers and has shape (height, width).")
    marked = (given != background) & (given >= 0)
    values = np.unique(given[marked]).astype(int).tolist()
    check_count("The number of regions", len(values), 1, MAX_REGIONS)
    try:
        chosen = tuple(f"region {value}" if names is None else names[value] for value in values)
    except LookupError:
        raise ValueError(f"names must have an entry for each of the labels {values}.") from None
    return Regions(np.where(marked, np.searchsorted(values, given), -1).astype(np.int16), chosen)


def grid_regions(
    image: PictureLike, box: ArrayLike | None = None, *, rows: int = 4, columns: int = 4
) -> Regions:
    """A grid of cells over the box, or over the whole picture.

    Parameters
    ----------
    image : path, PIL image or array
    box : (x0, y0, x1, y1), optional
    rows, columns : int

    Returns
    -------
    Regions

    Examples
    --------
    >>> xl.grid_regions(photo, box, rows=2, columns=1).names
    ('row 1, column 1', 'row 2, column 1')
    """
    shape = read_image(image).shape
    inside = _window_of(box, shape)
    labels = np.full(shape[:2], BACKGROUND, np.int16)
    height, width = labels[inside].shape
    rows, columns = check_count("rows", rows, 1, height), check_count("columns", columns, 1, width)
    check_count("The number of cells", rows * columns, 1, MAX_REGIONS)
    row, column = np.arange(height) * rows // height, np.arange(width) * columns // width
    labels[inside] = row[:, None] * columns + column
    names = (f"row {r + 1}, column {c + 1}" for r in range(rows) for c in range(columns))
    return Regions(labels, tuple(names))


def superpixel_regions(
    image: PictureLike, box: ArrayLike | None = None, *, count: int = 16
) -> Regions:
    """About `count` SLIC superpixels in the box, or in the whole picture.

    Parameters
    ----------
    image : path, PIL image or array
    box : (x0, y0, x1, y1), optional
    count : int

    Returns
    -------
    Regions

    Examples
    --------
    >>> xl.superpixel_regions(photo, box).box
    (20.0, 10.0, 40.0, 70.0)
    """
    from skimage.segmentation import slic

    count = check_count("count", count, 1, MAX_REGIONS)
    picture = read_image(image)
    inside = _window_of(box, picture.shape)
    crop = picture[inside]
    scale = min(1.0, _SLIC_SIDE / max(crop.shape))
    size = (max(1, round(crop.shape[1] * scale)), max(1, round(crop.shape[0] * scale)))
    small = cv2.resize(crop, size, interpolation=cv2.INTER_AREA)
    found = slic(small, n_segments=count, compactness=20, sigma=1, start_label=0).astype(np.int16)
    labels = np.full(picture.shape[:2], BACKGROUND, np.int16)
    labels[inside] = cv2.resize(found, crop.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return Regions(labels, tuple(f"superpixel {index + 1}" for index in range(found.max() + 1)))


def _window_of(box: ArrayLike | None, shape: tuple[int, ...]) -> Window:
    return window((0, 0, shape[1], shape[0]) if box is None else check_box(box, shape), shape)
