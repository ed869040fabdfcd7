"""The explorer of a classifier's pixel maps: two of them side by side."""

from __future__ import annotations

import html
from functools import partial
from typing import Any

import ipywidgets as ui
import pandas as pd
from matplotlib.figure import Figure

from ..images.fills import MEAN_COLOUR
from ..images.reading import Picture
from ..methods.saliency import Saliency
from ..metrics.table import LOWER_IS_BETTER
from ..models.classifiers.classifier import Classifier
from ..plots.raster import heat_overlay
from ..plots.saliency import side_by_side
from ..plots.style import BLUE, ORANGE, heat_colours
from .class_maps import Asked, ClassMaps
from .controls import Canvas
from .frame import Explorer, Files, choice, help_text, row, scale_html

_SIDE = 300
_HELP = (
    "Each map ranks the pixels of the picture as the model saw it, after any crop. It is stretched "
    "to 0..1, so read its class's probability first. Paint over the picture to hide that part and "
    "see the probability change; the arrow keys and Enter paint too."
)


class _Pane:
    def __init__(self, maps: ClassMaps, side: str, picture: Canvas) -> None:
        self.target = choice("Class", [], width=_SIDE).add_class(f"xailab-class-{side}")
        self.search = ui.Combobox(
            options=[f"{name} [{index}]" for index, name in enumerate(maps.first.class_names)],
            description="Find",
            placeholder="any class",
            disabled=maps.model is None,
            layout={"width": f"{_SIDE}px"},
            style={"description_width": "50px"},
        )
        self.method = choice("Method", maps.methods, maps.first.title, _SIDE)
        self.layer = choice("Layer", maps.layers, maps.layer, _SIDE)
        self.picture, self.text = picture, ui.HTML(layout={"width": f"{_SIDE}px"})
        self.box = ui.VBox([self.target, self.search, self.method, self.layer, picture, self.text])
        # A class that the user chose stays from picture to picture, so that the comparison does.
        self.kept: int | None = None


