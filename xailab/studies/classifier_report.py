"""What a classifier's report says."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..plots.page import Example, Page, Section, rates_table
from ..plots.raster import heat_overlay, with_box
from ..statistics import FEWEST_GROUPS, rate_with_interval
from .findings import share_text

if TYPE_CHECKING:
    from .classifier_study import ClassifierStudy

_KINDS_SHOWN, _PATCHES, _FINDING_EXAMPLES = 24, 4, 4
_CHECKED = (
    "The study looked for small patches that take over other classes' pictures, for evidence "
    "outside the object where boxes are given, and for classes with many errors. It cannot see a "
    "shortcut that is spread over the picture, such as a tint, or one that this data does not show."
)
_TESTS = (
    "The peaks of each class's maps were cut out as patches, and grouped into kinds. Each kind was "
    "pasted on other classes' pictures, in its own place and at the edge, and hidden in its own. "
    "A strong effect is right for a part of the object, and wrong for anything else."
)


def classifier_page(study: ClassifierStudy, photos: bool) -> Page:
    findings = [
        Section(
            one.text,
            examples=_in_context(study, one.examples[0]) if photos and one.kind != "errors" else (),
        )
        for one in study.findings
    ]
    title = f"Audit of {study.settings['model']['name']} on {study.settings['data']['name']}"
    facts, sections = list(_facts(study, bool(findings))), list(_sections(study, photos))
    settings = {name: value for name, value in study.settings.items() if name != "classes"}
    return Page(title, findings, facts, _CHECKED, sections, settings)


def _facts(study: ClassifierStudy, has_findings: bool) -> Iterator[str]:
    table, classes = study.table, study.table["label"].nunique()
    too_small = (table.groupby("label")["track"].nunique() < FEWEST_GROUPS).sum()
    if table.empty:
        yield "The study is empty: no picture could be read, so it says nothing of the model."
    else:
        if classes == 1:
            yield "The data has one class, so nothing could be pasted on another to find shortcuts."
        elif not has_findings and study.kinds["aside low"].notna().any():
            yield "No shortcut was found."
        if too_small:
            yield f"For {too_small} classes there were too few pictures to judge their errors."
        elif classes > 1 and not has_findings:
            yield "No class stands out for its errors."
        accuracy = share_text(rate_with_interval(table["label"] == table["guess"], table["track"]))
        yield f"The model is right on {accuracy} of {len(table):,} pictures."
    if len(study.labels) < classes:
        yield f"The study is unfinished: {len(study.labels)} of {classes} classes have been mapped."
    if classes > 1 and (
        untested := study.kinds["class"][study.kinds["aside low"].isna()].nunique()
    ):
        yield f"For {untested} classes there were too few other pictures to test for shortcuts."
    if len(study.skipped):
        yield f"{len(study.skipped)} pictures were skipped, since they could not be read."


def _sections(study: ClassifierStudy, photos: bool) -> Iterator[Section]:
    if not study.labels:
        return
    text = "Bright is where a class's evidence lies on average. A corner or an edge is suspect."
    yield Section("Where each class looks", text, study.plot())
    kinds = study.kinds[:_KINDS_SHOWN]
    columns = {
        "in pictures": "in its pictures",
        "pasted": "turns others, in place",
        "aside": "turns others, at the edge",
        "hidden": "lost when hidden",
        "outside": "outside the box",
    }
    shares = kinds[list(columns)].dropna(axis=1, how="all").rename(columns=columns)
    table = pd.concat(
        [kinds[["class", "place"]], shares.map("{:.0%}".format, "ignore").fillna("")], axis=1
    )
    table.index = pd.RangeIndex(1, len(table) + 1, name="kind")
    examples = [_patches(study, row) for row in kinds.index] if photos else []
    text = f"{_TESTS} The strongest come first, up to {_KINDS_SHOWN}."
    yield Section("Kinds of evidence", text, table=table, examples=examples)
    if errors := study.errors():
        text = "Each picture, then the map for its true class, then that for the predicted one."
        examples = []
        for image, picture in enumerate(errors.pictures):
            ground, pair = picture if photos else np.zeros_like(picture), (2 * image, 2 * image + 1)
            maps = [
                heat_overlay(ground, errors.maps[index], 0.55 if photos else 1) for index in pair
            ]
            said = f"is {errors.caption(pair[0])}, said {errors.caption(pair[1])}"
            named = f"{errors.settings['images'][image]}: {said}"
            examples.append(Example([picture, *maps], named) if photos else Example(maps, said))
        yield Section("The worst errors", text, examples=examples)
    summary = study.summary().sort_values("accuracy", kind="stable")
    table = rates_table(summary, "accuracy", "right")
    if summary["outside"].notna().any():
        table["maps' share outside the box"] = (
            summary["outside"].map("{:.0%}".format, "ignore").fillna("")
        )
    yield Section("Accuracy by class", "The lowest first.", table=table)


def _patches(study: ClassifierStudy, row: int) -> Example:
    kind = study.kinds.loc[row]
    patches = study.evidence(kind["class"])["kinds"][kind["kind"]]["patches"]
    square = np.resize(patches, (_PATCHES, *patches.shape[1:]))
    square[len(patches) :] = 255
    joined = np.vstack([np.hstack([*square[:2]]), np.hstack([*square[2:]])])
    return Example([joined], f"{row + 1}. {kind['class']}")


def _in_context(study: ClassifierStudy, row: int) -> list[Example]:
    kind = study.kinds.loc[row]
    evidence = study.evidence(kind["class"])
    stored = evidence["kinds"][kind["kind"]]
    shown = list(zip(stored["images"], stored["boxes"], stored["patches"], strict=True))
    return [
        Example([with_box(evidence["pictures"][image], tuple(box)), patch], evidence["keys"][image])
        for image, box, patch in shown[:_FINDING_EXAMPLES]
    ]
