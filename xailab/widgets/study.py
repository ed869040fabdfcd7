"""The explorer of a study: from a finding, a group, a part or a class to its examples."""

from __future__ import annotations

import html
from typing import Any

import ipywidgets as ui
import numpy as np
from matplotlib.figure import Figure

from ..plots.pictogram import pictogram_labels
from ..plots.raster import painted_regions
from ..runs.files import save_table
from ..studies.classifier_study import ClassifierStudy
from ..studies.study_result import Study
from .controls import Canvas, PartList
from .examples import ClassifierExamples, DetectorExamples
from .frame import Explorer, Files, help_text, row, scale_html

_SIZE = 215, 250


class StudyExplorer(Explorer):
    def __init__(self, study: Study | ClassifierStudy) -> None:
        super().__init__()
        self._study = study
        self._source: Any = (
            DetectorExamples(study) if isinstance(study, Study) else ClassifierExamples(study)
        )
        groups = self._source.groups()
        if not groups:
            raise ValueError(f"There is nothing to explore: {study.headline}.")
        lists: Any = {
            "rows": 15,
            "layout": {"width": "320px"},
            "style": {"description_width": "65px"},
        }
        self.group = ui.Select(
            options=[(one.title, one) for one in groups], description="Group", **lists
        )
        self.example = ui.Select(description="Examples", **lists)
        self.photo, self.map = Canvas("The example", _SIZE), Canvas("Its map", _SIZE)
        self.parts = PartList(editable=False, layout={"max_width": "100%"})
        self.about, self.notes = ui.HTML(layout={"min_height": "2.8em"}), ui.HTML()
        self.on_change(self._show_group, self.group)
        self.on_change(self._show_example, self.example)
        self.children = [
            help_text(f"{study.headline}. Click a finding, a group or a part for its examples."),
            row(*self._pictogram(), self.group, self.example),
            self.about,
            row(self.photo, self.map, self.parts),
            self.notes,
            ui.HTML(scale_html(self._source.colours, self._source.meaning)),
            self.message,
            self.saving,
        ]
        self._show_group()

    @property
    def result(self) -> Study | ClassifierStudy:
        return self._study

    def figure(self) -> Figure:
        return self._study.plot()

    def files(self) -> Files:
        return {
            ".html": self._study.report,
            ".csv": lambda path: save_table(self._study.table, path),
        }

    def _pictogram(self) -> list[Canvas]:
        study = self._study
        if not (isinstance(study, Study) and study.has_parts and study.counts["detected"]):
            return []
        means = study.summary()["mean"]
        labels = pictogram_labels(list(means.index), study.settings["level"])
        if labels.max() < 0:
            return []

        def choose(_: str, index: int) -> None:
            self.group.label = means.index[index]

        self.pictogram = self.canvas("Mean relevance of each part", (170, 270), choose)
        ground = np.full((*labels.shape, 3), 255, np.uint8)
        self.pictogram.show(
            painted_regions(ground, labels, self._source.colours.to_rgba(means.to_numpy()))
        )
        self.pictogram.set_regions(labels)
        self.pictogram.tips = [f"{part}: {mean:+.3f}" for part, mean in means.items()]
        return [self.pictogram]

    def _show_group(self) -> None:
        self.about.value = html.escape(self.group.value.text)
        with self.quietly():
            self.example.options = self.group.value.examples
            self.example.index = 0
        self._show_example()

    def _show_example(self) -> None:
        view = self._source.view(self.example.value)
        self.photo.show(view.picture)
        self.photo.set_marks([(view.box, "", "chosen")] if view.box else [])
        self.map.show(view.painted)
        self.notes.value = html.escape(view.text)
        if result := view.explanation:
            self.parts.set_parts(result.regions.names)
            self.parts.show(result.estimate, self._source.colours)
            self.map.set_regions(result.regions.labels)
            self.map.tips = [f"{name}: {value:+.3f}" for name, value in result.values.items()]
