"""Values with error bars as plain HTML, which a browser draws at once."""

from __future__ import annotations

import html
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..plots.style import centred_colours

ROW_HEIGHT = 24
_WIDTH = 130


def bars_html(values: ArrayLike, errors: ArrayLike, labels: Sequence[str] | None = None) -> str:
    """One row for each value, with a whisker of two standard errors on either side."""
    centres, reaches = np.asarray(values, float), 2 * np.asarray(errors, float)
    low, high = min(0, (centres - reaches).min()), max(0, (centres + reaches).max())
    colours = centred_colours(centres).to_rgba(centres, bytes=True)

    def span(start: float, stop: float) -> str:
        scale = _WIDTH / ((high - low) or 1)
        return (
            f'x="{(min(start, stop) - low) * scale:.1f}" '
            f'width="{max(abs(stop - start) * scale, 1):.1f}"'
        )

    rows = []
    for index, (centre, reach, (red, green, blue, _)) in enumerate(
        zip(centres, reaches, colours, strict=True)
    ):
        label = (
            f'<span style="width:130px;overflow:hidden">{html.escape(labels[index])}</span>'
            if labels
            else ""
        )
        rows.append(
            f'<div style="display:flex;gap:8px;white-space:nowrap;height:{ROW_HEIGHT}px;'
            f'line-height:{ROW_HEIGHT}px">'
            f'{label}<svg width="{_WIDTH + 2}" height="{ROW_HEIGHT}">'
            f'<rect {span(0, centre)} y="5" height="14" fill="rgb({red},{green},{blue})" '
            'stroke="#888"/>'
            f'<rect {span(centre - reach, centre + reach)} y="11" height="2" '
            'fill="currentColor"/></svg>'
            f"<span>{centre:+.3f} ± {reach:.3f}</span></div>"
        )
    return "".join(rows)
