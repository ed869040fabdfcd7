"""What stands out in a study, in plain words. docs/audits.md gives each rule."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact

from ..methods.losses import HALVES
from ..statistics import FEWEST_GROUPS, effective_count, rate_with_interval
from .misses import is_measurement, with_unit

_LEVEL = 0.05
_LEAST_GAP = 0.1
_MOST_CUTS = 24
# The least that the low end of a rate's interval must be.
_NEEDED, _TAKES_OVER = 0.5, 0.25
_SMALL_PATCH = 0.12


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong with a model.

    Attributes
    ----------
    kind : {"misses", "needs a part", "shortcut", "outside the object", "errors"}
    text : str
    strength : float
        The size of the effect, in 0..1.
    examples : tuple
        Keys of pedestrians or pictures, or for a kind of patch its row in `study.kinds`.

    Examples
    --------
    >>> study = xl.run_study(detector, people, folder / "findings")
    >>> study.findings[0].kind
    'needs a part'
    """

    kind: str
    text: str
    strength: float
    examples: tuple[Any, ...] = ()


def share_text(rate: Mapping[str, Any] | pd.Series, name: str = "rate", prefix: str = "") -> str:
    """Such as "40% (95% interval 31% to 50%)"."""
    low, high = rate[f"{prefix}low"], rate[f"{prefix}high"]
    spread = "too few for an interval" if np.isnan(low) else f"95% interval {low:.0%} to {high:.0%}"
    return f"{rate[name]:.0%} ({spread})"


def detector_findings(
    people: pd.DataFrame, columns: list[str], losses: pd.DataFrame, noun: str
) -> list[Finding]:
    """`people` have `missed` and `image`; `losses` have `part`, `lost` and `image`."""
    if len(people) and people["missed"].all():
        text = f"The detector misses all {len(people)} {noun}. Check its class and its input size."
        return [Finding("misses", text, 1, tuple(people.index))]
    found = [*_gaps(people, columns, noun), *_needed_parts(losses, noun)]
    return sorted(found, key=lambda one: -one.strength)


def _gaps(people: pd.DataFrame, columns: list[str], noun: str) -> Iterator[Finding]:
    for column in columns:
        rows = people.dropna(subset=[column])
        splits = dict(_splits(rows[column]))
        tests = {phrase: _p_value(rows, inside) for phrase, inside in splits.items()}
        phrase = min(tests, key=tests.__getitem__, default="")
        # Every split that was tried counts against the best one.
        if not tests or tests[phrase] * min(len(tests), _MOST_CUTS) * len(columns) > _LEVEL:
            continue
        group, rest = rows[splits[phrase]], rows[~splits[phrase]]
        own, other = (rate_with_interval(some["missed"], some["image"]) for some in (group, rest))
        if own["rate"] - other["rate"] >= _LEAST_GAP:
            text = (
                f"Of the {len(group)} {noun} {phrase}, the detector misses {share_text(own)}. "
                f"Of the other {len(rest)}, it misses {share_text(other)}."
            )
            missed = group.index[group["missed"]]
            yield Finding("misses", text, own["rate"] - other["rate"], tuple(missed))


def _splits(values: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    if not is_measurement(values):
        for value in values.value_counts().index[:_MOST_CUTS]:
            yield f"whose {values.name} is {value}", values == value
        return
    distinct = np.unique([float(f"{value:.3g}") for value in values])[1:]
    for edge in distinct[:: len(distinct) // (4 * _MOST_CUTS) + 1]:
        yield f"whose {values.name} is under {with_unit(edge, values.name)}", values < edge
        yield f"whose {values.name} is {with_unit(edge, values.name)} or more", values >= edge


def _p_value(rows: pd.DataFrame, inside: pd.Series) -> float:
    """That the group is missed more than the rest, by Fisher's test on the effective counts."""
    table = []
    for some in (rows[inside], rows[~inside]):
        if some["image"].nunique() < FEWEST_GROUPS:
            return 1.0
        count, rate = effective_count(some["missed"], some["image"]), some["missed"].mean()
        table.append([round(count * rate), round(count * (1 - rate))])
    return float(fisher_exact(table, alternative="greater").pvalue)


def _needed_parts(losses: pd.DataFrame, noun: str) -> Iterator[Finding]:
    for part, rows in losses[~losses["part"].isin(HALVES)].groupby("part"):
        rate = rate_with_interval(rows["lost"], rows["image"])
        if rate["low"] >= _NEEDED:
            name = "head" if part == "face" else part
            text = (
                f"The detector needs the {name}. With that alone hidden, it loses "
                f"{share_text(rate)} of the {len(rows)} {noun} that it had found."
            )
            yield Finding(
                "needs a part", text, rate["rate"], tuple(rows["pedestrian"][rows["lost"]])
            )


def classifier_findings(kinds: pd.DataFrame, pictures: pd.DataFrame) -> list[Finding]:
    """Shortcuts come first, since errors are often their symptom."""
    patches = filter(None, (_patch_finding(row, kind) for row, kind in kinds.iterrows()))
    strongest: dict[str, Finding] = {}
    for one in sorted(patches, key=lambda one: (one.kind != "shortcut", -one.strength)):
        strongest.setdefault(kinds["class"][one.examples[0]], one)
    return [*strongest.values(), *sorted(_weak_classes(pictures), key=lambda one: -one.strength)]


def _patch_finding(row: Any, kind: pd.Series) -> Finding | None:
    patch = (
        f"a patch that covers {kind['area']:.1%} of the picture, {kind['place']}, in "
        f"{kind['in pictures']:.0%} of its mapped pictures"
    )
    hiding = f"Hiding it loses {kind['hidden']:.0%} of the class's own pictures that have it."
    is_outside = kind["outside"] > 0.5
    if kind["area"] <= _SMALL_PATCH and kind["aside low"] >= _TAKES_OVER:
        outside = " It lies outside the object's box." if is_outside else ""
        text = (
            f"The class “{kind['class']}” has a shortcut: {patch}. Pasted at the edge of other "
            f"classes' pictures, it turns {share_text(kind, 'aside', 'aside ')} of them into this "
            f"class. {hiding}{outside}"
        )
        return Finding("shortcut", text, kind["aside"], (row,))
    if is_outside and max(kind["hidden low"], kind["pasted low"]) >= _TAKES_OVER:
        text = f"The class “{kind['class']}” rests on something outside its box: {patch}. {hiding}"
        return Finding("outside the object", text, kind["effect"], (row,))
    return None


def _weak_classes(pictures: pd.DataFrame) -> Iterator[Finding]:
    rows = pictures.assign(
        missed=pictures["class"] != pictures["predicted"], image=pictures["track"]
    )
    for name, own in rows.groupby("class"):
        inside, wrong = rows["class"] == name, own[own["missed"]]
        rate = rate_with_interval(own["missed"], own["image"])
        gap = rate["rate"] - rows["missed"][~inside].mean()
        stands_out = gap >= _LEAST_GAP and _p_value(rows, inside) * rows["class"].nunique() < _LEVEL
        if stands_out or rate["low"] >= _NEEDED:
            text = (
                f"The model is wrong on {share_text(rate)} of the {len(own)} pictures of “{name}”. "
                f"It most often says “{wrong['predicted'].mode()[0]}”."
            )
            yield Finding("errors", text, rate["rate"], tuple(wrong.index))
