"""Figures of pixel maps."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import NullFormatter

from ..images.boxes import window
from ..images.reading import Picture
from .raster import heat_overlay
from .style import (
    BLUE,
    GREY,
    ORANGE,
    caption,
    describe_evaluation,
    heat_colours,
    panels,
    show_picture,
    styled,
)

if TYPE_CHECKING:
    from ..methods.saliency import Saliency
    from ..studies.evaluation import Evaluation

_show = partial(show_picture, wrap=25)
_MAX_MAPS = 24
_COLUMNS = 6


@styled
def saliency_maps(saliency: Saliency, curves: pd.DataFrame | None = None) -> Figure:
    """The first maps, each under its picture, and perhaps above its curves."""
    count, parts = min(len(saliency.maps), _MAX_MAPS), 2 if curves is None else 3
    columns = min(count, _COLUMNS)
    figure, grid = panels(parts * -(-count // columns), columns, max(2.3, 4 / columns), 2.0)
    for axes in grid.flat:
        axes.set_axis_off()
    for index in range(count):
        row, column = divmod(index, columns)
        cells = grid[parts * row : parts * (row + 1), column]
        _picture(cells[0], saliency, index)
        _overlay(cells[1], saliency, index, "")
        if curves is not None:
            _curves(cells[2], curves[curves["map"] == index], saliency)
    first = f", first {count} maps" if count < len(saliency.maps) else ""
    _finish(figure, grid, saliency, saliency.description + first)
    return figure


@styled
def method_grid(results: Sequence[Saliency]) -> Figure:
    """A column for each result and a row for each of their common targets.

    Parameters
    ----------
    results : sequence of Saliency

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = xl.plots.method_grid([xl.shapley_cam(classifier, photo, [0, 1])])
    """
    first = results[0]
    figure, grid = panels(len(first.maps), len(results) + 1, 1.9, 2.05)
    for index, row in enumerate(grid):
        _picture(row[0], first, index)
        for axes, result in zip(row[1:], results, strict=True):
            _overlay(axes, result, index, "" if index else result.title)
    layers = dict.fromkeys(one.settings["layer"] for one in results if one.settings["layer"])
    _finish(figure, grid, first, f"Maps, with CAMs at {', '.join(layers)}," if layers else "Maps")
    return figure


@styled
def side_by_side(results: Sequence[Saliency], opacity: float) -> Figure:
    """The first map of each result."""
    figure, grid = panels(1, len(results), 3.4, 3.6)
    for axes, one in zip(grid[0], results, strict=True):
        _show(axes, heat_overlay(one.pictures[0], one.maps[0], opacity))
        axes.set_title(
            "\n".join(textwrap.fill(line, 38) for line in (one.caption(0), one.description))
        )
    _finish(figure, grid, results[0], "Maps")
    return figure


@styled
def scene_maps(saliency: Saliency, references: Mapping[int, Picture]) -> Figure:
    """A row for each picture: the picture, then for each target its reference picture and map.

    Parameters
    ----------
    saliency : Saliency
    references : mapping
        From class indices to pictures.

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = xl.plots.scene_maps(xl.shapley_cam(classifier, photo, 0), {0: photo})
    """
    each = len(saliency.maps) // len(saliency.pictures)
    figure, grid = panels(
        len(saliency.pictures), 1 + 2 * each, 1.8, 1.85, width_ratios=[1, *[0.55, 1] * each]
    )
    for place, row in enumerate(grid):
        _show(row[0], saliency.pictures[place])
        for turn, index in enumerate(np.flatnonzero(saliency.image_indices == place).tolist()):
            _show(row[1 + 2 * turn], references[int(saliency.targets[index])])
            _overlay(row[2 + 2 * turn], saliency, index, saliency.caption(index))
    _finish(figure, grid, saliency, saliency.description)
    return figure


@styled
def ranking_figure(evaluation: Evaluation, costs: Mapping[str, float]) -> Figure:
    """Each method's lead over the blob against its cost, on two metrics.

    Parameters
    ----------
    evaluation : Evaluation
        With the metrics "gap" and "ROAD".
    costs : mapping
        From `map_costs`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> scores = xl.evaluate_cam(classifier, signs, folder / "rank", metrics=["gap", "ROAD"])
    >>> figure = xl.plots.ranking_figure(scores, xl.map_costs(classifier, photo, ["shapley"]))
    """
    leads = evaluation.differences()
    order = leads.loc["gap"].loc[list(costs)].sort_values("mean").index
    figure, (row,) = panels(1, 3, 3.3, 0.9 + 0.24 * len(order), sharey=True)
    for axes, metric in zip(row, ("gap", "ROAD"), strict=False):
        rows = leads.loc[metric].loc[order]
        axes.axvline(0, color=GREY, linewidth=1)
        axes.hlines(order, rows["low"], rows["high"], color=BLUE)
        axes.plot(rows["mean"], order, "o", color=BLUE)
        axes.set(title=f"{metric}: lead over the blob", xlabel="higher is better")
    bars = row[2].barh(order, [costs[name] for name in order], color=GREY, log=True)
    row[2].bar_label(bars, fmt="{:.3g}", padding=3)
    row[2].set(title="cost", xlabel="time, in plain passes", xlim=(0.5, 4 * max(costs.values())))
    row[2].xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    caption(figure, f"{describe_evaluation(evaluation)} Lines are paired 95% intervals.")
    return figure


def _picture(axes: Axes, saliency: Saliency, index: int) -> None:
    _show(axes, saliency.pictures[saliency.image_indices[index]], saliency.caption(index))
    if saliency.subjects:
        x0, y0, x1, y1 = saliency.subjects[index].box
        axes.add_patch(Rectangle((x0 - 0.5, y0 - 0.5), x1 - x0, y1 - y0, fill=False, color=ORANGE))


def _overlay(axes: Axes, saliency: Saliency, index: int, title: str) -> None:
    picture = saliency.pictures[saliency.image_indices[index]]
    _show(axes, heat_overlay(picture, saliency.maps[index]), title)
    if saliency.subjects:
        # A distant object would be a speck in the whole frame.
        x0, y0, x1, y1 = box = saliency.subjects[index].box
        rows, columns = window(box, picture.shape, 0.5 * max(x1 - x0, y1 - y0))
        axes.set(
            xlim=(columns.start - 0.5, columns.stop - 0.5), ylim=(rows.stop - 0.5, rows.start - 0.5)
        )


def _curves(axes: Axes, points: pd.DataFrame, saliency: Saliency) -> None:
    axes.set_axis_on()
    for name, colour in (("insertion", BLUE), ("deletion", ORANGE)):
        area = np.trapezoid(points[name], points["share"])
        axes.plot(points["share"], points[name], ".-", color=colour, label=f"{name} {area:.2f}")
    whole = "box" if saliency.subjects else "picture"
    axes.set(xlabel=f"top share of the {whole}", ylabel=saliency.settings["quantity"])
    axes.legend(
        fontsize=7,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=2,
        handlelength=1,
        columnspacing=1,
    )


def _finish(figure: Figure, grid: np.ndarray, saliency: Saliency, what: str) -> None:
    figure.colorbar(
        heat_colours(),
        ax=grid,
        shrink=min(0.8, 1.6 / len(grid)),
        aspect=25,
        panchor=False,
    )
    height, width = saliency.maps.shape[1:]
    caption(figure, f"{what} of {saliency.settings['model']}, {width} x {height} px.")
