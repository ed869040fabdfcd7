"""The result of `evaluate_cam`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..metrics.maps import adcc
from ..runs.files import PathLike, write_archive
from ..runs.folder import RunFolder
from ..statistics import mean_with_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PIECE_SIZE = 64
_FIRST = ("accuracy", "pointing game", "IoU", "share in box", "grid pointing game")
_LAST = ("similarity after randomising", "blank")
_NOT_METRICS = ("image", "track", "map", "label", "predicted", "probability")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """`rows` has one row for each image and map; `table` and `intervals` summarise them."""

    rows: pd.DataFrame
    settings: dict[str, Any]

    @classmethod
    def read(cls, folder: RunFolder) -> Evaluation:
        settings = folder.manifest()[1]
        keys = map(str, range(0, settings["data"]["images"], PIECE_SIZE))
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
        return [*_FIRST, *between, *_LAST]

    @property
    def table(self) -> pd.DataFrame:
        """The mean of each metric (rows) for each map (columns)."""
        means = self.scores().groupby("map", sort=False)[self.metrics].mean()
        of_means = adcc(means["coherency"], means["complexity"], means["average drop"])
        means.insert(self.metrics.index("ADCC") + 1, "ADCC of the means", of_means)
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

    def plot(self) -> Figure:
        from ..plots.classifier import metric_bars

        return metric_bars(self)

    def save(self, path: PathLike) -> None:
        rows = self.rows.to_dict("list")
        write_archive(path, "evaluation", {"rows": rows, "settings": self.settings})

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Evaluation:
        return cls(pd.DataFrame(content["rows"]), content["settings"])

    def scores(self) -> pd.DataFrame:
        """`rows`, with a column for accuracy."""
        correct = self.rows["label"] == self.rows["predicted"]
        return self.rows.assign(accuracy=correct.astype(np.float64))

    def __repr__(self) -> str:
        return self.table.round(3).to_string()

    def _repr_html_(self) -> str:
        from ..plots.style import table_html

        return table_html(self.table)
