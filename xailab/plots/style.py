"""What all figures share: colours, literal text, captions and display in a notebook."""

from __future__ import annotations

import base64
import io
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

# All of these stay apart with any common colour blindness.
DIVERGING, SEQUENTIAL, HEAT = "RdBu_r", "viridis", "inferno"
BLUE, ORANGE, GREEN, PINK, GREY = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#777777"
SERIES = (BLUE, ORANGE, GREEN, PINK, GREY)
# Keeps Jupyter from typesetting a name such as $x_1$.
NO_MATHS = "tex2jax_ignore mathjax_ignore"

_STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 9.5,
    "figure.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.08,
}

Arguments = ParamSpec("Arguments")
Drawn = TypeVar("Drawn")


class NotebookFigure(Figure):
    """Shows itself in a notebook without pyplot, whose list of open figures would only grow."""

    def _repr_png_(self) -> bytes:
        return png(self)

    @wraps(Figure.draw)
    def draw(self, renderer: Any) -> None:
        # Tick labels are made while drawing, and must be literal too.
        with mpl.rc_context(_STYLE):
            super().draw(renderer)


def styled(plot: Callable[Arguments, Drawn]) -> Callable[Arguments, Drawn]:
    """Draw with our style, in which users' text is never read as maths."""

    @wraps(plot)
    def in_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Drawn:
        with mpl.rc_context(_STYLE):
            return plot(*args, **kwargs)

    return in_style


def panels(
    rows: int, columns: int, width: float, height: float, **options: Any
) -> tuple[Figure, NDArray[Any]]:
    """A figure of the given inches for each panel, and its (rows, columns) axes."""
    figure = NotebookFigure((columns * width, rows * height + 0.5), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **options)


def show_picture(axes: Axes, picture: NDArray[Any], title: str = "", wrap: int = 34) -> None:
    axes.imshow(picture)
    axes.set_title(textwrap.fill(title, wrap))
    axes.set_axis_off()


def centred_colours(values: ArrayLike) -> ScalarMappable:
    """Red for positive and blue for negative values, with white at zero."""
    reach = float(np.nanmax(np.abs(np.asarray(values, float)), initial=0)) or 1.0
    return ScalarMappable(Normalize(-reach, reach), DIVERGING)


def heat_colours(highest: float = 1) -> ScalarMappable:
    return ScalarMappable(Normalize(0, highest), HEAT)


def caption(figure: Figure, text: str) -> None:
    """Add a line of small print under the figure."""
    wrapped = textwrap.fill(text, int(figure.get_figwidth() * 16))
    lines = "\n".join(filter(None, [figure.get_supxlabel(), wrapped]))
    figure.supxlabel(lines, fontsize=8, color="#444444", parse_math=False)


def describe(settings: Mapping[str, Any], inputs: Iterable[Any] = ()) -> str:
    """The model, its input size and the masking behind a result. A study gives its `inputs`."""
    model = settings.get("detector") or settings["model"]
    sizes = [one for one in dict.fromkeys(inputs) if isinstance(one, str) and one]
    size = " x ".join(map(str, settings.get("input") or ())) or model.get("size")
    if sizes:
        size = sizes[0] if len(sizes) == 1 else f"{len(sizes)} sizes such as {sizes[0]}"
    phrases = [model["name"] + (f" at {size} px" if size else "")]
    if model.get("precision", "float32") != "float32":
        phrases.append(model["precision"])
    phrases += [
        f"{key} {settings[key]}"
        for key in ("segmenter", "level", "fill", "margin")
        if settings.get(key) is not None
    ]
    return ", ".join(phrases)


def describe_evaluation(evaluation: Any) -> str:
    """The data, the model, its input size and its precision."""
    settings, count = evaluation.settings, evaluation.rows["image"].nunique()
    size = settings["input size"][0] if "input size" in settings else settings["model"].get("size")
    layers = dict.fromkeys(one["layer"] for one in settings["methods"] if one["layer"])
    phrases = [
        settings["model"]["name"] + (f" at {size} px" if size else ""),
        *(f"layer {layer}" for layer in layers),
        settings["methods"][0]["computed in"],
    ]
    what = "images" if "input size" in settings else "objects"
    return f"{settings['data']['name']}, {count:,} {what}. {', '.join(phrases)}."


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100)
    return buffer.getvalue()


def figure_html(figure: Figure) -> str:
    data = base64.b64encode(png(figure)).decode()
    return f'<img alt="figure" style="max-width:100%" src="data:image/png;base64,{data}">'


def table_html(table: pd.DataFrame) -> str:
    return f'<div class="{NO_MATHS}">{table.to_html(float_format="{:.3f}".format, na_rep="")}</div>'
