"""Who is missed: rates by height, occlusion and any other column."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ..statistics import FEWEST_GROUPS, rate_with_interval

TOO_FEW = f"too few for an interval: under {FEWEST_GROUPS} pictures"
_SHARE_EDGES = (0.1, 0.4, 0.8)
# A column with more distinct numbers than this is cut into bands.
_MOST_VALUES = 6


def is_measurement(values: pd.Series) -> bool:
    is_numeric = pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values)
    return is_numeric and (values.name in _UNITS or values.nunique() > _MOST_VALUES)


_UNITS = {"height": "{:g} px", "occlusion": "{:.0%}", "truncation": "{:.0%}"}


def with_unit(value: float, column: object) -> str:
    return _UNITS.get(str(column), "{:g}").format(value)


def groups_of(values: pd.Series, edges: Sequence[float] | None = None) -> pd.Series:
    """Each row's group as an ordered category. A missing value is "unknown"."""
    if edges is None and not is_measurement(values):
        names = [
            *dict.fromkeys(map(str, values.dropna().drop_duplicates().sort_values(key=_sortable)))
        ]
        groups = values.map(str, na_action="ignore")
    else:
        if edges is None:
            quartiles = (float(f"{edge:.2g}") for edge in values.quantile([0.25, 0.5, 0.75]))
            edges = _SHARE_EDGES if values.name in ("occlusion", "truncation") else [*quartiles]
        bounds = [-np.inf, *sorted(set(edges)), np.inf]
        names = [_band_name(low, high, values.name) for low, high in pairwise(bounds)]
        groups = pd.cut(values.astype(float), bounds, right=False, labels=names).astype(object)
    order = list(dict.fromkeys([*names, "unknown"]))
    return groups.astype(object).fillna("unknown").astype(pd.CategoricalDtype(order, ordered=True))


def rates_by(rows: pd.DataFrame, hit: str, groups: pd.Series) -> pd.DataFrame:
    """The share of rows with `hit` in each group, with intervals by picture."""
    rates = {
        str(name): rate_with_interval(some[hit], some["image"])
        for name, some in rows.groupby(groups, observed=True)
    }
    table = pd.DataFrame.from_dict(rates, "index", columns=["rate", "low", "high", "count"])
    return table.assign(note=np.where(table["low"].isna(), TOO_FEW, ""))


def _sortable(values: pd.Series) -> pd.Series:
    return values if pd.api.types.is_numeric_dtype(values) else values.map(str)


def _band_name(low: float, high: float, column: object) -> str:
    if high == np.inf:
        return f"{with_unit(low, column)} and up"
    if low == -np.inf:
        return f"under {with_unit(high, column)}"
    return f"{with_unit(low, column).removesuffix(' px')} to {with_unit(high, column)}"
