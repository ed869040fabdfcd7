"""The explorer of detections: point at any object of a photo, and sample while you watch."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import ipywidgets as ui
import numpy as np
from matplotlib.figure import Figure

from ..body.parts import LEVELS
from ..body.segment import SEGMENTERS, Segmenter, Segmenting
from ..checks import name_of
from ..images.boxes import Box
from ..images.fills import FILLS
from ..images.reading import Picture
from ..methods.detection_game import DetectionGame
from ..methods.explanation import Explanation, notes_on
from ..plots.raster import heat_overlay
from ..plots.style import heat_colours
from ..shapley.estimation import METHODS, Estimation
from ..shapley.samples import Floats
from .frame import Files, choice, help_text, row, scale_html
from .parts import PARTS_HELP, PartsExplorer
from .photos import AUTOMATIC, Photo, Play, Thing, level_key

_LEVEL_NAMES = [f"{level}: {count} parts" for level, count in enumerate((24, 14, 10, 6))]
_HELP = (
    "Click a box in the photo, or drag one around an object that was missed. q is the detection's "
    "score times the overlap of its box (blue) with the chosen one (orange). "
)


class DetectionExplorer(PartsExplorer):
    def __init__(
        self, result: Explanation, detector: Any, segmenter: str | Segmenter | None
    ) -> None:
        Segmenting(segmenter=segmenter)
        self._settings = settings = result.settings
        game = DetectionGame.of(result, detector)
        # Sliders and sampling take turns at the detector, first come first served.
        self._turns, self._stopping = ThreadPoolExecutor(1), threading.Event()
        self._worker: threading.Thread | None = None
        about = {name: settings.get(name) for name in ("level", "segmenter", "hides more")}
        self._play = Play(game, about, {settings["method"]: game.continue_from(result)})
        super().__init__(result, game.masker)

        self._detector, first = game.detector, Photo("first photo", result.picture, game.detector)
        self._segmenters: dict[str, Any] = {AUTOMATIC: None} | {name: name for name in SEGMENTERS}
        self._segmenters |= {} if segmenter is None else {name_of(segmenter): segmenter}
        made_by = settings["segmenter"]
        source = made_by if made_by in self._segmenters and made_by != "xailab" else AUTOMATIC
        level = first.adopt(result, self._play, source)

        self.photo = choice("Photo", [(f"1. {first.name}", first)], width=260)
        self.upload = self.uploader(self._add_photo)
        self.remove = self.button("Remove photo", self._remove_photo)
        self.scene = self.canvas("The photo and its objects", (860, 300), self._point, "box")
        self.view = choice("Show", ["parts", "pixels"], width=140)
        self.segmenter = choice("Parts", self._segmenters, source, 170)
        self.level = choice("Level", zip(_LEVEL_NAMES, LEVELS, strict=True), level, 160)
        self.fill = choice("Fill", FILLS, settings["fill"], 190)
        self.method = choice("Method", METHODS, settings["method"], 170)
        narrow: Any = {"layout": {"width": "140px"}, "style": {"description_width": "50px"}}
        self.budget = ui.BoundedIntText(
            max(128, 2 * result.calls), min=2, max=2**20, step=32, description="Calls", **narrow
        )
        self.explain = self.button("Explain", self._start)
        self.stop = self.button("Stop", self._stopping.set)
        self.stop.disabled = True
        self.on_change(self._switch, self.photo, self.segmenter, self.level, self.fill, self.method)
        self.on_change(self._show_map, self.view)
        self.children = [
            row(self.photo, self.upload, self.remove),
            self.scene,
            row(self.view, self.segmenter, self.level, self.fill),
            row(self.method, self.budget, self.explain, self.stop, self.message),
            self.body,
            help_text(_HELP + PARTS_HELP),
            self.saving,
        ]
        self._switch()

    @property
    def result(self) -> Explanation:
        """What has been sampled so far for the present choices."""
        return self._play.explanation(self.method.value)

    def figure(self) -> Figure:
        pixels = self.view.value == "pixels" and self._thing.pixel_map
        return (pixels or self.result).plot()

    def files(self) -> Files:
        if (pixels := self._thing.pixel_map) is None:
            return super().files()
        has_parts = self.method.value in self._play.estimates
        return (super().files() if has_parts else {}) | {"-pixels.npz": pixels.save}

    def wait(self) -> None:
        """Block until sampling has ended."""
        if self._worker is not None:
            self._worker.join()

    def read(self, presence: Floats) -> tuple[str, Box | None]:
        (match,) = self._in_turn(self._play.game.matches, presence)
        found = f"score {match.score:.2f}" if match.box else "no box"
        return f"q = {match.quality:.3f} ({found})", match.box

    @property
    def _thing(self) -> Thing:
        thing: Thing | None = self.photo.value.chosen
        if thing is None:
            raise ValueError("The detector finds nothing here. Drag a box around what it missed.")
        return thing

    def _in_turn(self, action: Callable[..., Any], *arguments: Any) -> Any:
        return self._turns.submit(action, *arguments).result()

    def _list_photos(self, photos: list[Photo]) -> None:
        with self.quietly():
            self.photo.options = [
                (f"{place}. {one.name}", one) for place, one in enumerate(photos, 1)
            ]
            self.photo.value = photos[-1]
        self._switch()

    def _add_photo(self, name: str, picture: Picture) -> None:
        self._stopping.set()
        photo = self._in_turn(Photo, name, picture, self._detector)
        self._list_photos([*(one for _, one in self.photo.options), photo])

    def _remove_photo(self) -> None:
        self._list_photos([one for _, one in self.photo.options if one is not self.photo.value])

    def _point(self, kind: str, value: Any) -> None:
        photo = self.photo.value
        sides = np.tile(photo.picture.shape[1::-1], 2)
        photo.chosen = photo.things[value] if kind == "mark" else photo.add(value * sides)
        self._switch()

    def _switch(self) -> None:
        self._stopping.set()
        photo, source = self.photo.value, self.segmenter.value
        self.scene.show(photo.preview)
        looks = (
            (one.box, one.caption, "chosen" if one is photo.chosen else "found")
            for one in photo.things
        )
        self.scene.set_marks(list(looks), photo.picture.shape)
        self.remove.disabled = len(self.photo.options) == 1
        try:
            options = source, self._segmenters[source], self.level.value, self.fill.value
            play = self._in_turn(self._thing.play, *options, self._settings)
        except Exception:
            # Nothing of another object or of other choices may stay on show.
            self._set_ready(False)
            raise
        self._set_ready(True)
        self.level.disabled = level_key(play.game.regions, 0) is None
        if play is not self._play:
            self._play = play
            self.set_scene(play.game.masker, play.game.regions, play.game.box)
        self._show_map()

    def _set_ready(self, is_ready: bool) -> None:
        self._is_ready = is_ready
        for part in (self.body, self.saving):
            part.layout.visibility = "visible" if is_ready else "hidden"

    def _show_map(self) -> None:
        game, method = self._play.game, self.method.value
        estimate = self._play.estimates.get(method)
        self.show_estimate(
            estimate, notes_on(game.miss, game.regions, estimate.empty if estimate else 0, method)
        )
        if self.view.value == "pixels":
            found = self._thing.pixel_map
            self.map.show(
                heat_overlay(self.picture, self.zoom.values(found.maps[0]))
                if found
                else self.picture
            )
            self.scale.value = (
                scale_html(heat_colours(), "rank") if found else "Press Explain for the pixel map."
            )

    def _start(self) -> None:
        # The second click of a double click must not queue another run behind this one.
        if self.explain.disabled and not self._stopping.is_set():
            return
        self.wait()
        if not self._is_ready:
            return self._switch()
        method = self.method.value
        work = partial(self._in_turn, self._thing.map_pixels, self.budget.value)
        if self.view.value == "parts":
            if (earlier := self._play.estimates.get(method)) and earlier.calls >= self.budget.value:
                self.budget.value = 2 * earlier.calls
            work = partial(
                self._sample, self._play, method, self._play.steps(method, self.budget.value)
            )
        self._stopping.clear()
        self.explain.disabled, self.stop.disabled = True, self.view.value == "pixels"
        self._worker = threading.Thread(target=self._finish, args=[work], daemon=True)
        self._worker.start()

    def _sample(self, play: Play, method: str, steps: Estimation) -> None:
        for _ in play.sample(
            method, steps, partial(self._in_turn, play.game), self._stopping.is_set
        ):
            self._show_map()

    def _finish(self, work: Callable[[], object]) -> None:
        self.attempt(work)
        self.attempt(self._show_map)
        self.explain.disabled, self.stop.disabled = False, True
