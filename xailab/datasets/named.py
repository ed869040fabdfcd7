"""Data sets by name, for notebook parameters and sweeps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from ..checks import check_choice
from ..images.reading import read_image
from .coco_and_yolo import coco
from .drawn_signs import drawn_signs
from .location import locate
from .pedestrians import citypersons, eurocity, kitti, penn_fudan
from .records import IMAGE_SUFFIXES, Pedestrians, Sign, Signs, files_in
from .samples import sample_pedestrians
from .traffic_signs import gtsrb


def _camvid() -> Pedestrians:
    return replace(coco(locate("camvid", None) / "pedestrians.json"), name="CamVid")


PEDESTRIANS: dict[str, Callable[[], Pedestrians]] = {
    "samples": sample_pedestrians,
    "penn_fudan": penn_fudan,
    "camvid": _camvid,
    "kitti": kitti,
    "eurocity": eurocity,
    "citypersons": citypersons,
}
SIGNS: dict[str, Callable[[str], Signs]] = {"drawn": drawn_signs, "gtsrb": gtsrb}
_SAMPLE_PHOTOS = ("astronaut", "camera", "chelsea", "coffee", "rocket")


def pedestrians_named(name: str) -> Pedestrians:
    """A data set of people by name, for a notebook's parameters.

    Parameters
    ----------
    name : {"samples", "penn_fudan", "camvid", "kitti", "eurocity", "citypersons"}

    Returns
    -------
    Pedestrians

    Examples
    --------
    >>> len(xl.datasets.pedestrians_named("samples"))
    2
    """
    return PEDESTRIANS[check_choice("The data set", name, PEDESTRIANS)]()


def pictures_named(name: str) -> Signs:
    """Pictures without labels by name, for a notebook's parameters.

    Parameters
    ----------
    name : str
        "samples" for five of scikit-image's photos, or a folder in XAILAB_DATA.

    Returns
    -------
    Signs

    Examples
    --------
    >>> len(xl.datasets.pictures_named("samples"))
    5
    """
    if name != "samples":
        files = files_in(root := locate(name, None), IMAGE_SUFFIXES)
        return Signs(name, tuple(Sign(str(one.relative_to(root)), one, -1) for one in files), ())
    from skimage import data

    photos = (Sign(one, read_image(getattr(data, one)()), -1) for one in _SAMPLE_PHOTOS)
    return Signs("scikit-image's sample photos", tuple(photos), ())


def signs_named(name: str, split: str) -> Signs:
    """A data set of signs by name, for a notebook's parameters.

    Parameters
    ----------
    name : {"drawn", "gtsrb"}
    split : {"train", "test"}

    Returns
    -------
    Signs

    Examples
    --------
    >>> len(xl.datasets.signs_named("drawn", "train"))
    192
    """
    return SIGNS[check_choice("The data set", name, SIGNS)](split)
