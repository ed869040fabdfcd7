"""Figures of how a game is set up: fills, levels and the Beta density."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.stats import beta

from ..images.reading import Picture
from ..images.regions import Regions
from ..shapley.planned import BETA_SHAPE
from .raster import painted_regions
from .relevance import part_colours
from .style import BLUE, panels, show_picture, styled


@styled
def fills_figure(pictures: Mapping[str, Picture], columns: int = 3) -> Figure:
    """Draw pictures under their titles.

    Parameters
    ----------
    pictures : mapping
        From titles to pictures.
    columns : int

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = xl.plots.fills_figure({"unmasked": photo})
    """
    figure, grid = panels(-(-len(pictures) // columns), columns, 2.6, 2.8)
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, (title, picture) in zip(grid.flat, pictures.items(), strict=False):
        show_picture(axes, picture, title)
    return figure


@styled
def levels_figure(picture: Picture, levels: Mapping[int, Regions]) -> Figure:
    """Draw one person's parts at several levels.

    Parameters
    ----------
    picture : array
    levels : mapping
        From levels to their `Regions`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = xl.plots.levels_figure(photo, {3: regions})
    """
    figure, (maps, legends) = panels(2, len(levels), 3.1, 2.4, height_ratios=[3, 2])
    for axes, legend, (level, regions) in zip(maps, legends, levels.items(), strict=True):
        colours = part_colours(len(regions))
        show_picture(
            axes,
            painted_regions(picture, regions.labels, colours),
            f"Level {level}: {len(regions)} visible parts",
        )
        handles = [Patch(color=colour) for colour in colours]
        legend.legend(
            handles,
            regions.names,
            loc="upper center",
            fontsize=7,
            ncols=1 + (len(regions) > 11),
            columnspacing=0.6,
            handlelength=1,
        )
        legend.set_axis_off()
    return figure


@styled
def beta_density() -> Figure:
    """Draw the density from which Beta sampling takes its presences.

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = xl.plots.beta_density()
    """
    figure, ((axes,),) = panels(1, 1, 5, 2.8)
    presences, distribution = np.linspace(0.002, 0.998, 499), beta(*BETA_SHAPE)
    axes.fill_between(presences, distribution.pdf(presences), color=BLUE, alpha=0.7)
    axes.axvline(
        distribution.mean(), color="black", linestyle="--", label=f"mean {distribution.mean():.2f}"
    )
    axes.set(
        xlabel="presence of a part",
        ylabel="density",
        xlim=(0, 1),
        ylim=(0, 6),
        title=f"Beta{BETA_SHAPE}",
    )
    axes.legend(loc="upper center")
    return figure
