"""Data sets by name, for notebook parameters and sweeps."""

from __future__ import annotations

from collections.abc import Callable

from ..checks import check_choice
from .drawn_signs import drawn_signs
from .pedestrians import citypersons, eurocity, kitti, penn_fudan
from .records import Pedestrians, Signs
from .samples import sample_pedestrians
from .traffic_signs import gtsrb

PEDESTRIANS: dict[str, Callable[[], Pedestrians]] = {
    "samples": sample_pedestrians,
    "penn_fudan": penn_fudan,
    "kitti": kitti,
    "eurocity": eurocity,
    "citypersons": citypersons,
}
SIGNS: dict[str, Callable[[str], Signs]] = {"drawn": drawn_signs, "gtsrb": gtsrb}


def pedestrians_named(name: str) -> Pedestrians:
    return PEDESTRIANS[check_choice("The data set", name, PEDESTRIANS)]()


def signs_named(name: str, split: str) -> Signs:
    return SIGNS[check_choice("The data set", name, SIGNS)](split)
