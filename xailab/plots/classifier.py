"""Figures of how a classifier trained, where it errs, and how its maps score."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from .style import (
    BLUE,
    GREY,
    ORANGE,
    SERIES,
    caption,
    describe_evaluation,
    panels,
    show_picture,
    styled,
)

if TYPE_CHECKING:
    from ..datasets.records import Signs
    from ..studies.evaluation import Evaluation

_BASELINES = ("Centred, sigma", "Random baseline")


@styled
def training_curves(history: pd.DataFrame) -> Figure:
    """Draw the loss and the validation accuracy over the epochs.

    Parameters
    ----------
    history : DataFrame
        A fine-tuned classifier's `history`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> history = pd.DataFrame({"epoch": [1], "training loss": 0.4, "validation accuracy": 0.9})
    >>> figure = xl.plots.training_curves(history)
    """
    figure, (row,) = panels(1, 2, 4, 2.8)
    for axes, measure in zip(row, ("training loss", "validation accuracy"), strict=True):
        axes.plot(history["epoch"], history[measure], "o-", color=BLUE)
        axes.set(xlabel="epoch", title=measure)
        axes.grid(alpha=0.3)
    return figure


@styled
def confusion_matrix(signs: Signs, probabilities: NDArray[np.floating]) -> Figure:
    """Draw how each true class's pictures are shared among the predicted ones.

    Parameters
    ----------
    signs : Signs
    probabilities : (images, classes) array
        From `Classifier.predict`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = xl.plots.confusion_matrix(signs, classifier.predict(signs))
    """
    names = signs.class_names
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, ([sign.label for sign in signs], probabilities.argmax(1)), 1)
    side = min(16, 3.5 + 0.14 * len(names))
    figure, ((axes,),) = panels(1, 1, side + 1, side)
    # The power keeps a single error visible beside a full diagonal.
    image = axes.imshow(
        counts / counts.sum(1, keepdims=True).clip(1), cmap="Blues", norm=PowerNorm(0.35, 0, 1)
    )
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    wrong = int(counts.sum() - counts.trace())
    axes.set(
        xlabel="predicted",
        ylabel="true",
        title=f"Accuracy {1 - wrong / len(signs):.2%}: {wrong} of {len(signs):,} wrong",
    )
    figure.colorbar(image, ax=axes, shrink=0.6, label="share of the true class")
    return figure


@styled
def worst_errors(signs: Signs, probabilities: NDArray[np.floating], count: int = 12) -> Figure:
    """The wrong answers whose true class got the least probability.

    Parameters
    ----------
    signs : Signs
    probabilities : (images, classes) array
        From `Classifier.predict`.
    count : int

    Returns
    -------
    Figure

    Examples
    --------
    >>> figure = xl.plots.worst_errors(signs, classifier.predict(signs))
    """
    labels, names = [sign.label for sign in signs], signs.class_names
    order = probabilities[np.arange(len(signs)), labels].argsort()
    worst = order[(probabilities.argmax(1) != labels)[order]][:count]
    figure, grid = panels(max(1, -(-len(worst) // 6)), 6, 2.1, 2.2 if len(worst) else 0.3)
    if not len(worst):
        figure.suptitle(f"No errors among {len(signs):,} pictures")
    for axes in grid.flat:
        axes.set_axis_off()
    for axes, index in zip(grid.flat, worst, strict=False):
        guess = probabilities[index].argmax()
        show_picture(axes, signs[index].image)
        axes.set_title(
            f"is: {names[labels[index]]}\nsaid: {names[guess]} ({probabilities[index, guess]:.0%})",
            fontsize=8,
        )
    return figure


@styled
def metric_bars(evaluation: Evaluation) -> Figure:
    intervals = evaluation.intervals
    metrics = [name for name in intervals["metric"].unique() if name not in ("accuracy", "blank")]
    columns, height = min(4, len(metrics)), 0.6 + 0.22 * intervals["map"].nunique()
    figure, grid = panels(
        -(-len(metrics) // columns), columns, max(2.9, 6 / columns), height, sharey=True
    )
    for axes, metric in zip(grid.flat, metrics, strict=False):
        rows = intervals[intervals["metric"] == metric][::-1]
        colours = [GREY if name.startswith(_BASELINES) else BLUE for name in rows["map"]]
        axes.barh(rows["map"], rows["mean"], color=colours)
        axes.hlines(rows["map"], rows["low"], rows["high"], color="black")
        ends = rows[["mean", "high"]].max(axis=1).fillna(0).clip(0)
        for place, (end, mean) in enumerate(zip(ends, rows["mean"], strict=True)):
            axes.text(end + 0.03, place, f"{mean:.3f}", va="center", fontsize=8)
        axes.set(
            title=metric + (" (lower is better)" if metric in evaluation.lower_is_better else ""),
            xlim=(min(0, rows[["mean", "low"]].min(axis=None)), max(1, ends.max()) + 0.25),
        )
    for axes in grid.flat[len(metrics) :]:
        axes.set_visible(False)
    caption(figure, f"{describe_evaluation(evaluation)} Black lines are 95% intervals.")
    return figure


@styled
def background_figure(shares: pd.DataFrame, accuracy: pd.Series) -> Figure:
    """Draw the two checks of whether a classifier uses the background.

    Parameters
    ----------
    shares : DataFrame
        From `background_check`.
    accuracy : Series
        From `swapped_background_accuracy`.

    Returns
    -------
    Figure

    Examples
    --------
    >>> shares = xl.background_check(classifier, signs[:2])
    >>> accuracy = xl.swapped_background_accuracy(classifier, signs)
    >>> figure = xl.plots.background_figure(shares, accuracy)
    """
    figure, ((spread, bars),) = panels(1, 2, 4.8, 3)
    for (name, column), colour in zip(shares.items(), SERIES, strict=False):
        label = f"{name} (mean {column.mean():.2f})"
        spread.hist(
            column.dropna(),
            np.linspace(0, 1, 41).tolist(),
            histtype="step",
            linewidth=1.5,
            color=colour,
            label=label,
        )
    spread.set(xlabel="share that falls to the sign's box", ylabel="images")
    spread.legend(loc="upper left")
    drawn = bars.barh(accuracy.index[::-1], accuracy[::-1], color=[ORANGE, BLUE, BLUE])
    bars.bar_label(drawn, fmt="{:.1%}", padding=3)
    bars.set(xlim=(0, 1.2), xticks=[0, 0.5, 1], xlabel="share of images")
    return figure
