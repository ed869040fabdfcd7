"""The result of `evaluate_cam`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..checks import check_choice
from ..methods.mapping import BLOB
from ..metrics.maps import adcc
from ..metrics.table import LOWER_IS_BETTER
from ..runs.files import PathLike, write_archive
from ..runs.folder import RunFolder
from ..statistics import mean_with_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST = ("accuracy", "pointing game", "IoU", "share in box", "grid pointing game")
_LAST = ("similarity after randomising", "blank")
_NOT_METRICS = ("image", "track", "map", "label", "predicted", "probability")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The scores of several kinds of map on a data set, from `evaluate_cam`.

    Attributes
    ----------
    rows : DataFrame
        One row for each image and map. `table`, `intervals` and `differences` summarise them.
    settings : dict

    Examples
    --------
    >>> evaluation = xl.evaluate_cam(classifier, signs, folder / "scores", metrics=["gap"])
    >>> evaluation.differences().loc[("gap", "Shapley-CAM")].index.tolist()
    ['mean', 'low', 'high', 'count']
    """

    rows: pd.DataFrame
    settings: dict[str, Any]

    lower_is_better = LOWER_IS_BETTER

    @classmethod
    def read(cls, folder: RunFolder) -> Evaluation:
        settings = folder.manifest()[1]
        keys = map(str, range(0, settings["data"]["images"], settings["piece size"]))
        pieces = [pd.DataFrame(folder.read(key)) for key in keys if folder.has(key)]
        if not pieces:
            raise ValueError(f"{folder.path} holds no scores yet.")
        return cls(
            pd.concat(pieces).sort_values("image", kind="stable", ignore_index=True), settings
        )

    @property
    def metrics(self) -> list[str]:
        """The metrics' names, in the order of the tables."""
        between = (name for name in self.rows if name not in (*_FIRST, *_LAST, *_NOT_METRICS))
        known = self.scores().dropna(axis=1, how="all")
        return [name for name in (*_FIRST, *between, *_LAST) if name in known]

    @property
    def table(self) -> pd.DataFrame:
        """The mean of each metric (rows) for each map (columns)."""
        metrics = self.metrics
        means = self.scores().groupby("map", sort=False)[metrics].mean()
        if {"ADCC", "coherency", "complexity", "average drop"} <= set(metrics):
            of_means = adcc(means["coherency"], means["complexity"], means["average drop"])
            means.insert(metrics.index("ADCC") + 1, "ADCC of the means", of_means)
        return means.T.rename_axis(index="metric", columns=None)

    @property
    def intervals(self) -> pd.DataFrame:
        """Each mean with its 95% interval, from resampling whole tracks."""
        rows = [
            {"map": name, "metric": metric, **mean_with_interval(group[metric], group["track"])}
            for name, group in self.scores().groupby("map", sort=False)
            for metric in self.metrics
        ]
        return pd.DataFrame(rows)

    def differences(self, against: str = BLOB) -> pd.DataFrame:
        """Each map's lead over another, paired by image, with its 95% interval.

        Parameters
        ----------
        against : str
            A column of `table`. By default the narrow blob, which never sees the model.
        """
        maps = {
            str(name): rows.set_index("image")
            for name, rows in self.rows.groupby("map", sort=False)
        }
        base = maps.pop(check_choice("against", against, maps))
        leads = {
            (metric, name): mean_with_interval(rows[metric] - base[metric], base["track"])
            for metric in sorted(set(self.metrics) - {"accuracy"})
            for name, rows in sorted(maps.items())
        }
        return pd.DataFrame.from_dict(leads, "index").rename_axis(["metric", "map"])

    def plot(self) -> Figure:
        """Draw each metric's means and intervals, for the methods and the baselines."""
        from ..plots.classifier import metric_bars

        return metric_bars(self)

    def save(self, path: PathLike) -> None:
        """Write one file, which `xl.load` opens."""
        rows = self.rows.to_dict("list")
        write_archive(path, "evaluation", {"rows": rows, "settings": self.settings})

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Evaluation:
        return cls(pd.DataFrame(content["rows"]), content["settings"])

    def scores(self) -> pd.DataFrame:
        """`rows`, with a column for accuracy."""
        if "label" not in self.rows:
            return self.rows
        correct = (self.rows["label"] == self.rows["predicted"]).astype(np.float64)
        return self.rows.assign(accuracy=correct.where(self.rows["label"] >= 0))

    def __repr__(self) -> str:
        return self.table.round(3).to_string()

    def _repr_html_(self) -> str:
        from ..plots.style import table_html

        return table_html(self.table)
