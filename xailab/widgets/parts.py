"""A masked picture, a relevance map, and a switch and a slider for each part."""

from __future__ import annotations

import html
from collections.abc import Callable

import ipywidgets as ui
import numpy as np

from ..images.boxes import Box
from ..images.masking import Blend, Masker
from ..images.regions import Regions
from ..images.zoom import Zoom
from ..methods.explanation import Explanation
from ..plots.raster import painted_regions
from ..plots.style import centred_colours
from ..shapley.estimation import Estimate
from ..shapley.samples import Floats
from .controls import PartList
from .frame import Explorer, help_text, row, scale_html

_SIZE = 215, 300
PARTS_HELP = (
    "Click a part to hide it, and hover for its value: what it adds on average, ± two standard "
    "errors. In a picture, the arrow keys move a cursor and Enter clicks."
)


class PartsExplorer(Explorer):
    """Shows an explanation. With a model, `measure` gives the quantity for some presences."""

    def __init__(
        self, result: Explanation, masker: Masker, measure: Callable[[Floats], float] | None = None
    ) -> None:
        super().__init__()
        self._result, self._measure = result, measure
        self.masked = self.canvas("The masked picture", _SIZE, self._switch_part)
        self.map = self.canvas("The map", _SIZE, self._switch_part)
        self.reading = ui.HTML(_dom_classes=["xailab-reading"], layout={"width": f"{_SIZE[0]}px"})
        self.scale, self.notes = ui.HTML(layout={"width": f"{_SIZE[0]}px"}), ui.HTML()
        self.parts = PartList(layout={"max_width": "100%"})
        self.on_change(self._show_masked, self.parts, trait="presence")
        self.show_all = self.button("Show all parts", self._show_all)
        columns = (
            [self.masked, self.reading],
            [self.map, self.scale],
            [self.parts, row(self.show_all)],
        )
        self.body = ui.VBox([row(*map(ui.VBox, columns)), self.notes])
        self.children = [self.message, self.body, help_text(PARTS_HELP), self.saving]
        self.set_scene(masker, result.regions, result.box)
        self.show_estimate(result.estimate, result.notes)

    @property
    def result(self) -> Explanation:
        return self._result

    def set_scene(self, masker: Masker, regions: Regions, box: Box | None) -> None:
        """Start on new regions, all visible. From here on all is drawn at the screen's size."""
        self.zoom = zoom = Zoom(masker.regions.box, masker.picture.shape, 2 * max(_SIZE), box)
        self.picture, self._labels = zoom.picture(masker.picture), zoom.labels(regions.labels)
        hidden = zoom.picture(masker.all_hidden)
        self._blend = Blend(self.picture, hidden, zoom.labels(masker.regions.labels))
        self._box = box
        for canvas in (self.masked, self.map):
            canvas.set_regions(self._labels)
        with self.quietly():
            self.parts.set_parts(regions.names)
        self._show_masked()

    def show_estimate(self, estimate: Estimate | None, notes: list[str]) -> None:
        names = self.parts.names
        values = np.zeros(len(names)) if estimate is None else estimate.values
        colours = centred_colours(values)
        self.map.show(painted_regions(self.picture, self._labels, colours.to_rgba(values)))
        state, tips, self.parts.bars, self.scale.value = "Not explained yet.", names, [], ""
        if estimate is not None:
            self.parts.show(estimate, colours)
            self.scale.value = scale_html(colours, "")
            tips = [
                f"{name}: {bar['text']}" for name, bar in zip(names, self.parts.bars, strict=True)
            ]
            state = (
                f"{estimate.method}, {estimate.calls:,} calls: {estimate.full:.2f} with all "
                f"visible, {estimate.empty:.2f} with all hidden."
            )
        self.masked.tips = self.map.tips = tips
        self.notes.value = html.escape(" ".join([state, *notes]))

    def read(self, presence: Floats) -> tuple[str, Box | None]:
        """What to say under the masked picture, and a box to draw on it."""
        (known,) = self._result.estimate.samples().lookup(presence[None])
        if np.isnan(known) and self._measure is None:
            return "Pass the model to explore() to measure this picture.", None
        value = self._measure(presence) if self._measure and np.isnan(known) else known
        return f"{self._result.quantity} = {value:.3f}", None

    def _switch_part(self, _: str, index: int) -> None:
        self.parts.set_presence(self.parts.names[index], float(not self.parts.presence[index]))

    def _show_all(self) -> None:
        self.parts.presence = [1.0] * len(self.parts.names)

    def _show_masked(self) -> None:
        presence = np.array(self.parts.presence, float)
        self.masked.show(self._blend(presence))
        text, found = self.read(presence)
        self.reading.value = f"<b>{html.escape(text)}</b>"
        boxes = {"chosen": self._box, "found": found}
        self.masked.set_marks(
            [(self.zoom.box(box), "", look) for look, box in boxes.items() if box]
        )
