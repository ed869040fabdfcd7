"""The result of `run_study` on a detector."""

from __future__ import annotations

import html
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..body.parts import name_at
from ..checks import check_choice
from ..methods.explanation import Explanation
from ..methods.losses import HALVES
from ..runs.files import PathLike
from ..runs.folder import RunFolder
from .findings import Finding, detector_findings
from .misses import groups_of, rates_by
from .pedestrian_runs import read_index, read_pieces
from .study_table import COLUMNS, OF_PARTS, in_body_order, means_by_part, study_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STATUSES = ("detected", "missed", "skipped")
Status = Literal["detected", "missed"]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What a detector finds and misses in a data set, and which parts it rests on.

    Attributes
    ----------
    table : DataFrame
        A row for each pedestrian and visible part, and one for each who was skipped. `share` is
        the relevance over the sum of that pedestrian's absolute relevances, and `lost` says whether
        hiding the part alone loses the detection.
    settings : dict
    folder : RunFolder

    Examples
    --------
    >>> study = xl.run_study(detector, people, folder / "study")
    >>> study.headline
    '6 detected, 0 missed, 0 skipped'
    >>> study.report(folder / "audit.html")
    """

    table: pd.DataFrame
    settings: dict[str, Any]
    folder: RunFolder

    @classmethod
    def read(cls, folder: RunFolder, index: dict[str, Any] | None = None) -> Study:
        index = index or read_index(folder)
        table = study_table(read_pieces(folder, index["keys"]))
        return cls(table, folder.manifest()[1] | {"data": index["data"]}, folder)

    @property
    def people(self) -> pd.DataFrame:
        """A row for each pedestrian: status, cause of a miss, q, size and your own columns."""
        rows = self.table.drop_duplicates("pedestrian").drop(columns=list(OF_PARTS))
        return rows.set_index("pedestrian").assign(missed=lambda rows: rows["status"] == "missed")

    @property
    def counts(self) -> pd.Series:
        """How many pedestrians were detected, missed and skipped."""
        return self.people["status"].value_counts().reindex(STATUSES, fill_value=0)

    @property
    def headline(self) -> str:
        return ", ".join(f"{count} {status}" for status, count in self.counts.items())

    @property
    def has_parts(self) -> bool:
        """Whether a region's name means the same on everyone, as a superpixel's does not."""
        return not self.table["part"].dropna().astype(str).str.startswith("superpixel ").any()

    @property
    def noun(self) -> str:
        return "pedestrians" if self.has_parts else "objects"

    @property
    def causes(self) -> pd.Series:
        """How many misses have each cause."""
        people = self.people
        return people["reason"][people["missed"]].value_counts().rename_axis("cause")

    @property
    def findings(self) -> list[Finding]:
        """The groups that are missed more than others, and the parts that are needed."""
        losses = self._losses() if self.has_parts else self._losses()[:0]
        return detector_findings(self._explained(), self.factors, losses, self.noun)

    @property
    def factors(self) -> list[str]:
        """The columns by which misses are counted: those that the data set gives, and yours."""
        own = (name for name in self.table if name not in COLUMNS)
        names = ["height", "occlusion", "truncation", *map(str, own)]
        return [name for name in names if self._explained()[name].notna().any()]

    def with_columns(
        self, **columns: Mapping[str, Any] | pd.Series | Callable[[str], Any]
    ) -> Study:
        """The same study with more to split it by, such as day or night.

        Parameters
        ----------
        **columns : mapping, Series or function
            From a pedestrian's key to their value. Those without one count as "unknown".
        """
        keys, added = self.table["pedestrian"], {}
        for name, values in columns.items():
            if name in (*COLUMNS, "missed"):
                raise ValueError(f"A study has a column {name!r} already; choose another name.")
            added[name] = keys.map(values)
            if len(keys) and added[name].isna().all():
                raise ValueError(f"{name} has a value for no key; the keys look like {keys[0]!r}.")
        return replace(self, table=self.table.assign(**added))

    def miss_rates(
        self, by: str | None = None, edges: Sequence[float] | None = None
    ) -> pd.DataFrame:
        """The share that is missed in each group, with a 95% interval by picture.

        Parameters
        ----------
        by : str, optional
            One of `factors`. By default everyone, and then all of those.
        edges : sequence of float, optional
            Where to cut that column. By default at its quartiles.
        """
        people = self._explained()
        if by is not None:
            groups = groups_of(people[check_choice("by", by, self.factors)], edges)
            return rates_by(people, "missed", groups).rename_axis(by)
        tables = {"all": rates_by(people, "missed", pd.Series(self.noun, people.index))}
        tables |= {name: self.miss_rates(name) for name in self.factors}
        return pd.concat(tables, names=["by", "group"])

    def loss_rates(self) -> pd.DataFrame:
        """How often hiding each part, or half of the body, loses a detection, with intervals."""
        rows = self._losses()
        rows = rows if self.has_parts else rows[rows["part"].isin(HALVES)]
        parts = rows["part"].astype(pd.CategoricalDtype(in_body_order(rows["part"])))
        return rates_by(rows, "lost", parts).rename_axis("hidden")

    def summary(
        self,
        *,
        level: int | None = None,
        heights: Sequence[float] | None = None,
        status: Status = "detected",
    ) -> pd.DataFrame:
        """Each part's mean relevance over those who show it, with a 95% interval by picture.

        Parameters
        ----------
        level : int, optional
            A coarser level adds up each pedestrian's parts.
        heights : sequence of float, optional
            The pixel heights at which to split the pedestrians into size bands.
        status : {"detected", "missed"}
        """
        rows = self._with_status(status)
        if level is not None:
            if level < (self.settings["level"] or 0):
                raise ValueError(
                    f"A study at level {self.settings['level']} cannot show the finer level "
                    f"{level}."
                )
            merged = rows.assign(part=rows["part"].map(lambda part: name_at(part, level)))
            each = merged.groupby(["pedestrian", "image", "height", "part"], sort=False)
            rows = each[["relevance"]].sum().reset_index()
        if heights is None:
            return means_by_part(rows)
        bands = rows.groupby(groups_of(rows["height"], heights), observed=False)
        return pd.concat({name: means_by_part(some) for name, some in bands}, names=["height"])

    def mean_map(self, status: Status = "detected") -> NDArray[np.float64]:
        """The mean relevance at each place in and around the box, for any class.

        Parameters
        ----------
        status : {"detected", "missed"}

        Returns
        -------
        (48, 48) array
            See `Explanation.over_box`.
        """
        keys = self._with_status(status)["pedestrian"].unique()
        if not len(keys):
            raise ValueError(f"There is nothing to average: {self.headline}.")
        return np.asarray(sum(self.explanation(key).over_box() for key in keys)) / len(keys)

    def behind(self, part: str) -> pd.DataFrame:
        """The detected pedestrians behind one part's mean, the furthest from it first."""
        rows = self._with_status("detected")
        rows = rows[rows["part"] == part]
        return rows.sort_values("relevance", key=lambda values: -(values - values.mean()).abs())

    def explanation(self, pedestrian: str) -> Explanation:
        """One pedestrian's result, by their key, on a small crop of their picture."""
        if not self.folder.has(pedestrian):
            raise KeyError(f"The study has no pedestrian {pedestrian!r}.")
        piece = self.folder.read(pedestrian)
        if "skipped" in piece:
            raise ValueError(f"{pedestrian} was skipped: {piece['skipped']}")
        return Explanation.from_content(piece["explanation"])

    def plot(
        self,
        *,
        level: int | None = None,
        heights: Sequence[float] | None = None,
        status: Status | None = None,
    ) -> Figure:
        """Draw the pictogram of mean relevance with its intervals, or the mean map over the box.

        Parameters
        ----------
        level, heights, status
            As in `summary`. By default the detected, or the missed if that is everyone.
        """
        from ..plots.study import mean_map_figure, study_figure

        status = status or ("detected" if self.counts["detected"] else "missed")
        return (
            study_figure(self, level, heights, status)
            if self.has_parts
            else mean_map_figure(self, status)
        )

    def report(self, path: PathLike, *, photos: bool = True) -> None:
        """Write one self-contained HTML page: findings, figures, examples and settings.

        Parameters
        ----------
        path : path
        photos : bool
            False leaves out the pictures and their names, for data that may not be shared.
        """
        from .detector_report import detector_page

        detector_page(self, photos).write(path)

    def _explained(self) -> pd.DataFrame:
        people = self.people
        return people[people["status"] != "skipped"]

    def _with_status(self, status: str) -> pd.DataFrame:
        return self.table[self.table["status"] == check_choice("status", status, STATUSES[:2])]

    def _losses(self) -> pd.DataFrame:
        people = self.table.drop_duplicates("pedestrian")
        columns = ["pedestrian", "image", "part", "lost"]
        halves = (people.assign(part=one, lost=people[f"lost without the {one}"]) for one in HALVES)
        rows = pd.concat([some[columns] for some in (self.table, *halves)], ignore_index=True)
        return rows.dropna(subset=["lost"]).astype({"lost": bool})

    def __repr__(self) -> str:
        means = [self.summary().round(3).to_string()] if self.has_parts else []
        return "\n".join([self.headline, *(one.text for one in self.findings), *means])

    def _repr_html_(self) -> str:
        from ..plots.style import NO_MATHS, figure_html, table_html

        picture = figure_html(self.plot()) if len(self._explained()) else ""
        lines = [self.headline, *(one.text for one in self.findings)]
        words = "".join(f'<p class="{NO_MATHS}">{html.escape(line)}</p>' for line in lines)
        return picture + words + table_html(self.summary() if self.has_parts else self.miss_rates())
