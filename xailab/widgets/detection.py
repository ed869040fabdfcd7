"""The explorer of a detection: other people, levels, fills and methods, with live sampling."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import ipywidgets as ui

from ..body.bodypix.segment import segment_body
from ..body.parts import LEVELS, PLAYER_NAMES, at_level
from ..images.boxes import Box, iou
from ..images.fills import FILLS
from ..images.reading import Picture
from ..images.regions import Regions
from ..methods.detection import DEFAULT_LEVEL, as_explanation, find_people
from ..methods.detection_game import DetectionGame
from ..methods.explanation import Explanation
from ..shapley.estimation import METHODS, Estimate, Estimation
from ..shapley.samples import Floats
from .frame import choice, row
from .parts import PartsExplorer

_REDRAW_SECONDS = 0.5
_SAME_PERSON_IOU = 0.5


@dataclass(eq=False)
class _Play:
    """One game, with the latest estimate of each method and every outcome that is known."""

    game: DetectionGame
    estimates: dict[str, Estimate] = field(default_factory=dict)


@dataclass(eq=False)
class _Person:
    """`regions` are at `finest` level, or at none if they are not body parts."""

    picture: Picture
    box: Box
    regions: Regions | None = None
    finest: int | None = None
    plays: dict[tuple[int | None, str], _Play] = field(default_factory=dict)


class DetectionExplorer(PartsExplorer):
    def __init__(self, result: Explanation, detector: Any) -> None:
        settings, game = result.settings, DetectionGame.of(result, detector)
        # Sliders and sampling take turns at the detector, first come first served.
        self._turns = ThreadPoolExecutor(1)
        self._stopping = threading.Event()
        self._sampler: threading.Thread | None = None
        self._play = _Play(game, {settings["method"]: game.continue_from(result)})
        self._settings = settings
        super().__init__(result, game.masker)

        own = result.regions.without_surroundings()
        level = (settings["level"] or 0) if set(own.names) <= set(PLAYER_NAMES) else None
        first = _Person(
            result.picture, game.box, own, level, {(level, settings["fill"]): self._play}
        )
        others = [
            box
            for box in find_people(game.detector, result.picture)
            if iou(box, game.box)[0] < _SAME_PERSON_IOU
        ]
        self._people = [first, *(_Person(result.picture, box) for box in others)]
        self.person = choice("Person", self._labels_of(self._people), width=220)
        self.level = choice("Level", LEVELS, DEFAULT_LEVEL if level is None else level, 120)
        self.fill = choice("Fill", FILLS, settings["fill"])
        self.method = choice("Method", METHODS, settings["method"], 170)
        self.budget = ui.BoundedIntText(
            max(128, 2 * result.calls),
            min=2,
            max=2**20,
            step=32,
            description="Calls",
            layout={"width": "140px"},
            style={"description_width": "45px"},
        )
        self.explain, self.stop = (
            self.button("Explain", self._start),
            self.button("Stop", self._halt),
        )
        self.upload = self.uploader(self._add_photo)
        self.level.disabled, self.stop.disabled = level is None, True
        self.on_change(self._switch, self.person, self.level, self.fill, self.method)
        self._shown = self._choices()
        top = row(
            self.person,
            self.level,
            self.fill,
            self.method,
            self.budget,
            self.explain,
            self.stop,
            self.upload,
        )
        self.children = [top, *self.children]

    @property
    def result(self) -> Explanation:
        """What has been sampled so far for the present choices."""
        estimate = self._play.estimates.get(self.method.value)
        if estimate is None:
            raise ValueError("There is no result for these choices yet. Press Explain first.")
        level = None if self.level.disabled else self.level.value
        return as_explanation(
            self._play.game,
            estimate,
            level=level,
            method=self.method.value,
            budget=estimate.calls,
            tolerance=None,
        )

    def wait(self) -> None:
        """Block until sampling has ended."""
        if self._sampler is not None:
            self._sampler.join()

    def read(self, presence: Floats) -> tuple[str, Box | None]:
        (match,) = self._turns.submit(self._play.game.matches, presence).result()
        found = f"blue box, score {match.score:.2f}" if match.box else "no box"
        return f"q = {match.quality:.3f} ({found})", match.box

    @staticmethod
    def _labels_of(people: list[_Person]) -> list[tuple[str, int]]:
        return [
            (f"{index + 1}: at x = {(one.box[0] + one.box[2]) / 2:.0f}", index)
            for index, one in enumerate(people)
        ]

    def _choices(self) -> dict[Any, Any]:
        return {
            control: control.value for control in (self.person, self.level, self.fill, self.method)
        }

    def _add_photo(self, picture: Picture) -> None:
        self._halt()
        boxes = self._turns.submit(find_people, self._play.game.detector, picture).result()
        if not boxes:
            raise ValueError("The detector finds nobody in that photo.")
        self._people += [_Person(picture, box) for box in boxes]
        with self.quietly():
            self.person.options = self._labels_of(self._people)
            self.person.value = len(self._people) - len(boxes)
        self._switch()

    def _switch(self) -> None:
        self._halt()
        person = self._people[self.person.value]
        try:
            play = self._turns.submit(
                self._play_of, person, self.level.value, self.fill.value
            ).result()
        except Exception:
            # The controls must go on describing what is on show.
            with self.quietly():
                for control, value in self._shown.items():
                    control.value = value
            raise
        self._shown, self.level.disabled = self._choices(), person.finest is None
        if play is not self._play:
            self._play = play
            self.set_scene(play.game.masker, play.game.regions, play.game.box)
        self._show_play()

    def _play_of(self, person: _Person, level: int, fill: str) -> _Play:
        if person.regions is None or level < (person.finest or 0):
            person.regions = segment_body(person.picture, person.box, 0)
            person.finest = None if person.regions.note else 0
        key = (None if person.finest is None else level, fill)
        if key not in person.plays:
            regions = at_level(person.regions, level)
            if person.plays:
                game = next(reversed(person.plays.values())).game.variant(regions, fill)
            else:
                options = {
                    name: self._settings[name]
                    for name in ("seed", "margin", "match", "surroundings")
                }
                game = DetectionGame(
                    self._play.game.detector, person.picture, person.box, regions, fill, **options
                )
            person.plays[key] = _Play(game)
        return person.plays[key]

    def _show_play(self) -> None:
        game = self._play.game
        notes = [
            game.miss and f"The detector misses this pedestrian: {game.miss}.",
            game.regions.note,
        ]
        self.show_estimate(
            self._play.estimates.get(self.method.value), [note for note in notes if note]
        )

    def _start(self) -> None:
        self.wait()
        play, method = self._play, self.method.value
        steps = Estimation(
            play.game.n_players,
            method,
            self.budget.value,
            self._settings["seed"],
            resume=play.estimates.get(method),
            sizes=play.game.sizes,
        )
        self._stopping.clear()
        self.explain.disabled, self.stop.disabled = True, False
        self._sampler = threading.Thread(
            target=self.attempt, args=[lambda: self._sample(play, method, steps)], daemon=True
        )
        self._sampler.start()

    def _halt(self) -> None:
        self._stopping.set()

    def _sample(self, play: _Play, method: str, steps: Estimation) -> None:
        def publish() -> None:
            play.estimates[method] = steps.result()
            if play is self._play:
                self._show_play()

        next_redraw = 0.0
        try:
            while not self._stopping.is_set() and len(proposed := steps.propose()):
                # One call at a time, so that a slider or Stop never waits for more.
                for single in proposed[:, None]:
                    steps.record(single, self._turns.submit(play.game, single).result())
                    if self._stopping.is_set() and len(steps.samples) >= 2:
                        break
                if (began := time.monotonic()) >= next_redraw:
                    publish()
                    # Fitting must stay a small share of the time, however many samples there are.
                    next_redraw = time.monotonic() + max(
                        _REDRAW_SECONDS, 4 * (time.monotonic() - began)
                    )
        finally:
            try:
                if len(steps.samples) >= 2:
                    publish()
            finally:
                self.explain.disabled, self.stop.disabled = False, True
