"""The players of one box: the table of segmenters, and how one is chosen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from ..checks import check_choice, entry, name_of
from ..images.boxes import Box, bounding_box, check_box, iou
from ..images.reading import Picture, PictureLike, read_image
from ..images.regions import Regions, as_regions, superpixel_regions
from ..runs.files import PathLike
from ..runs.fingerprint import digest
from .bodypix.segment import bodypix_parts
from .fallback import SegmentationError, bands
from .parts import DEFAULT_LEVEL, LEVELS, at_level
from .segmenter import WEIGHTS, own_parts

Segmenter = Callable[[Picture, Box], Regions | ArrayLike]

SEGMENTERS: dict[str, Callable[..., Regions]] = {
    "xailab": own_parts,
    "bodypix": bodypix_parts,
    "superpixels": superpixel_regions,
}
_OVERLAPPING, _SAME_BODY, _CLEARLY_BETTER = 0.3, 0.5, 0.1


@dataclass(frozen=True)
class Segmenting:
    """The options that choose the players, as the user gave them."""

    level: int | None = None
    segmenter: str | Segmenter | None = None
    bodypix: PathLike | None = None

    def __post_init__(self) -> None:
        check_choice("level", self.level, [*LEVELS, None])
        if self.segmenter is not None:
            entry("segmenter", self.segmenter, SEGMENTERS)
        if self.bodypix is not None and self.segmenter not in (None, "bodypix"):
            raise ValueError("bodypix= is a checkpoint for segmenter='bodypix' alone.")
        if self.level == 0 and self.segmenter == "xailab":
            raise ValueError("Only segmenter='bodypix' has level 0; xailab's own starts at 1.")

    def resolved(self, for_people: bool = True) -> Segmenting:
        """With the defaults filled in. Superpixels have no level."""
        segmenter = self.segmenter
        if segmenter is None and (self.level == 0 or self.bodypix is not None):
            segmenter = "bodypix"
        elif segmenter is None:
            segmenter = "xailab" if for_people or self.level is not None else "superpixels"
        level = DEFAULT_LEVEL if self.level is None else self.level
        return Segmenting(None if segmenter == "superpixels" else level, segmenter, self.bodypix)

    @property
    def settings(self) -> dict[str, Any]:
        return {"level": self.level, "segmenter": self.segmenter and name_of(self.segmenter)}

    def fingerprint(self) -> Any:
        """What else decides the parts, beside the settings."""
        return digest([WEIGHTS]) if self.segmenter == "xailab" else self.bodypix

    def segment(self, picture: Picture, box: Box, **options: Any) -> Regions:
        """What the segmenter finds, which may be nobody. The options must be `resolved`."""
        if self.bodypix is not None:
            options["checkpoint"] = self.bodypix
        # A user's function may draw on its input.
        given = picture.copy() if callable(self.segmenter) else picture
        found = entry("segmenter", self.segmenter, SEGMENTERS)(given, box, **options)
        return self.merge(as_regions(found, picture.shape))

    def players(self, picture: Picture, box: Box, others: Sequence[Box] = ()) -> Regions:
        """As `segment`, with bands where nobody is found, or only someone who has another box."""
        try:
            regions = self.segment(picture, box)
        except SegmentationError:
            return bands(picture, box, "the segmenter finds no person in the box")
        if regions.spared is None:
            return regions
        body = regions.labels >= 0
        for other in others:
            if iou(other, box)[0] > _OVERLAPPING:
                with suppress(SegmentationError):
                    theirs = self.segment(picture, other).labels >= 0
                    shared = body & theirs
                    is_same = shared.sum() > _SAME_BODY * body.sum()
                    if is_same and _claim(bounding_box(shared), box, other) != box:
                        reason = "the segmenter finds only a person who has another box"
                        return bands(picture, box, reason, theirs)
        return regions

    def merge(self, regions: Regions) -> Regions:
        return regions if self.level is None else at_level(regions, self.level)


def _claim(body: Box, first: Box, second: Box) -> Box:
    """Whose one body is: of the box that clearly fits it better, or else of the one in front."""
    fits = iou([first, second], body)
    if abs(fits[0] - fits[1]) > _CLEARLY_BETTER:
        return (first, second)[int(fits.argmax())]
    # On a road, whoever is nearer stands lower in the picture.
    return max(first, second, key=lambda box: (box[3], box))


def segment_body(
    image: PictureLike,
    box: ArrayLike,
    level: int = DEFAULT_LEVEL,
    *,
    segmenter: str | Segmenter | None = None,
    bodypix: PathLike | None = None,
    min_height: float | None = None,
) -> Regions:
    """Find the visible parts of the person in a box, and the other people around them.

    Parameters
    ----------
    image : path, PIL image or array
    box : (x0, y0, x1, y1)
        In pixels. Parts may leave a box that is too tight.
    level : {0, 1, 2, 3}
        For up to 24, 14, 10 or 6 parts.
    segmenter : {"xailab", "bodypix", "superpixels"} or function, optional
        By default xailab's own, and BodyPix for level 0 or with `bodypix`. A function takes the
        RGB array and the box, and returns `Regions` or a label map.
    bodypix : path, optional
        The folder or JSON file of a BodyPix checkpoint.
    min_height : float, optional
        A lower box gets bands. By default 20 px, or 80 px for BodyPix.

    Returns
    -------
    Regions
        A map that cannot be trusted becomes whole limbs or horizontal bands, and `.note` says so.

    Raises
    ------
    SegmentationError
        If nobody is in the box.

    Examples
    --------
    >>> person = xl.datasets.sample_pedestrians()[0]
    >>> "torso" in xl.segment_body(person.image, person.box).names
    True
    """
    check_choice("level", level, LEVELS)
    segmenting = Segmenting(level, segmenter, bodypix).resolved()
    options = {} if min_height is None else {"min_height": min_height}
    if options and segmenting.segmenter not in ("xailab", "bodypix"):
        raise ValueError("min_height applies to the segmenters 'xailab' and 'bodypix' alone.")
    picture = read_image(image)
    return segmenting.segment(picture, check_box(box, picture.shape), **options)
