"""Figures of whole studies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from ..body.parts import PLAYER_NAMES
from .pictogram import draw_pictogram
from .style import SERIES, caption, centred_colours, describe, panels, styled

if TYPE_CHECKING:
    from ..studies.comparison import Comparison
    from ..studies.study_result import Status, Study


@styled
def study_figure(
    study: Study, level: int | None, heights: Sequence[float] | None, status: Status
) -> Figure:
    summary = study.summary(level=level, heights=heights, status=status)
    if summary.empty:
        raise ValueError(f"There is nothing to draw: {study.headline}.")
    groups: dict[str, pd.DataFrame] = {status: summary}
    if heights is not None:
        groups = {
            str(band): rows.droplevel(0) for band, rows in summary.groupby(level=0, sort=False)
        }
    titles = {name: f"{name}\n(n = {rows['count'].max()})" for name, rows in groups.items()}
    level = study.settings["level"] if level is None else level
    figure, (last,) = _pictograms(
        {titles[name]: rows["mean"] for name, rows in groups.items()}, level, 1
    )
    _intervals(last, groups, "mean")
    last.set_title("Mean relevance, 95% interval")
    caption(figure, _described(study))
    return figure


@styled
def mean_map_figure(study: Study, status: Status) -> Figure:
    means = study.mean_map(status)
    figure, ((axes,),) = panels(1, 1, 5.4, 4)
    colours, reach = centred_colours(means), (-0.1, 1.1)
    axes.imshow(colours.to_rgba(means), extent=(*reach, *reach[::-1]))
    axes.add_patch(Rectangle((0, 0), 1, 1, fill=False))
    axes.set(title=f"{status} (n = {study.counts[status]}), each stretched to the box")
    axes.set_axis_off()
    figure.colorbar(colours, ax=axes, label="mean relevance, for an area as large as the box")
    caption(figure, _described(study))
    return figure


def _described(study: Study) -> str:
    settings = study.settings
    return (
        f"{settings['data']}: {study.headline}. {describe(settings, study.table['input'])}, "
        f"method {settings['method']}, up to {study.table['calls'].max():.0f} calls each."
    )


@styled
def comparison_figure(comparison: Comparison) -> Figure:
    if comparison.table.empty:
        raise ValueError("There is nothing to draw: no pedestrian is detected in both studies.")
    (first, second), settings = comparison.names, comparison.studies[0].settings
    relevance = comparison.table.xs("relevance")
    means = {f"A: {first}": relevance["first"], f"B: {second}": relevance["second"]}
    figure, rest = _pictograms(means, settings["level"], 2)
    for axes, measure in zip(rest, ("relevance", "share"), strict=True):
        _intervals(axes, {"": comparison.table.xs(measure)}, "difference")
        axes.set_title(f"B - A in {measure}, 95% interval")
    found = ", ".join(f"{name} {count}" for name, count in comparison.found.items())
    described = (
        f"{letter}: {describe(one.settings, one.table['input'])}"
        for letter, one in zip("AB", comparison.studies, strict=True)
    )
    caption(figure, f"{settings['data']}, found by {found}. {'. '.join(described)}.")
    return figure


@styled
def sweep_figure(table: pd.DataFrame) -> Figure:
    """Draw each measure across the points of a sweep.

    Parameters
    ----------
    table : DataFrame
        With the columns point, measure and value.

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = xl.plots.sweep_figure(pd.DataFrame({"point": ["a"], "measure": "q", "value": 0.9}))
    """
    series = {
        str(point): rows.set_index("measure")[["value"]]
        for point, rows in table.groupby("point", sort=False)
    }
    figure, ((axes,),) = panels(1, 1, 8, 1.5 + 0.3 * table["measure"].nunique())
    _intervals(axes, series, "value")
    return figure


def _pictograms(means: Mapping[str, pd.Series], level: int, more: int) -> tuple[Figure, list[Axes]]:
    """A pictogram for each set of means on one colour scale, and `more` empty axes beside them."""
    # Only body parts can be drawn on a body.
    means = {title: one for title, one in means.items() if one.index.isin(PLAYER_NAMES).any()}
    widths = [4.2 if level == 0 else 2.2] * len(means) + [4.0] * more
    figure, (row,) = panels(
        1, len(widths), (sum(widths) + 1) / len(widths), 4.6, width_ratios=widths
    )
    if not means:
        return figure, list(row)
    colours = centred_colours(
        pd.concat([one[one.index.isin(PLAYER_NAMES)] for one in means.values()])
    )
    for axes, (title, values) in zip(row, means.items(), strict=False):
        draw_pictogram(axes, values, colours, level)
        axes.set_title(title)
    figure.colorbar(colours, ax=row[len(means) - 1], shrink=0.6, label="mean relevance")
    return figure, list(row[len(means) :])


def _intervals(axes: Axes, series: Mapping[str, pd.DataFrame], column: str) -> None:
    """A dot for each row's `column`, with its `low`, `high` and `count` where it has them."""
    names = list(dict.fromkeys(name for rows in series.values() for name in rows.index))
    dots = []
    for index, rows in enumerate(series.values()):
        centre, low, high = rows.reindex(columns=[column, "low", "high"]).to_numpy(float).T
        places = np.array([names.index(name) for name in rows.index]) + 0.7 * (
            (index + 0.5) / len(series) - 0.5
        )
        colour, marker = SERIES[index % len(SERIES)], "osD^vP*"[index % 7]
        axes.hlines(places, low, high, color=colour)
        dots += axes.plot(centre, places, marker, color=colour, markersize=4)
    # A part that few people have can top the chart, so each says on how many it rests.
    counts = [rows["count"] for rows in series.values() if "count" in rows]
    sizes = (", ".join(str(count.get(name, 0)) for count in counts) for name in names)
    labels = [f"{name} (n = {n})" if n else name for name, n in zip(names, sizes, strict=True)]
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.axvline(0, color="#555555", linewidth=0.8)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", alpha=0.3)
    if len(series) > 1:
        axes.legend(dots, list(series), fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
