"""A detector's study as a table, with a row for each pedestrian and part."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..body.parts import PLAYER_NAMES
from ..methods.explanation import Explanation
from ..methods.losses import HALVES
from ..statistics import mean_with_interval

OF_PARTS = ("part", "relevance", "standard error", "share", "lost")
COLUMNS = (
    "pedestrian", *OF_PARTS, "status", "reason", "full", "hidden", "calls", "height", "occlusion",
    "truncation", "input", "image", "part map", *(f"lost without the {half}" for half in HALVES),
)  # fmt: skip


def study_table(pieces: Iterable[tuple[str, dict[str, Any]]]) -> pd.DataFrame:
    return pd.DataFrame((row for piece in pieces for row in _rows(*piece)), columns=COLUMNS)


def in_body_order(parts: pd.Series) -> list[str]:
    present = list(parts.unique())
    return [name for name in PLAYER_NAMES if name in present] + [
        name for name in present if name not in PLAYER_NAMES
    ]


def means_by_part(rows: pd.DataFrame) -> pd.DataFrame:
    groups = dict(list(rows.groupby("part")))
    parts = in_body_order(rows["part"])
    means = [mean_with_interval(groups[part]["relevance"], groups[part]["image"]) for part in parts]
    return pd.DataFrame(means, pd.Index(parts, name="part"), ["mean", "low", "high", "count"])


def _rows(key: str, piece: dict[str, Any]) -> Iterator[dict[str, Any]]:
    shares = {name: piece.get(name) for name in ("occlusion", "truncation")}
    about = {"pedestrian": key, "height": piece["height"]}
    about |= {name: np.nan if share is None else share for name, share in shares.items()}
    if "skipped" in piece:
        yield about | {"status": "skipped", "reason": piece["skipped"]}
        return
    result, losses = Explanation.from_content(piece["explanation"]), piece["losses"]
    about |= {
        "status": "missed" if result.miss else "detected",
        "reason": result.miss or result.regions.note,
        "full": result.full,
        "hidden": result.hidden,
        "calls": result.calls,
        "input": " x ".join(map(str, result.settings.get("input") or ())),
        "image": result.settings["picture"],
        "part map": piece["part map"],
        **{f"lost without the {half}": losses.get(half) for half in HALVES},
    }
    values, errors = result.estimate.values, result.estimate.errors
    total = np.abs(values).sum() or np.nan
    for part, value, error in zip(result.regions.names, values, errors, strict=True):
        yield about | {
            "part": part,
            "relevance": value,
            "standard error": error,
            "share": value / total,
            "lost": losses.get(part),
        }
