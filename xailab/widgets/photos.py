"""The state of a detection's explorer: photos, the objects in them, and each one's games."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..body.parts import DEFAULT_LEVEL, LEVELS, PLAYER_NAMES, at_level, finest_level
from ..body.segment import Segmenting
from ..images.boxes import Box, area, check_box, iou
from ..images.reading import Picture
from ..images.regions import Regions
from ..images.zoom import Zoom
from ..methods.detection import choose_players
from ..methods.detection_game import DetectionGame
from ..methods.explanation import Explanation
from ..methods.hiding import Masking
from ..methods.maps import saliency
from ..methods.saliency import Saliency
from ..models.detectors.base import Detector
from ..shapley.estimation import Estimate, Estimation
from ..shapley.samples import Floats

AUTOMATIC = "default"
_SAME_OBJECT_IOU = 0.5
_PREVIEW_SIDE = 1280
_REDRAW_SECONDS = 0.5


def level_key(regions: Regions, level: int) -> int | None:
    """None for regions that no level changes."""
    return level if set(regions.names) & set(PLAYER_NAMES) else None


@dataclass(eq=False)
class Play:
    """One game, with the latest estimate of each method and every outcome that is known."""

    game: DetectionGame
    about: dict[str, Any]
    estimates: dict[str, Estimate] = field(default_factory=dict)

    def explanation(self, method: str) -> Explanation:
        if (estimate := self.estimates.get(method)) is None:
            raise ValueError("There is no result for these choices yet. Press Explain first.")
        sampling = {"method": method, "budget": estimate.calls, "tolerance": None}
        return self.game.explanation(estimate, **self.about, **sampling)

    def steps(self, method: str, budget: int) -> Estimation:
        count = self.game.n_players
        if method == "exact" and 2**count > budget:
            raise ValueError(
                f"exact needs {2**count:,} calls for these parts. Raise Calls to that, or choose a "
                "higher level."
            )
        earlier, seed = self.estimates.get(method), self.game.seed
        return Estimation(count, method, budget, seed, resume=earlier, sizes=self.game.sizes)

    def sample(
        self,
        method: str,
        steps: Estimation,
        call: Callable[[Floats], Floats],
        stops: Callable[[], bool],
    ) -> Iterator[None]:
        """Yields whenever `estimates` is worth drawing again. The samples survive an error."""
        next_redraw = 0.0
        try:
            while not stops() and len(proposed := steps.propose()):
                # One call at a time, so that a slider or Stop never waits for more.
                for single in proposed[:, None]:
                    steps.record(single, call(single))
                    if stops() and len(steps.samples) >= 2:
                        break
                if (began := time.monotonic()) >= next_redraw:
                    self.estimates[method] = steps.result()
                    yield
                    # Fitting must stay a small share of the time, however many samples there are.
                    now = time.monotonic()
                    next_redraw = now + max(_REDRAW_SECONDS, 4 * (now - began))
        finally:
            if len(steps.samples) >= 2:
                self.estimates[method] = steps.result()


@dataclass(eq=False)
class Thing:
    """An object in a photo. `parts` are by segmenter: its name, finest level and regions."""

    detector: Detector
    picture: Picture
    box: Box
    caption: str
    others: Sequence[Box] = ()
    visible: Box | None = None
    parts: dict[str, tuple[str, int, Regions]] = field(default_factory=dict)
    plays: dict[tuple[str, int | None, str], Play] = field(default_factory=dict)
    pixel_map: Saliency | None = None

    def play(
        self, source: str, segmenter: Any, level: int, fill: str, like: dict[str, Any]
    ) -> Play:
        """The game for these choices, with the other settings `like` those of the first result."""
        name, regions = self._parts(source, segmenter, level)
        key = source, level_key(regions, level), fill
        if key not in self.plays:
            margin: Any = "auto" if like["hides more"] else like["margin"]
            masking = Masking(fill, margin, like["match"], like["surroundings"])
            merged = at_level(regions, level)
            # Whose a box is depends on the outline, so only one segmenter's games are alike.
            if alike := [play for (own, *_), play in self.plays.items() if own == source]:
                game = alike[-1].game.variant(merged, masking)
            else:
                options: Any = {"others": self.others, "visible": self.visible, **vars(masking)}
                game = DetectionGame(
                    self.detector, self.picture, self.box, merged, seed=like["seed"], **options
                )
            self.plays[key] = Play(game, {"level": key[1], "segmenter": name})
        return self.plays[key]

    def map_pixels(self, budget: int) -> None:
        options: Any = {"budget": budget, "others": self.others, "progress": False}
        self.pixel_map = saliency(self.detector, self.picture, self.box, **options)

    def _parts(self, source: str, segmenter: Any, level: int) -> tuple[str, Regions]:
        name, finest, regions = self.parts.get(source, ("", len(LEVELS), None))
        if regions is None or (level < finest and level_key(regions, level) is not None):
            finds_people, finest = self.detector.finds_people, min(level, DEFAULT_LEVEL)
            is_body = finds_people or segmenter is not None
            chosen = Segmenting(finest if is_body else None, segmenter).resolved(finds_people)
            regions = choose_players(
                self.picture, self.box, None, chosen, self.others, self.visible
            )
            self.parts[source] = (name := chosen.settings["segmenter"]), finest, regions
        return name, regions


class Photo:
    """`things` are the detector's confident objects of any class: its own and the biggest first."""

    def __init__(self, name: str, picture: Picture, detector: Detector) -> None:
        self.name, self.picture, self._detector = name, picture, detector
        self.things: list[Thing] = []
        for each, found in detector.each_class(picture):
            inside = found.inside(picture.shape)
            boxes = sorted(inside.confident(), key=area, reverse=True)
            label = each.settings["label"]
            for box in boxes:
                score = inside.scores[iou(inside.boxes, box) > 0.999].max()
                caption = f"{label if isinstance(label, str) else 'object'} {score:.2f}"
                self.things.append(Thing(each, picture, box, caption, boxes))
        self.chosen = self.things[0] if self.things else None

    @cached_property
    def preview(self) -> Picture:
        height, width = self.picture.shape[:2]
        return Zoom((0, 0, width, height), self.picture.shape, _PREVIEW_SIDE).picture(self.picture)

    def add(self, box: Sequence[float]) -> Thing:
        """A box that the user drew, for the detector's own class."""
        drawn, rivals = check_box(box, self.picture.shape), self._own_class()
        others = [one.box for one in rivals if iou(one.box, drawn)[0] < _SAME_OBJECT_IOU]
        self.things.append(Thing(self._detector, self.picture, drawn, "your box", others))
        return self.things[-1]

    def adopt(self, result: Explanation, play: Play, source: str) -> int:
        """Put a result in the place of the detection that it explains, and give its level."""
        game, settings, own = play.game, result.settings, result.regions.without_added()
        level = finest_level(own) if settings["level"] is None else settings["level"]
        same = [one for one in self._own_class() if iou(one.box, game.box)[0] >= _SAME_OBJECT_IOU][
            :1
        ]
        caption = same[0].caption if same and not result.miss else "your box"
        self.chosen = Thing(
            self._detector, self.picture, game.box, caption, game.others, settings["visible"]
        )
        self.chosen.parts[source] = settings["segmenter"], level, own
        self.chosen.plays[source, level_key(own, level), settings["fill"]] = play
        self.things = [self.chosen, *(one for one in self.things if result.miss or one not in same)]
        return int(level)

    def _own_class(self) -> list[Thing]:
        return [one for one in self.things if one.detector is self._detector]
