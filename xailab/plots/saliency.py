"""Figures of class activation maps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from ..images.reading import Picture
from .raster import heat_overlay
from .style import HEAT, caption, panels, show_picture, styled

if TYPE_CHECKING:
    from ..methods.saliency import Saliency

_show = partial(show_picture, wrap=25)
_MAX_MAPS = 24
_COLUMNS = 6


@styled
def saliency_maps(saliency: Saliency) -> Figure:
    """The first maps, each under its picture."""
    count = min(len(saliency.maps), _MAX_MAPS)
    columns = min(count, _COLUMNS)
    figure, grid = panels(2 * -(-count // columns), columns, max(2.0, 3.6 / columns), 2.0)
    for axes in grid.flat:
        axes.set_axis_off()
    for index in range(count):
        row, column = divmod(index, columns)
        _show(
            grid[2 * row, column],
            saliency.pictures[saliency.image_indices[index]],
            saliency.caption(index),
        )
        _overlay(grid[2 * row + 1, column], saliency, index, "")
    _finish(
        figure,
        grid,
        saliency,
        f"{saliency.title}" + (f", first {count} maps" if count < len(saliency.maps) else ""),
    )
    return figure


@styled
def method_grid(results: Sequence[Saliency]) -> Figure:
    """A column for each result and a row for each of their common targets."""
    first = results[0]
    figure, grid = panels(len(first.maps), len(results) + 1, 1.9, 2.05)
    for index, row in enumerate(grid):
        _show(row[0], first.pictures[first.image_indices[index]], first.caption(index))
        for axes, result in zip(row[1:], results, strict=True):
            _overlay(axes, result, index, "" if index else result.title)
    _finish(figure, grid, first, "Maps")
    return figure


@styled
def side_by_side(results: Sequence[Saliency], opacity: float) -> Figure:
    """The first map of each result."""
    figure, (row,) = panels(1, len(results), 3.2, 3.3)
    for axes, one in zip(row, results, strict=True):
        _show(axes, heat_overlay(one.pictures[0], one.maps[0], opacity))
        axes.set_title(f"{one.caption(0)}\n{one.title} at {one.settings['layer']}")
    caption(figure, results[0].settings["model"])
    return figure


@styled
def scene_maps(saliency: Saliency, references: Mapping[int, Picture]) -> Figure:
    """A row for each picture: the picture, then for each target its reference picture and map."""
    each = len(saliency.maps) // len(saliency.pictures)
    figure, grid = panels(
        len(saliency.pictures), 1 + 2 * each, 1.8, 1.85, width_ratios=[1, *[0.55, 1] * each]
    )
    for place, row in enumerate(grid):
        _show(row[0], saliency.pictures[place])
        for turn, index in enumerate(np.flatnonzero(saliency.image_indices == place).tolist()):
            _show(row[1 + 2 * turn], references[int(saliency.targets[index])])
            _overlay(row[2 + 2 * turn], saliency, index, saliency.caption(index))
    _finish(figure, grid, saliency, saliency.title)
    return figure


def _overlay(axes: Axes, saliency: Saliency, index: int, title: str) -> None:
    _show(
        axes,
        heat_overlay(saliency.pictures[saliency.image_indices[index]], saliency.maps[index]),
        title,
    )


def _finish(figure: Figure, grid: np.ndarray, saliency: Saliency, what: str) -> None:
    figure.colorbar(
        ScalarMappable(Normalize(0, 1), HEAT), ax=grid, shrink=min(0.8, 1.6 / len(grid)), aspect=25
    )
    height, width = saliency.maps.shape[1:]
    caption(
        figure,
        f"{what} at layer {saliency.settings['layer']} of {saliency.settings['model']}, "
        f"{width} x {height} px.",
    )
