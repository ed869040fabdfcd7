"""Figures of rates, and of what each class rests on."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .style import BLUE, caption, heat_colours, panels, show_picture, styled

if TYPE_CHECKING:
    from ..studies.classifier_study import ClassifierStudy

_MOST_CLASSES, _COLUMNS = 48, 8


@styled
def rates_figure(rates: pd.DataFrame, title: str) -> Figure:
    """Shares with their 95% intervals. A hollow dot has too few behind it for one.

    Parameters
    ----------
    rates : DataFrame
        From `Study.miss_rates` or `Study.loss_rates`.
    title : str

    Returns
    -------
    Figure

    Examples
    --------
    >>> study = xl.run_study(detector, people, folder / "rates")
    >>> figure = xl.plots.rates_figure(study.miss_rates(), "Missed")
    """
    figure, ((axes,),) = panels(1, 1, 7, 0.6 + 0.24 * len(rates))
    names = (": ".join(name) if isinstance(name, tuple) else name for name in rates.index)
    labels = [f"{name} (n = {count})" for name, count in zip(names, rates["count"], strict=True)]
    places, faces = range(len(rates)), ["white" if pd.isna(low) else BLUE for low in rates["low"]]
    axes.hlines(places, rates["low"], rates["high"], color=BLUE)
    axes.scatter(rates["rate"], places, 22, faces, edgecolors=BLUE, zorder=3, clip_on=False)
    axes.set_yticks(places, labels)
    axes.set(xlim=(0, 1), ylim=(len(rates) - 0.5, -0.5), title=title)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", alpha=0.3)
    caption(figure, "Lines are 95% intervals. A hollow dot has too few pictures for one.")
    return figure


@styled
def class_maps_figure(study: ClassifierStudy) -> Figure:
    if not study.labels:
        raise ValueError(f"There is nothing to draw: {study.headline}.")
    maps = {name: study.mean_map(name) for name in list(study.labels)[:_MOST_CLASSES]}
    columns = min(len(maps), _COLUMNS)
    figure, grid = panels(-(-len(maps) // columns), columns, max(1.25, 4 / columns), 1.6)
    colours = heat_colours(max(one.max() for one in maps.values()) or 1)
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, (name, one) in zip(grid.flat, maps.items(), strict=False):
        show_picture(axes, colours.to_rgba(one), name, wrap=15)
        axes.title.set_fontsize(8)
    figure.colorbar(
        colours, ax=grid, shrink=min(0.8, 2 / len(grid)), label="mean map", panchor=False
    )
    settings = study.settings
    first = f"The first {len(maps)} classes. " if len(maps) < len(study.labels) else ""
    caption(
        figure,
        f"{first}{settings['data']['name']}: {study.headline}. {settings['model']['name']} at "
        f"{settings['input size'][0]} px, {settings['map']['computed in']}, method "
        f"{settings['map']['method']} on up to {settings['per class']} pictures a class.",
    )
    return figure