class ClassifierExplorer(Explorer):
    def __init__(self, result: Saliency, model: Classifier | None) -> None:
        super().__init__()
        self._maps = maps = ClassMaps(result, model)
        self.image = choice("Picture", self._picture_names(), width=_SIDE)
        self.opacity = ui.FloatSlider(
            0.55,
            min=0,
            max=1,
            step=0.05,
            description="Opacity",
            readout=False,
            layout={"width": "200px"},
        )
        self.show_metrics = ui.Checkbox(
            False, description="Metrics", indent=False, layout={"width": "90px"}
        )
        self.clear = self.button("Clear paint", self._clear)
        self.upload = self.uploader(self._add_photo)
        self.whole = Canvas("The whole photo, and the part that the model sees", (200, 200))
        self.panes = [
            _Pane(
                maps,
                side,
                self.canvas(f"The {side} map", (_SIDE, _SIDE), self._paint, "paint" * bool(model)),
            )
            for side in ("left", "right")
        ]
        if model is not None and not maps.can_make(result.title):
            self.panes[1].method.value = "Shapley-CAM" if maps.can_make("Shapley-CAM") else "Auto"
        self.on_change(self._show_image, self.image)
        self.on_change(self._draw, self.opacity, self.show_metrics)
        for pane in self.panes:
            self.on_change(partial(self._keep_class, pane), pane.target)
            self.on_change(partial(self._find_class, pane), pane.search)
            self.on_change(self._draw, pane.method, pane.layer)
        live = [self.show_metrics, self.clear, self.upload] if model else []
        self._crop = ui.VBox([self.whole, help_text("The model sees the orange part.")])
        self.children = [
            row(self.image, self.opacity, *live),
            self.message,
            row(*(pane.box for pane in self.panes), self._crop),
            ui.HTML(scale_html(heat_colours(), "from the least to the most relied on")),
            help_text(_HELP),
            self.saving,
        ]
        self._show_image()

    @property
    def result(self) -> Saliency:
        """The left map."""
        return self._shown()[0]

    def figure(self) -> Figure:
        return side_by_side(self._shown(), self.opacity.value)

    def files(self) -> Files:
        left, right = self._shown()
        return {"-left.npz": left.save, "-right.npz": right.save}

    def _shown(self) -> list[Saliency]:
        return [self._maps.map(self._asked(pane)) for pane in self.panes]

    def _asked(self, pane: _Pane) -> Asked:
        layer = pane.layer.value if self._maps.has_layer(pane.method.value) else None
        return Asked(self.image.value, pane.target.value, pane.method.value, layer)

    def _picture_names(self) -> list[tuple[str, int]]:
        seen = self._maps.seen
        return [(f"{at + 1} of {len(seen)} {one.name}", at) for at, one in enumerate(seen)]

    def _add_photo(self, name: str, picture: Picture) -> None:
        self._maps.add(name, picture)
        with self.quietly():
            self.image.options = self._picture_names()
            self.image.value = len(self._maps.seen) - 1
        self._show_image()

    def _keep_class(self, pane: _Pane) -> None:
        pane.kept = pane.target.value if self._maps.model else None
        self._draw()

    def _find_class(self, pane: _Pane) -> None:
        if pane.search.value in pane.search.options:
            pane.kept = pane.search.options.index(pane.search.value)
            pane.search.value = ""
            self._show_image()

    def _paint(self, _: str, stroke: Any) -> None:
        self._maps.seen[self.image.value].paint(stroke)
        self._measure_paint()

    def _clear(self) -> None:
        self._maps.seen[self.image.value].painted[:] = 0
        self._measure_paint()

    def _show_image(self) -> None:
        seen, classes = self._maps.seen[self.image.value], self._maps.classes(self.image.value)
        names = self._maps.first.class_names
        with self.quietly():
            for place, pane in enumerate(self.panes):
                chosen = classes[min(place, len(classes) - 1)] if pane.kept is None else pane.kept
                offered = dict.fromkeys([*classes, chosen])
                pane.target.options = [
                    (f"{names[one]} ({seen.probabilities[one]:.1%})", one) for one in offered
                ]
                pane.target.value = chosen
        self._crop.layout.display = None if seen.whole else "none"
        if seen.whole:
            self.whole.show(seen.whole[0])
            self.whole.set_marks([(seen.whole[1], "", "chosen")])
        self._measure_paint()

    def _measure_paint(self) -> None:
        self._painted = self._maps.painted_probabilities(self.image.value)
        self._draw()

    def _draw(self) -> None:
        seen = self._maps.seen[self.image.value]
        for pane in reversed(self.panes):
            asked = self._asked(pane)
            pane.layer.disabled, pane.text.value = asked.layer is None, ""
            try:
                found = self._maps.map(asked)
            except Exception:
                pane.picture.show(seen.picture)
                raise
            overlay = heat_overlay(seen.picture, found.maps[0], self.opacity.value)
            overlay[seen.painted > 0] = MEAN_COLOUR
            pane.picture.show(overlay)
            lines = ["This map is blank: nothing speaks for the class."] * int(found.blank[0])
            if self._painted is not None:
                before, after = seen.probabilities[asked.target], self._painted[asked.target]
                lines.append(f"<b>Without the painted part: {after:.1%}, from {before:.1%}</b>")
            if self.show_metrics.value:
                lines.append(_scores_html(*self._maps.scores(asked)))
            pane.text.value = "<br>".join(lines)


def _scores_html(scores: pd.Series, curves: pd.DataFrame) -> str:
    colours, lines, rows = {"insertion": BLUE, "deletion": ORANGE}, "", ""
    for name, colour in colours.items():
        points = " ".join(
            f"{280 * x:.0f},{88 - 86 * y:.0f}" for x, y in curves[["share", name]].to_numpy()
        )
        lines += f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>'
    for name, value in scores.items():
        mark = f'<span style="color:{colours[name]}">■</span> ' if name in colours else ""
        better = "lower" if name in LOWER_IS_BETTER else "higher"
        cells = mark + html.escape(str(name)), f"{value:.3f}", f"{better} is better"
        rows += "<tr><td>" + "&ensp;<td>".join(cells)
    title = "The probability as the top 0 to 100% of the pixels are shown alone, or are hidden"
    frame = 'width="280" height="90" style="border:1px solid #888" role="img"'
    return f'{title}:<br><svg {frame} aria-label="{title}">{lines}</svg><table>{rows}</table>'
