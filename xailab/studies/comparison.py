"""Two studies of the same pedestrians, side by side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from ..statistics import mean_with_interval
from .study_result import Study, in_body_order

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """`table` has, for each measure and part, both means and the second minus the first with its
    95% interval, over the pedestrians whom both detect. `found` counts who detects whom.
    """

    table: pd.DataFrame
    found: pd.Series
    studies: tuple[Study, Study]
    names: tuple[str, str]

    def plot(self) -> Figure:
        from ..plots.study import comparison_figure

        return comparison_figure(self)

    def __repr__(self) -> str:
        return f"{self.found.to_string()}\n{self.table.round(3).to_string()}"

    def _repr_html_(self) -> str:
        from ..plots.style import figure_html, table_html

        picture = figure_html(self.plot()) if len(self.table) else ""
        return picture + table_html(self.found.to_frame()) + table_html(self.table)


def compare(study: Study, other: Study, *, names: tuple[str, str] | None = None) -> Comparison:
    """Pair two studies, such as of two detectors or two fills, by pedestrian and part."""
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
    columns = ["measure", "part", "first", "second", "difference", "low", "high", "count"]
    return Comparison(
        pd.DataFrame(rows, columns=columns).set_index(["measure", "part"]),
        pd.Series(
            {name: int(mask.sum()) for name, mask in found.items()}, name="pedestrians"
        ).rename_axis("found by"),
        (study, other),
        names or _names(study, other),
    )


def _names(study: Study, other: Study) -> tuple[str, str]:
    """The first setting that tells the two apart."""
    first, second = (
        {**one.settings["detector"], **one.settings, "detector": None} for one in (study, other)
    )
    for key in first:
        if first[key] != second.get(key) and key != "weights":
            return f"{key} {first[key]}".removeprefix(
                "name "
            ), f"{key} {second.get(key)}".removeprefix("name ")
    return "first", "second"
