"""How much is hidden with a person's parts: a margin, the rest of the box, the surroundings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np

from ..checks import check_choice, entry, name_of
from ..images.boxes import Box, window
from ..images.fills import FILLS, Fill
from ..images.regions import Regions
from ..models.detectors.quality import MATCHES

MARGIN = 0.03
REST = "rest of the box"
SURROUNDINGS = ("above", "below", "to the left", "to the right")
_WIDE_MARGIN, _ADJOINING = 0.06, 0.1
# How far the rest of the box reaches, as a share of its height, and whether it spares others.
_RESTS = ((0.06, True), (0.2, True), (0.2, False))


@dataclass(frozen=True)
class Masking:
    """The options of a detection's game."""

    fill: str | Fill = "inpaint"
    margin: float | Literal["auto"] = "auto"
    match: str = "best"
    surroundings: bool = False
    occluders: bool = False

    def __post_init__(self) -> None:
        entry("fill", self.fill, FILLS)
        check_choice("match", self.match, MATCHES)
        if self.margin != "auto" and not (
            isinstance(self.margin, Real) and 0 <= self.margin <= 0.5
        ):
            raise ValueError(
                "margin is 'auto' or a share of the box's height, from 0 to 0.5; "
                f"got {self.margin!r}."
            )

    @property
    def settings(self) -> dict[str, Any]:
        return vars(self) | {"fill": name_of(self.fill)}


@dataclass(frozen=True)
class Hiding:
    """The players as results show them, and the margin by which the person's own ones grow."""

    regions: Regions
    margin: float
    box: Box

    @property
    def masked(self) -> Regions:
        """The players as they are hidden."""
        grown = self.regions.without_added().grown(self.margin * (self.box[3] - self.box[1]))
        labels = np.where(grown.labels < 0, self.regions.labels, grown.labels)
        return replace(self.regions, labels=labels)

    def adding(self, masks: dict[str, Any], reach: float) -> Hiding:
        """With more players: the background under each mask, which covers the box and `reach`."""
        near = window(self.box, self.regions.labels.shape, reach)
        regions, is_free = self.regions, self.masked.labels[near] < 0
        for name, mask in masks.items():
            regions = regions.with_added(name, mask & is_free, near)
        return replace(self, regions=regions)

    def with_rest(self, share: float, spares: bool) -> Hiding:
        reach, spared = share * (self.box[3] - self.box[1]), self.regions.spared
        if spares and spared is not None:
            return self.adding({REST: ~spared[window(self.box, spared.shape, reach)]}, reach)
        return self.adding({REST: True}, reach)

    def with_occluders(self) -> Hiding:
        """Other people in and beside the box, and whatever else is there."""
        reach, spared = _ADJOINING * (self.box[3] - self.box[1]), self.regions.spared
        people = spared is not None and spared[window(self.box, spared.shape, reach)]
        return self.adding({"other people": people, REST: True}, reach)

    def with_surroundings(self) -> Hiding:
        """The background on the four sides of the box, out to a third of its height."""
        x0, y0, x1, y1 = self.box
        reach = (y1 - y0) / 3
        rows, columns = np.ogrid[window(self.box, self.regions.labels.shape, reach)]
        sides = rows < y0, rows >= y1, columns < (x0 + x1) / 2, True
        return self.adding(dict(zip(SURROUNDINGS, sides, strict=True)), reach)


def hidings(regions: Regions, box: Box, masking: Masking) -> Iterator[Hiding]:
    """The ways to hide the person, from the least that `masking` allows to the most."""

    def finished(hiding: Hiding) -> Hiding:
        hiding = hiding.with_occluders() if masking.occluders else hiding
        return hiding.with_surroundings() if masking.surroundings else hiding

    if masking.margin != "auto":
        hiding = Hiding(regions, float(masking.margin), box)
        # Regions from an earlier result already hold what its game added.
        yield hiding if regions.added else finished(hiding)
        return
    own = regions.without_added()
    yield finished(Hiding(own, MARGIN, box))
    # These leave nothing near the person to hide.
    if not (masking.surroundings or masking.occluders):
        yield (wide := Hiding(own, _WIDE_MARGIN, box))
        yield from (wide.with_rest(*rest) for rest in _RESTS if rest[1] or own.spared is not None)
