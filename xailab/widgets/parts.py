"""A masked picture, a relevance map, and a switch and a slider for each part."""

from __future__ import annotations

import html
from collections.abc import Callable
from typing import Any

import ipywidgets as ui
import numpy as np

from ..images.boxes import Box
from ..images.masking import Masker, as_layers, blend
from ..images.regions import Regions
from ..images.zoom import Zoom
from ..methods.explanation import Explanation
from ..plots.raster import FOUND_BOX, jpeg, painted_regions, with_box
from ..plots.style import centred_colours
from ..shapley.estimation import Estimate
from ..shapley.samples import Floats
from .bars import ROW_HEIGHT, bars_html
from .frame import Explorer, picture_box, row

_SIDE = 300


class PartsExplorer(Explorer):
    """Shows an explanation. With a model, `measure` gives the quantity for some presences."""

    def __init__(
        self, result: Explanation, masker: Masker, measure: Callable[[Floats], float] | None = None
    ) -> None:
        super().__init__()
        self._result, self._measure = result, measure
        self.masked, self.map = picture_box(_SIDE, "masked"), picture_box(_SIDE, "map")
        self.reading, self.notes = ui.HTML().add_class("xailab-reading"), ui.HTML()
        self.bars = ui.HTML(layout={"margin": "0"})
        self.switches: dict[str, Any] = {}
        self.sliders: dict[str, Any] = {}
        self._rows: list[Any] = []
        self._list = ui.VBox(layout={"flex": "none"})
        self._layouts = [
            ui.Layout(
                width=f"{width}px",
                height=f"{ROW_HEIGHT}px",
                margin="0",
                overflow="hidden",
                align_items="center",
            )
            for width in (22, 135, 90, 250)
        ]
        self.show_all = self.button("Show all parts", self._show_all)
        table = ui.HBox(
            [self._list, self.bars],
            layout={"max_height": "400px", "overflow": "auto", "align_items": "flex-start"},
        )
        self.body = row(
            ui.VBox([self.masked, self.reading]), self.map, ui.VBox([table, self.show_all])
        )
        self.children = [self.message, self.body, self.notes, self.saving]
        self.set_scene(masker, result.regions, result.box)
        self.show_estimate(result.estimate, result.notes)

    @property
    def result(self) -> Explanation:
        return self._result

    @property
    def presence(self) -> Floats:
        return np.array(
            [self.switches[name].value * self.sliders[name].value for name in self.sliders]
        )

    def set_scene(self, masker: Masker, regions: Regions, box: Box | None) -> None:
        """Start on new regions, all visible. From here on all is drawn at the screen's size."""
        self._zoom = zoom = Zoom(masker.regions.box, masker.picture.shape, 2 * _SIDE)
        self._picture, self._labels = zoom.picture(masker.picture), zoom.labels(regions.labels)
        hidden = zoom.picture(masker.all_hidden)
        self._layers = as_layers(self._picture, hidden, zoom.labels(masker.regions.labels))
        self._box = box
        # Making widgets is slow, so rows are kept and relabelled.
        self._rows += [self._new_row() for _ in range(len(regions) - len(self._rows))]
        self.switches, self.sliders = {}, {}
        for name, line in zip(regions.names, self._rows, strict=False):
            self.switches[name], label, self.sliders[name] = line.children
            label.value = f'<span style="white-space:nowrap">{html.escape(name)}</span>'
        self._list.children = self._rows[: len(regions)]
        self._show_all()

    def show_estimate(self, estimate: Estimate | None, notes: list[str]) -> None:
        values = np.zeros(len(self.sliders)) if estimate is None else estimate.values
        self.map.value = jpeg(
            painted_regions(self._picture, self._labels, centred_colours(values).to_rgba(values))
        )
        self.bars.value = "" if estimate is None else bars_html(values, estimate.errors)
        state = "Not explained yet."
        if estimate is not None:
            state = (
                f"{estimate.method}, {estimate.calls:,} calls: {estimate.full:.2f} with all "
                "visible, "
                f"{estimate.empty:.2f} with all hidden. Whiskers are two standard errors."
            )
        self.notes.value = html.escape(" ".join([state, *notes]))

    def read(self, presence: Floats) -> tuple[str, Box | None]:
        """What to say under the masked picture, and a box to draw on it."""
        (known,) = self._result.estimate.samples().lookup(presence[None])
        if np.isnan(known) and self._measure is None:
            return "Pass the model to explore() to measure this picture.", None
        value = self._measure(presence) if self._measure and np.isnan(known) else known
        return f"{self._result.quantity} = {value:.3f}", None

    def _new_row(self) -> Any:
        for_switch, for_label, for_slider, for_row = self._layouts
        switch = ui.Checkbox(True, indent=False, layout=for_switch)
        slider = ui.FloatSlider(
            1, min=0, max=1, step=0.05, readout=False, continuous_update=False, layout=for_slider
        )
        self.on_change(self._show_masked, switch, slider)
        return ui.HBox([switch, ui.HTML(layout=for_label), slider], layout=for_row).add_class(
            "xailab-part"
        )

    def _show_all(self) -> None:
        with self.quietly():
            for name in self.sliders:
                self.switches[name].value, self.sliders[name].value = True, 1
        self._show_masked()

    def _show_masked(self) -> None:
        presence = self.presence
        masked = blend(self._layers, presence[None].astype(np.float32))[0].astype(np.uint8)
        masked = with_box(masked, self._box and self._zoom.box(self._box))
        self.masked.value = jpeg(masked)
        text, found = self.read(presence)
        self.reading.value = f"<b>{html.escape(text)}</b>"
        if found is not None:
            self.masked.value = jpeg(with_box(masked, self._zoom.box(found), FOUND_BOX))
