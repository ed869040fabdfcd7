"""Two photos that ship with scikit-image, with part maps that `make samples` draws."""

from __future__ import annotations

from pathlib import Path

from ..images.reading import read_image
from ..images.regions import Regions
from ..runs.files import read_archive
from .records import Pedestrian, Pedestrians

PART_MAPS = Path(__file__).parent / "part_maps"
BOXES = {"camera": (0.0, 62.0, 336.0, 506.0), "astronaut": (18.0, 14.0, 366.0, 512.0)}


def sample_photos() -> Pedestrians:
    """The photos and their boxes, without part maps."""
    from skimage import data

    people = (
        Pedestrian(name, read_image(getattr(data, name)()), box) for name, box in BOXES.items()
    )
    return Pedestrians("scikit-image's sample photos", tuple(people))


def sample_pedestrians() -> Pedestrians:
    """The embedded people. Their `.regions` are model-labelled body parts at level 0.

    Returns
    -------
    Pedestrians

    Examples
    --------
    >>> [one.key for one in xl.datasets.sample_pedestrians()]
    ['camera', 'astronaut']
    """
    photos = sample_photos()
    return photos.only(
        Pedestrian(
            one.key,
            one.source,
            one.box,
            regions=Regions(**read_archive(PART_MAPS / f"{one.key}.npz")[1]),
        )
        for one in photos
    )
