"""The table of body parts: BodyPix's 24, and what each is merged into at the coarser levels."""

from __future__ import annotations

from ..checks import check_choice
from ..images.regions import Regions

LEVELS = range(4)
DEFAULT_LEVEL = 1
# A row for each of BodyPix's parts, in its order, and a column for each level.
_TABLE = (
    ("left face", "face", "face", "face"),
    ("right face", "face", "face", "face"),
    ("left upper arm front", "left upper arm", "left upper arm", "left arm"),
    ("left upper arm back", "left upper arm", "left upper arm", "left arm"),
    ("right upper arm front", "right upper arm", "right upper arm", "right arm"),
    ("right upper arm back", "right upper arm", "right upper arm", "right arm"),
    ("left lower arm front", "left lower arm", "left lower arm", "left arm"),
    ("left lower arm back", "left lower arm", "left lower arm", "left arm"),
    ("right lower arm front", "right lower arm", "right lower arm", "right arm"),
    ("right lower arm back", "right lower arm", "right lower arm", "right arm"),
    ("left hand", "left hand", "left lower arm", "left arm"),
    ("right hand", "right hand", "right lower arm", "right arm"),
    ("torso front", "torso", "torso", "torso"),
    ("torso back", "torso", "torso", "torso"),
    ("left upper leg front", "left upper leg", "left upper leg", "left leg"),
    ("left upper leg back", "left upper leg", "left upper leg", "left leg"),
    ("right upper leg front", "right upper leg", "right upper leg", "right leg"),
    ("right upper leg back", "right upper leg", "right upper leg", "right leg"),
    ("left lower leg front", "left lower leg", "left lower leg", "left leg"),
    ("left lower leg back", "left lower leg", "left lower leg", "left leg"),
    ("right lower leg front", "right lower leg", "right lower leg", "right leg"),
    ("right lower leg back", "right lower leg", "right lower leg", "right leg"),
    ("left foot", "left foot", "left lower leg", "left leg"),
    ("right foot", "right foot", "right lower leg", "right leg"),
)
BANDS = ("top band", "upper band", "lower band", "bottom band")

# For each name, what it becomes at each level. A name never becomes a finer one.
_MERGED = {
    name: tuple(row[max(level, own)] for level in LEVELS)
    for row in _TABLE
    for own, name in enumerate(row)
}
# Every level's players, in the order of the table.
PLAYER_NAMES = tuple(_MERGED)


def parts_at(level: int) -> tuple[str, ...]:
    """The players of one level."""
    return tuple(dict.fromkeys(row[level] for row in _TABLE))


PARTS = parts_at(0)


def name_at(part: str, level: int) -> str:
    """The player that a part belongs to at `level`. A name that is not in the table stays."""
    column = LEVELS.index(check_choice("level", level, LEVELS))
    return _MERGED[part][column] if part in _MERGED else part


def finest_level(regions: Regions) -> int:
    """The coarsest level that leaves the regions as they are."""
    return max(
        level for level in LEVELS if all(name_at(one, level) == one for one in regions.names)
    )


def at_level(regions: Regions, level: int) -> Regions:
    """Merge body parts to a coarser level.

    Parameters
    ----------
    regions : Regions
        Those that are not in the table of body parts, such as bands or your own "hair", stay.
    level : {0, 1, 2, 3}
        For up to 24, 14, 10 or 6 parts.

    Returns
    -------
    Regions
        Without the parts that have no pixels.

    Examples
    --------
    >>> xl.at_level(xl.datasets.sample_pedestrians()[0].regions, 3).names[0]
    'face'
    """
    return regions.merged({name: name_at(name, level) for name in regions.names})
