"""The explorer of a detection: other people, levels, fills and methods, with live sampling."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import ipywidgets as ui

from ..body.parts import DEFAULT_LEVEL, LEVELS, PLAYER_NAMES, at_level, finest_level
from ..body.segment import SEGMENTERS, Segmenter, Segmenting
from ..checks import name_of
from ..images.boxes import Box, iou
from ..images.fills import FILLS
from ..images.reading import Picture
from ..images.regions import Regions
from ..methods.detection import choose_players, find_people
from ..methods.detection_game import DetectionGame
from ..methods.explanation import Explanation, notes_on
from ..methods.hiding import Masking
from ..shapley.estimation import METHODS, Estimate, Estimation
from ..shapley.samples import Floats
from .frame import choice, row
from .parts import PartsExplorer

_REDRAW_SECONDS = 0.5
_SAME_PERSON_IOU = 0.5
_AUTOMATIC = "default"


def _level_key(regions: Regions, level: int) -> int | None:
    """None for regions that no level changes."""
    return level if set(regions.names) & set(PLAYER_NAMES) else None


@dataclass(eq=False)
class _Play:
    """One game, with the latest estimate of each method and every outcome that is known."""

    game: DetectionGame
    about: dict[str, Any]
    estimates: dict[str, Estimate] = field(default_factory=dict)


@dataclass(eq=False)
class _Person:
    """`parts` are by segmenter: the finest level that it was asked for, and its regions."""

    picture: Picture
    box: Box
    others: Sequence[Box] = ()
    visible: Box | None = None
    parts: dict[str, tuple[int, Regions]] = field(default_factory=dict)
    segmenters: dict[str, str] = field(default_factory=dict)
    plays: dict[tuple[str, int | None, str], _Play] = field(default_factory=dict)


class DetectionExplorer(PartsExplorer):
    def __init__(
        self, result: Explanation, detector: Any, segmenter: str | Segmenter | None
    ) -> None:
        settings, game = result.settings, DetectionGame.of(result, detector)
        # Sliders and sampling take turns at the detector, first come first served.
        self._turns = ThreadPoolExecutor(1)
        self._stopping = threading.Event()
        self._sampler: threading.Thread | None = None
        about = {name: settings.get(name) for name in ("level", "segmenter", "hides more")}
        self._play = _Play(game, about, {settings["method"]: game.continue_from(result)})
        self._settings = settings
        super().__init__(result, game.masker)

        Segmenting(segmenter=segmenter)
        self._segmenters: dict[str, Any] = {_AUTOMATIC: None} | {name: name for name in SEGMENTERS}
        if segmenter is not None:
            self._segmenters[name_of(segmenter)] = segmenter
        made_by = settings["segmenter"]
        start = made_by if made_by in self._segmenters and made_by != "xailab" else _AUTOMATIC
        own = result.regions.without_added()
        level = settings["level"] if settings["level"] is not None else finest_level(own)
        first = _Person(
            result.picture, game.box, game.others, settings["visible"], {start: (level, own)}
        )
        first.plays[start, _level_key(own, level), settings["fill"]] = self._play
        boxes = [
            box
            for box in find_people(game.detector, result.picture)
            if iou(box, game.box)[0] < _SAME_PERSON_IOU
        ]
        self._people = [first, *(_Person(result.picture, box, [game.box, *boxes]) for box in boxes)]
        self.person = choice("Person", self._labels_of(self._people), width=220)
        self.segmenter = choice("Parts", self._segmenters, start, 180)
        self.level = choice("Level", LEVELS, level, 120)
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
        self.level.disabled, self.stop.disabled = _level_key(own, level) is None, True
        self.on_change(
            self._switch, self.person, self.segmenter, self.level, self.fill, self.method
        )
        self._shown = self._choices()
        top = row(
            self.person,
            self.segmenter,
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
        sampling = {"method": self.method.value, "budget": estimate.calls, "tolerance": None}
        return self._play.game.explanation(estimate, **self._play.about, **sampling)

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
            control: control.value
            for control in (self.person, self.segmenter, self.level, self.fill, self.method)
        }

    def _add_photo(self, picture: Picture) -> None:
        self._halt()
        boxes = self._turns.submit(find_people, self._play.game.detector, picture).result()
        if not boxes:
            raise ValueError("The detector finds nobody in that photo.")
        self._people += [_Person(picture, box, boxes) for box in boxes]
        with self.quietly():
            self.person.options = self._labels_of(self._people)
            self.person.value = len(self._people) - len(boxes)
        self._switch()

    def _switch(self) -> None:
        self._halt()
        person = self._people[self.person.value]
        try:
            play = self._turns.submit(
                self._play_of, person, self.segmenter.value, self.level.value, self.fill.value
            ).result()
        except Exception:
            # The controls must go on describing what is on show.
            with self.quietly():
                for control, value in self._shown.items():
                    control.value = value
            raise
        self._shown, self.level.disabled = self._choices(), _level_key(play.game.regions, 0) is None
        if play is not self._play:
            self._play = play
            self.set_scene(play.game.masker, play.game.regions, play.game.box)
        self._show_play()

    def _play_of(self, person: _Person, source: str, level: int, fill: str) -> _Play:
        detector = self._play.game.detector
        is_body = detector.finds_people or self._segmenters[source] is not None
        finest, regions = person.parts.get(source, (len(LEVELS), None))
        if regions is None or (level < finest and _level_key(regions, level) is not None):
            finest = min(level, DEFAULT_LEVEL)
            chosen = Segmenting(finest if is_body else None, self._segmenters[source])
            chosen = chosen.resolved(detector.finds_people)
            regions = choose_players(
                person.picture, person.box, None, chosen, person.others, person.visible
            )
            person.parts[source] = finest, regions
            person.segmenters[source] = chosen.settings["segmenter"]
        key = (source, _level_key(regions, level), fill)
        if key not in person.plays:
            settings, merged = self._settings, at_level(regions, level)
            margin: Any = "auto" if settings["hides more"] else settings["margin"]
            masking = Masking(fill, margin, settings["match"], settings["surroundings"])
            # Whose a box is depends on the outline, so only one segmenter's games are alike.
            alike = [play for (name, *_), play in person.plays.items() if name == source]
            if alike:
                game = alike[-1].game.variant(merged, masking)
            else:
                frame: dict[str, Any] = {"others": person.others, "visible": person.visible}
                game = DetectionGame(
                    detector,
                    person.picture,
                    person.box,
                    merged,
                    seed=settings["seed"],
                    **frame,
                    **vars(masking),
                )
            about = {
                "level": key[1],
                "segmenter": person.segmenters.get(source, settings["segmenter"]),
            }
            person.plays[key] = _Play(game, about)
        return person.plays[key]

    def _show_play(self) -> None:
        game, estimate = self._play.game, self._play.estimates.get(self.method.value)
        hidden = 0.0 if estimate is None else estimate.empty
        self.show_estimate(estimate, notes_on(game.miss, game.regions, hidden, self.method.value))

    def _start(self) -> None:
        # The second click of a double click must not queue another run behind this one.
        if self.explain.disabled and not self._stopping.is_set():
            return
        self.wait()
        play, method = self._play, self.method.value
        earlier = play.estimates.get(method)
        if earlier is not None and earlier.calls >= self.budget.value:
            self.budget.value = 2 * earlier.calls
        if method == "exact" and 2**play.game.n_players > self.budget.value:
            raise ValueError(
                f"exact needs {2**play.game.n_players:,} calls for these parts. Raise Calls to "
                "that, or choose a higher level."
            )
        steps = Estimation(
            play.game.n_players,
            method,
            self.budget.value,
            self._settings["seed"],
            resume=earlier,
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
