"""Figures of one explanation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from scipy.ndimage import distance_transform_edt

from ..images.regions import Regions
from .raster import painted_regions
from .style import (
    ORANGE,
    SEQUENTIAL,
    caption,
    centred_colours,
    describe,
    panels,
    show_picture,
    styled,
)

if TYPE_CHECKING:
    from ..methods.explanation import Explanation

MAX_BARS = 24


@styled
def relevance_overview(result: Explanation) -> Figure:
    view, colours = result.cropped(), centred_colours(result.values)
    figure, ((photo, relevance, error, bars),) = panels(1, 4, 2.9, 3.7, width_ratios=[1, 1, 1, 1.1])
    _photo(photo, view)
    _map(relevance, view, result.values, colours, "Relevance", with_bar=True)
    _map(error, view, result.errors, _error_colours(result.errors), "Standard error", with_bar=True)
    shown = result.table.loc[result.values.abs().nlargest(MAX_BARS).index].sort_values("relevance")
    places = np.arange(len(shown))
    bars.barh(
        places,
        shown["relevance"],
        xerr=2 * shown["standard error"],
        color=colours.to_rgba(shown["relevance"].to_numpy()),
        edgecolor="#555555",
        linewidth=0.5,
        error_kw={"linewidth": 1},
    )
    bars.set_yticks(places, shown.index)
    bars.axvline(0, color="#555555", linewidth=0.8)
    bars.set_title(
        "± 2 standard errors" + (f", top {MAX_BARS}" if len(shown) < len(result.values) else "")
    )
    figure.suptitle(result.headline)
    caption(figure, " ".join([describe(result.settings) + ".", *result.notes]))
    return figure


@styled
def method_comparison(results: Mapping[str, Explanation]) -> Figure:
    """The picture, its parts, each method's map on one scale, and the last method's error map.

    Parameters
    ----------
    results : mapping
        From titles to explanations of one person.

    Returns
    -------
    Figure

    Examples
    --------
    >>> result = xl.explain_detection(detector, photo, box, regions=regions)
    >>> figure = xl.plots.method_comparison({"Exact": result})
    """
    *_, (last_name, last) = results.items()
    view = last.cropped()
    figure, (row,) = panels(1, len(results) + 3, 2.5, 3.3)
    _photo(row[0], view)
    show_picture(
        row[1],
        painted_regions(view.picture, view.regions.labels, part_colours(len(view.regions))),
        "Parts",
    )
    colours = centred_colours([result.values for result in results.values()])
    for axes, (name, result) in zip(row[2:], results.items(), strict=False):
        _map(
            axes,
            view,
            result.values,
            colours,
            f"{name}, {result.calls:,} calls",
            with_bar=name == last_name,
        )
    errors = last.table.iloc[:, -1]
    _map(
        row[-1], view, errors, _error_colours(errors), f"{last_name}: {errors.name}", with_bar=True
    )
    caption(
        figure,
        f"{describe(last.settings)}. q is {last.full:.2f} with all visible, {last.hidden:.2f} "
        "with all hidden.",
    )
    return figure


@styled
def interaction_matrix(interactions: pd.DataFrame) -> Figure:
    """The lower triangle of `Explanation.interactions()`.

    Parameters
    ----------
    interactions : DataFrame

    Returns
    -------
    Figure

    Examples
    --------
    >>> result = xl.explain_detection(detector, photo, box, regions=regions)
    >>> figure = xl.plots.interaction_matrix(result.interactions())
    """
    side = min(14, 3.5 + 0.2 * len(interactions))
    figure, ((axes,),) = panels(1, 1, side + 1, side)
    colours = centred_colours(interactions)
    lower = np.where(np.tri(len(interactions), k=-1), interactions, np.nan)
    axes.imshow(lower, cmap=colours.get_cmap(), norm=colours.norm)
    axes.set_xticks(
        range(len(interactions)),
        interactions.columns,
        rotation=60,
        ha="right",
        rotation_mode="anchor",
    )
    axes.set_yticks(range(len(interactions)), interactions.index)
    axes.set_title("Blue pairs stand in for each other; red pairs need each other")
    figure.colorbar(colours, ax=axes, shrink=0.7, label="Shapley interaction")
    return figure


@styled
def sets_figure(result: Explanation, sets: pd.DataFrame) -> Figure:
    """Each row of `smallest_sets`, with its parts in orange.

    Parameters
    ----------
    result : Explanation
    sets : DataFrame

    Returns
    -------
    Figure

    Examples
    --------
    >>> result = xl.explain_detection(detector, photo, box, regions=regions)
    >>> figure = xl.plots.sets_figure(result, xl.smallest_sets(result, detector))
    """
    view = result.cropped()
    figure, (row,) = panels(1, len(sets) + 1, 2.8, 3.5)
    _photo(row[0], view)
    for axes, (question, found) in zip(row[1:], sets.iterrows(), strict=True):
        parts = found["parts"]
        colours = to_rgba_array(
            [ORANGE if name in (parts or ()) else "white" for name in view.regions.names]
        )
        answer = (
            "no set found"
            if parts is None
            else f"{', '.join(parts) or 'nothing'} {found['are']} (q {found['q']:.2f})"
        )
        show_picture(
            axes,
            painted_regions(view.picture, view.regions.labels, colours),
            f"{str(question).title()}: {answer}",
        )
    caption(figure, f"{describe(result.settings)}. Each q is a real detector call.")
    return figure


def part_colours(count: int) -> np.ndarray:
    palette = np.vstack([mpl.colormaps[name](np.arange(20)) for name in ("tab20", "tab20b")])
    return np.asarray(palette[np.arange(count) % len(palette)])


def _photo(axes: Axes, view: Explanation) -> None:
    show_picture(axes, view.picture, "Picture")
    if view.box is not None:
        x0, y0, x1, y1 = view.box
        axes.add_artist(Rectangle((x0 - 0.5, y0 - 0.5), x1 - x0, y1 - y0, fill=False, color=ORANGE))


def _error_colours(errors: pd.Series) -> ScalarMappable:
    return ScalarMappable(Normalize(0, errors.max() or 0.01), SEQUENTIAL)


def _map(
    axes: Axes,
    view: Explanation,
    values: pd.Series,
    colours: ScalarMappable,
    title: str,
    *,
    with_bar: bool,
) -> None:
    show_picture(
        axes,
        painted_regions(view.picture, view.regions.labels, colours.to_rgba(values.to_numpy())),
        title,
    )
    if len(view.regions) <= MAX_BARS:
        _number_regions(axes, view.regions)
    if with_bar:
        axes.figure.colorbar(colours, cax=axes.inset_axes((1.04, 0.1, 0.05, 0.8)))


def _number_regions(axes: Axes, regions: Regions) -> None:
    """A superpixel's name does not say where it is."""
    for index, name in enumerate(regions.names):
        if name.startswith("superpixel ") and (inside := regions.labels == index).any():
            y, x = np.unravel_index(
                distance_transform_edt(np.pad(inside, 1)).argmax(), np.add(inside.shape, 2)
            )
            backing = {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5}
            axes.text(
                x - 1, y - 1, name.split()[1], ha="center", va="center", fontsize=7, bbox=backing
            )
