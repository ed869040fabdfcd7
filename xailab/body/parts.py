"""BodyPix's 24 parts, and the four levels that merge them."""

from __future__ import annotations

from ..checks import check_choice
from ..images.regions import Regions

_SIDES = ("left", "right")


def _limbs(name: str) -> list[str]:
    return [f"{side} {name} {face}" for side in _SIDES for face in ("front", "back")]


PARTS = (
    "left face", "right face", *_limbs("upper arm"), *_limbs("lower arm"), "left hand",
    "right hand", "torso front", "torso back", *_limbs("upper leg"), *_limbs("lower leg"),
    "left foot", "right foot",
)  # fmt: skip
BANDS = ("top band", "upper band", "lower band", "bottom band")

# What each level rewrites in the names of the level before it.
_MERGES: tuple[dict[str, str], ...] = (
    {},
    {" front": "", " back": "", "left face": "face", "right face": "face"},
    {"hand": "lower arm", "foot": "lower leg"},
    {"upper ": "", "lower ": ""},
)


LEVELS = range(len(_MERGES))


def name_at(part: str, level: int) -> str:
    """The player that a part of this or a finer level belongs to at `level`."""
    for merges in _MERGES[: LEVELS.index(check_choice("level", level, LEVELS)) + 1]:
        for old, new in merges.items():
            part = part.replace(old, new)
    return part


# Every level's players, in the order of the parts.
PLAYER_NAMES = tuple(dict.fromkeys(name_at(part, level) for part in PARTS for level in LEVELS))


def at_level(regions: Regions, level: int) -> Regions:
    """Body parts merged to `level`. Bands and other regions stay as they are."""
    if not set(regions.names) <= set(PLAYER_NAMES):
        return regions
    return regions.merged({name: name_at(name, level) for name in regions.names})
