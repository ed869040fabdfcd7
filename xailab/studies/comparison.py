"""Two studies of the same pedestrians, side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..statistics import mean_with_interval
from .evaluation import Evaluation
from .study_result import Study
from .study_table import in_body_order

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COLUMNS = ["first", "second", "difference", "low", "high", "count"]
_SHOWN = 20


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Two studies of the same pedestrians.

    Attributes
    ----------
    table : DataFrame
        For each measure and part: both means, and the second minus the first with its 95% interval,
        over the pedestrians whom both detect.
    found : Series
        How many are found by both, by one alone, and by neither.
    disagreements : DataFrame
        Those whom just one finds: their height, both qualities, and the cause of the miss.

    Examples
    --------
    >>> study = xl.run_study(detector, people, folder / "same")
    >>> xl.compare(study, study).found.tolist()
    [6, 0, 0, 0]
    """

    table: pd.DataFrame
    found: pd.Series
    studies: tuple[Study, Study]
    names: tuple[str, str]
    disagreements: pd.DataFrame

    def plot(self) -> Figure:
        from ..plots.study import comparison_figure

        return comparison_figure(self)

    def __repr__(self) -> str:
        return f"{self.found.to_string()}\n{self.table.round(3).to_string()}"

    def _repr_html_(self) -> str:
        from ..plots.style import figure_html, table_html

        picture = figure_html(self.plot()) if len(self.table) else ""
        tables = self.found.to_frame(), self.disagreements[:_SHOWN], self.table
        return picture + "".join(table_html(table) for table in tables if len(table))


def compare(
    study: Study | Evaluation, other: Study | Evaluation, *, names: tuple[str, str] | None = None
) -> Any:
    """Pair two studies by pedestrian and part, or two evaluations by image.

    Parameters
    ----------
    study, other : two of Study, or two of Evaluation
        Such as of two detectors, two fills or two kinds of map.
    names : (str, str), optional
        What figures call two studies. By default the first setting in which they differ.

    Returns
    -------
    Comparison, or DataFrame
        For evaluations, each metric's two means and their difference with its 95% interval.

    Examples
    --------
    >>> first = xl.run_study(detector, people, folder / "inpaint")
    >>> second = xl.run_study(detector, people, folder / "noise", fill="image-noise")
    >>> xl.compare(first, second).names
    ('fill inpaint', 'fill image-noise')
    """
    if isinstance(study, Evaluation) and isinstance(other, Evaluation):
        return _compare_evaluations(study, other)
    if not (isinstance(study, Study) and isinstance(other, Study)):
        raise TypeError("compare takes two studies, or two evaluations.")
    first, second = (one.table[one.table["status"] != "skipped"] for one in (study, other))
    people = pd.merge(
        first.drop_duplicates("pedestrian"), second.drop_duplicates("pedestrian"), on="pedestrian"
    )
    if people.empty:
        raise ValueError("The two studies have no explained pedestrian in common.")
    for column in ("image", "part map"):
        unlike = people["pedestrian"][people[f"{column}_x"] != people[f"{column}_y"]]
        if len(unlike):
            raise ValueError(
                f"The {column} of {unlike.iloc[0]} differs between the studies, so they cannot be "
                "paired. Run both on the same pedestrians at the same level."
            )
    by_first, by_second = people["status_x"] == "detected", people["status_y"] == "detected"
    found = {
        "both": by_first & by_second,
        "first only": by_first & ~by_second,
        "second only": ~by_first & by_second,
        "neither": ~by_first & ~by_second,
    }
    pairs = pd.merge(first, second, on=["pedestrian", "part"])
    pairs = pairs[pairs["pedestrian"].isin(people["pedestrian"][found["both"]])]
    rows = []
    for measure in ("relevance", "share"):
        for part in in_body_order(pairs["part"]):
            group = pairs[pairs["part"] == part].dropna(subset=[f"{measure}_x", f"{measure}_y"])
            before, after = group[f"{measure}_x"], group[f"{measure}_y"]
            change = mean_with_interval(after - before, group["image_x"])
            rows.append([measure, part, before.mean(), after.mean(), *change.values()])
    columns, names = ["measure", "part", *_COLUMNS], names or _names(study, other)
    disagreements = pd.DataFrame(
        {
            "found by": by_first.map({True: names[0], False: names[1]}),
            "height": people["height_x"],
            "first q": people["full_x"],
            "second q": people["full_y"],
            "cause": people["reason_y"].where(by_first, people["reason_x"]),
        }
    ).set_index(people["pedestrian"])[(by_first != by_second).to_numpy()]
    return Comparison(
        pd.DataFrame(rows, columns=columns).set_index(["measure", "part"]),
        pd.Series(
            {name: int(mask.sum()) for name, mask in found.items()}, name="pedestrians"
        ).rename_axis("found by"),
        (study, other),
        names,
        disagreements,
    )


def _compare_evaluations(first: Evaluation, second: Evaluation) -> pd.DataFrame:
    if first.settings["data"]["content"] != second.settings["data"]["content"]:
        raise ValueError("The two evaluations are of different pictures, so they cannot be paired.")
    # Each image's first row is of the method; the baselines follow.
    own = [one.scores().drop_duplicates("image").set_index("image") for one in (first, second)]
    before, after = own[0].align(own[1], join="inner", axis=0)
    rows = {
        metric: [
            before[metric].mean(),
            after[metric].mean(),
            *mean_with_interval(after[metric] - before[metric], before["track"]).values(),
        ]
        for metric in first.metrics
        if metric in second.metrics
    }
    return pd.DataFrame.from_dict(rows, "index", columns=_COLUMNS).rename_axis("metric")


def _names(study: Study, other: Study) -> tuple[str, str]:
    """The first setting that tells the two apart."""
    first, second = (
        {**one.settings["detector"], **one.settings, "detector": None} for one in (study, other)
    )
    for key in first:
        if first[key] != second.get(key) and key not in ("weights", "setup", "segmenter weights"):
            return f"{key} {first[key]}".removeprefix(
                "name "
            ), f"{key} {second.get(key)}".removeprefix("name ")
    return "first", "second"
