"""The convergence figure."""

from __future__ import annotations

from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from .relevance import part_colours
from .style import SERIES, caption, describe, panels, styled

if TYPE_CHECKING:
    from ..studies.convergence import Convergence


@styled
def convergence_figure(result: Convergence) -> Figure:
    """A row for each level and fill: every method's mean values, then the methods' errors."""
    if result.table.empty:
        raise ValueError(
            f"There is nothing to draw: every pedestrian was left out ({result.left_out})."
        )
    methods, errors = result.settings["methods"], result.errors
    games = list(result.means.groupby(level=["level", "fill"], sort=False))
    counts = result.table.groupby(["level", "fill", "part"])["pedestrian"].nunique()
    figure, grid = panels(len(games), len(methods) + 1, 3.3, 2.5)
    for row, ((level, fill), means) in zip(grid, games, strict=True):
        curves = means["relevance"].droplevel(["level", "fill"])
        own_errors = errors.xs(level).xs(fill)
        measure = (
            "true error" if own_errors["true error"].notna().any() else "distance from own final"
        )
        for axes, method, colour in zip(row, methods, SERIES * 2, strict=False):
            by_part = curves.xs(method).unstack()[curves.index.unique("part")]
            for part, part_colour in zip(by_part, part_colours(by_part.shape[1]), strict=True):
                label = f"{part} (n = {counts[level, fill, part]})"
                axes.plot(by_part[part], ".-", color=part_colour, label=label)
            axes.sharey(row[0])
            axes.set_title(f"{method}: level {level}, {fill}")
            row[-1].plot(own_errors.xs(method)[measure], ".-", color=colour, label=method)
        row[0].set_ylabel("mean relevance")
        row[-2].legend(fontsize=6.5, loc="center left", bbox_to_anchor=(1, 0.5), labelspacing=0.2)
        row[-1].set(title=f"{measure} (relative L2)", ylim=(0, None))
        row[-1].legend(fontsize=8)
        for axes in row:
            axes.set_xscale("log", base=2)
            axes.set_xticks(by_part.index, map(str, by_part.index), fontsize=7.5)
            axes.xaxis.set_minor_locator(NullLocator())
            axes.grid(alpha=0.3)
    for axes in grid[-1]:
        axes.set_xlabel("samples")
    people = result.table["pedestrian"].nunique()
    caption(
        figure,
        f"{result.settings['data']}: {people} pedestrians, {len(result.left_out)} left out. "
        f"{describe(result.settings)}.",
    )
    return figure
