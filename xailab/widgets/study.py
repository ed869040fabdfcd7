"""The explorer of a study: from the pictogram to the pedestrians behind one part's mean."""

from __future__ import annotations

import html
from functools import cache

import ipywidgets as ui
from matplotlib.figure import Figure

from ..methods.explanation import Explanation
from ..plots.raster import jpeg, painted_regions
from ..plots.style import centred_colours, png
from ..studies.study_result import Study
from .bars import bars_html
from .frame import Explorer, choice, picture_box, row

_SIDE = 250


class StudyExplorer(Explorer):
    def __init__(self, study: Study) -> None:
        super().__init__()
        self._study, self._summary = study, study.summary()
        self._explanation = cache(study.explanation)
        pictogram = ui.Image(
            value=png(study.plot()), layout={"width": "620px", "max_width": "100%"}
        )
        parts = self._summary["mean"].sort_values(ascending=False)
        self.part = choice(
            "Part",
            [(f"{name} (mean {mean:+.3f})", name) for name, mean in parts.items()],
            width=330,
        )
        self.pedestrian = ui.Select(rows=16, layout={"width": "330px"})
        self.photo, self.map = picture_box(_SIDE, "photo"), picture_box(_SIDE, "map")
        self.bars, self.notes = ui.HTML(), ui.HTML()
        self.on_change(self._show_part, self.part)
        self.on_change(self._show_pedestrian, self.pedestrian)
        chooser = ui.VBox(
            [self.part, ui.HTML("Pedestrians, the furthest from the mean first:"), self.pedestrian]
        )
        self.children = [
            row(pictogram, chooser),
            row(self.photo, self.map, self.bars),
            self.notes,
            self.saving,
            self.message,
        ]
        self._show_part()

    @property
    def result(self) -> Explanation:
        """The chosen pedestrian's."""
        return self._explanation(self.pedestrian.value)

    def figure(self) -> Figure:
        return self._study.plot()

    def _show_part(self) -> None:
        rows = self._study.behind(self.part.value)
        with self.quietly():
            self.pedestrian.options = [
                (f"{value:+.3f}  {key}", key)
                for key, value in zip(rows["pedestrian"], rows["relevance"], strict=True)
            ]
            self.pedestrian.index = 0
        self._show_pedestrian()

    def _show_pedestrian(self) -> None:
        result = self.result
        values = result.estimate.values
        self.photo.value = jpeg(result.picture)
        self.map.value = jpeg(
            painted_regions(
                result.picture, result.regions.labels, centred_colours(values).to_rgba(values)
            )
        )
        self.bars.value = bars_html(values, result.estimate.errors, result.regions.names)
        self.notes.value = html.escape(
            " ".join([f"{self.pedestrian.value}, {result.headline}.", *result.notes])
        )
