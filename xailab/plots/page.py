"""A report as one HTML file that needs nothing else, and in which all text stays text."""

from __future__ import annotations

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from ..images.reading import Picture
from ..runs.files import PathLike, atomic, plain
from .raster import jpeg
from .style import png


@dataclass(frozen=True)
class Example:
    pictures: Sequence[Picture]
    caption: str


@dataclass(frozen=True)
class Section:
    """Its table holds text, and is printed with its index."""

    title: str
    text: str = ""
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    examples: Sequence[Example] = ()


@dataclass(frozen=True)
class Page:
    """`facts` follow the findings, and `checked` says what was looked for."""

    title: str
    findings: Sequence[Section]
    facts: Sequence[str]
    checked: str
    sections: Sequence[Section]
    settings: Mapping[str, Any]

    def write(self, path: PathLike) -> None:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("xailab", "plots"), autoescape=True, trim_blocks=True
        )
        environment.filters |= {
            "figure": lambda figure: _address("png", png(figure)),
            "picture": lambda picture: _address("jpeg", jpeg(picture)),
            "setting": lambda value: json.dumps(value, default=plain, ensure_ascii=False),
        }
        text = environment.get_template("page.html").render(vars(self), version=version("xailab"))
        with atomic(path) as partial:
            partial.write_text(text, encoding="utf-8")


def rates_table(rates: pd.DataFrame, column: str, title: str) -> pd.DataFrame:
    """Shares with their intervals, as a reader wants them."""
    intervals = [
        "too few to say" if pd.isna(low) else f"{low:.0%} to {high:.0%}"
        for low, high in zip(rates["low"], rates["high"], strict=True)
    ]
    shares = rates[column].map("{:.0%}".format)
    return pd.DataFrame({"count": rates["count"], title: shares, "95% interval": intervals})


def _address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
