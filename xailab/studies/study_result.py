"""The result of `run_study`."""

from __future__ import annotations

import html
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..body.parts import PLAYER_NAMES, name_at
from ..methods.explanation import Explanation
from ..runs.folder import RunFolder
from ..statistics import mean_with_interval
from .pedestrian_runs import read_index, read_pieces

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATUSES = ("detected", "missed", "skipped")
_COLUMNS = (
    "pedestrian", "part", "relevance", "standard error", "share", "status", "reason", "full",
    "hidden", "calls", "height", "occlusion", "truncation", "input", "image", "part map",
)  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """`table` has a row for each pedestrian and visible part, and one for each who was skipped.

    A part's `share` is its relevance over the sum of that pedestrian's absolute relevances.
    """

    table: pd.DataFrame
    settings: dict[str, Any]
    folder: RunFolder

    @classmethod
    def read(cls, folder: RunFolder, index: dict[str, Any] | None = None) -> Study:
        index = index or read_index(folder)
        rows = (
            row for key, piece in read_pieces(folder, index["keys"]) for row in _rows(key, piece)
        )
        return cls(
            pd.DataFrame(rows, columns=_COLUMNS),
            folder.manifest()[1] | {"data": index["data"]},
            folder,
        )

    @property
    def counts(self) -> pd.Series:
        """How many pedestrians were detected, missed and skipped."""
        statuses = self.table.drop_duplicates("pedestrian")["status"]
        return statuses.value_counts().reindex(STATUSES, fill_value=0)

    @property
    def headline(self) -> str:
        return ", ".join(f"{count} {status}" for status, count in self.counts.items())

    def summary(
        self, *, level: int | None = None, heights: Sequence[float] | None = None
    ) -> pd.DataFrame:
        """Each part's mean over the detected pedestrians who show it, with a 95% interval by image.

        A coarser `level` adds up each pedestrian's parts. `heights` are the pixel heights at
        which to split the pedestrians into size bands.
        """
        rows = self._detected_rows()
        if level is not None:
            if level < (self.settings["level"] or 0):
                raise ValueError(
                    f"A study at level {self.settings['level']} cannot show the finer level "
                    f"{level}."
                )
            merged = rows["part"].map(lambda part: name_at(part, level))
            rows = (
                rows.assign(part=merged)
                .groupby(["pedestrian", "image", "height", "part"], as_index=False)[["relevance"]]
                .sum()
            )
        if heights is None:
            return _means_by_part(rows)
        edges = [0, *sorted(heights), np.inf]
        bands = {
            _band_name(low, high): _means_by_part(
                rows[rows["height"].between(low, high, inclusive="left")]
            )
            for low, high in pairwise(edges)
        }
        return pd.concat(bands, names=["height"])

    def behind(self, part: str) -> pd.DataFrame:
        """The detected pedestrians behind one part's mean, the furthest from it first."""
        rows = self._detected_rows()
        rows = rows[rows["part"] == part]
        return rows.sort_values("relevance", key=lambda values: -(values - values.mean()).abs())

    def explanation(self, pedestrian: str) -> Explanation:
        """One pedestrian's result, on a small crop of their picture."""
        if not self.folder.has(pedestrian):
            raise KeyError(f"The study has no pedestrian {pedestrian!r}.")
        piece = self.folder.read(pedestrian)
        if "skipped" in piece:
            raise ValueError(f"{pedestrian} was skipped: {piece['skipped']}")
        return Explanation.from_content(piece["explanation"])

    def plot(self, *, level: int | None = None, heights: Sequence[float] | None = None) -> Figure:
        """The pictogram of mean relevance with its intervals; with `heights`, one for each band."""
        from ..plots.study import study_figure

        return study_figure(self, level, heights)

    def _detected_rows(self) -> pd.DataFrame:
        return self.table[self.table["status"] == "detected"]

    def __repr__(self) -> str:
        return f"{self.headline}\n{self.summary().round(3).to_string()}"

    def _repr_html_(self) -> str:
        from ..plots.style import figure_html, table_html

        picture = figure_html(self.plot()) if self.counts["detected"] else ""
        return f"{picture}<p>{html.escape(self.headline)}</p>{table_html(self.summary())}"


def in_body_order(parts: pd.Series) -> list[str]:
    present = list(parts.unique())
    return [name for name in PLAYER_NAMES if name in present] + [
        name for name in present if name not in PLAYER_NAMES
    ]


def _means_by_part(rows: pd.DataFrame) -> pd.DataFrame:
    groups = dict(list(rows.groupby("part")))
    parts = in_body_order(rows["part"])
    means = [mean_with_interval(groups[part]["relevance"], groups[part]["image"]) for part in parts]
    return pd.DataFrame(means, pd.Index(parts, name="part"), ["mean", "low", "high", "count"])


def _band_name(low: float, high: float) -> str:
    if high == np.inf:
        return f"{low:g} px and up"
    return f"{low:g} to {high:g} px" if low else f"under {high:g} px"


def _rows(key: str, piece: dict[str, Any]) -> Iterator[dict[str, Any]]:
    shares = {name: piece.get(name) for name in ("occlusion", "truncation")}
    about = {"pedestrian": key, "height": piece["height"]}
    about |= {name: np.nan if share is None else share for name, share in shares.items()}
    if "skipped" in piece:
        yield about | {"status": "skipped", "reason": piece["skipped"]}
        return
    result = Explanation.from_content(piece["explanation"])
    about |= {
        "status": "missed" if result.miss else "detected",
        "reason": result.miss or result.regions.note,
        "full": result.full,
        "hidden": result.hidden,
        "calls": result.calls,
        "input": " x ".join(map(str, result.settings.get("input") or ())),
        "image": result.settings["picture"],
        "part map": piece["part map"],
    }
    values, errors = result.estimate.values, result.estimate.errors
    total = np.abs(values).sum() or np.nan
    for part, value, error in zip(result.regions.names, values, errors, strict=True):
        yield about | {
            "part": part,
            "relevance": value,
            "standard error": error,
            "share": value / total,
        }
