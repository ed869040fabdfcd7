"""A standing person, seen from the front, drawn as one vector shape for each body part."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

import cv2
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from ..body.parts import LEVELS, name_at

# Outlines of the person's left side, which is on the viewer's right. They are 8 heads tall.
_LIMBS = {
    "upper arm": [(0.72, 6.62), (0.98, 6.62), (1.15, 6.25), (1.24, 5.55),
                  (1.3, 5.1), (0.93, 5.0), (0.8, 5.5), (0.72, 6.1)],
    "lower arm": [(0.93, 5.02), (1.31, 5.12), (1.44, 4.7), (1.56, 3.93), (1.3, 3.86), (1.04, 4.55)],
    "hand": [(1.29, 3.87), (1.56, 3.94), (1.74, 3.55), (1.68, 3.08),
             (1.45, 3.1), (1.4, 3.42), (1.22, 3.42)],
    "upper leg": [(0.03, 3.8), (0.3, 4.0), (0.72, 4.28), (0.79, 3.6),
                  (0.7, 2.7), (0.64, 2.2), (0.17, 2.2), (0.1, 2.8)],
    "lower leg": [(0.18, 2.17), (0.64, 2.17), (0.71, 1.6), (0.58, 0.8),
                  (0.55, 0.42), (0.27, 0.42), (0.25, 0.85), (0.15, 1.6)],
    "foot": [(0.26, 0.4), (0.56, 0.4), (0.66, 0.22), (0.92, 0.1), (0.88, -0.04), (0.2, -0.04)],
}  # fmt: skip
# Left halves of the shapes that are symmetric, from the top down.
_HEAD = [(0.2, 8.02), (0.43, 7.75), (0.42, 7.3), (0.24, 6.95), (0.07, 6.88)]
_TORSO = [
    (0.17, 6.87),
    (0.24, 6.72),
    (0.7, 6.64),
    (0.69, 6.0),
    (0.68, 5.5),
    (0.55, 4.95),
    (0.7, 4.33),
    (0.3, 4.05),
    (0.03, 3.84),
]
_BACK_VIEW_OFFSET = 3.9
# For a head's height.
_PIXELS = 64
_ROUNDING = 0.14


def draw_pictogram(axes: Axes, means: pd.Series, colours: ScalarMappable, level: int) -> None:
    """Colour each part by its mean; one without a mean is hatched. Level 0 adds the back view."""
    views = {"front": 0.0, "back": _BACK_VIEW_OFFSET} if level == 0 else {"front": 0.0}
    for view, offset in views.items():
        for part, corners in _shapes(view, split_face=level == 0):
            mean = means.get(_known_as(part, means.index, level))
            look = (
                {"facecolor": "white", "hatch": "////"}
                if mean is None
                else {"facecolor": colours.to_rgba(mean)}
            )
            # From behind, the person's left is on the viewer's left.
            outline = _rounded(corners * (-1 if view == "back" else 1, 1) + (offset, 0))
            axes.add_patch(PathPatch(outline, edgecolor="#555555", linewidth=0.7, **look))
        for x, side in zip(
            (-1.4, 1.4), ("right", "left") if view == "front" else ("left", "right"), strict=True
        ):
            axes.text(offset + x, 0.05, side, ha="center", fontsize=8, color="#555555")
        if level == 0:
            axes.text(offset, -0.55, view, ha="center")
    frame = Bbox([[-1.9, -0.6], [max(views.values()) + 1.9, 8.2]])
    axes.set(xlim=frame.intervalx, ylim=frame.intervaly, aspect="equal")
    axes.set_axis_off()


def pictogram_labels(names: Sequence[str], level: int | None) -> NDArray[np.int16]:
    """The front view as a label map of indices into `names`."""
    labels = np.full((8 * _PIXELS + _PIXELS // 2, 4 * _PIXELS), -1, np.int16)
    for part, corners in _shapes("front", split_face=level == 0):
        if (name := _known_as(part, names, level or 0)) is not None:
            points = (corners * (1, -1) + (2, 8.25)) * _PIXELS
            cv2.fillPoly(labels, [points.astype(np.int32)], names.index(name))
    return labels


def _known_as(part: str, names: Container[str], level: int) -> str | None:
    """The part's name at the level, or else that of the whole limb."""
    coarser = (name_at(part, one) for one in LEVELS[level:])
    return next((name for name in coarser if name in names), None)


def _shapes(view: str, split_face: bool) -> Iterator[tuple[str, np.ndarray]]:
    def whole(half: list[tuple[float, float]]) -> np.ndarray:
        return np.vstack([half, np.array(half[::-1]) * (-1, 1)])

    yield f"torso {view}", whole(_TORSO)
    if not split_face:
        yield "face", whole(_HEAD)
    for side, mirror in (("left", (1, 1)), ("right", (-1, 1))):
        if split_face:
            yield f"{side} face", np.array([(0.0, 8.02), *_HEAD, (0.0, 6.88)]) * mirror
        for limb, corners in _LIMBS.items():
            yield (
                f"{side} {limb}" + ("" if limb in ("hand", "foot") else f" {view}"),
                np.array(corners) * mirror,
            )


def _rounded(corners: np.ndarray) -> Path:
    """The polygon with each corner replaced by a curve, wider where the corner is blunt."""
    before, after = np.roll(corners, 1, axis=0) - corners, np.roll(corners, -1, axis=0) - corners
    lengths = np.linalg.norm([before, after], axis=2, keepdims=True)
    is_blunt = (before * after).sum(1, keepdims=True) / lengths.prod(0) < -0.6
    cuts = np.where(is_blunt, 0.5, np.minimum(0.5, _ROUNDING / lengths))
    points = np.stack([corners + cuts[0] * before, corners, corners + cuts[1] * after], 1).reshape(
        -1, 2
    )
    codes = [Path.LINETO, Path.CURVE3, Path.CURVE3] * len(corners)
    return Path(np.vstack([points, points[:1]]), [Path.MOVETO, *codes[1:], Path.CLOSEPOLY])
