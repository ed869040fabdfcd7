"""The ways into a study: its findings, groups, parts or classes, each with its examples."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ..images.boxes import Box
from ..images.reading import Picture
from ..methods.explanation import Explanation
from ..plots.raster import enlarged, heat_overlay, painted_regions
from ..plots.style import centred_colours, heat_colours
from ..studies.classifier_study import ClassifierStudy
from ..studies.misses import groups_of
from ..studies.study_result import Study


@dataclass(frozen=True)
class Group:
    """`examples` pair a line for the list with a key for `view`."""

    title: str
    text: str
    examples: list[tuple[str, Any]]


@dataclass(frozen=True)
class View:
    picture: Picture
    painted: Picture
    text: str
    box: Box | None = None
    explanation: Explanation | None = None


class DetectorExamples:
    meaning = (
        "relevance: the q (score times overlap with the true box) that a part adds, "
        "± two standard errors"
    )

    def __init__(self, study: Study) -> None:
        self.study = study
        self.colours = centred_colours(study.table["relevance"].quantile([0.01, 0.99]))

    def groups(self) -> list[Group]:
        study, people = self.study, self.study.people
        people = people[people["status"] != "skipped"].sort_values("full")
        groups = [
            Group(f"Finding {number}", one.text, _listed(people.loc[list(one.examples)]))
            for number, one in enumerate(study.findings, 1)
        ]
        for part, mean in (
            study.summary()["mean"].sort_values(ascending=False).items() if study.has_parts else ()
        ):
            rows = study.behind(str(part))[["pedestrian", "relevance"]].to_numpy()
            examples = [(f"{value:+.3f}  {key}", key) for key, value in rows]
            groups.append(
                Group(str(part), f"Mean {mean:+.3f}. The furthest from it first.", examples)
            )
        has_note = ~people["missed"] & (people["reason"] != "")
        chosen = {
            "detected": people[~people["missed"]],
            "missed": people[people["missed"]],
            "whole limbs or bands": people[has_note],
        }
        for name in study.factors:
            bands = people.groupby(groups_of(people[name]), observed=True)
            chosen |= {f"{name}: {band}": rows for band, rows in bands}
        return groups + [
            Group(
                title,
                f"{rows['missed'].sum()} of {len(rows)} are missed. The lowest q first.",
                _listed(rows),
            )
            for title, rows in chosen.items()
            if len(rows)
        ]

    def view(self, key: str) -> View:
        result = self.study.explanation(key)
        picture, labels, _ = enlarged(result.picture, result.regions.labels)
        painted = painted_regions(picture, labels, self.colours.to_rgba(result.estimate.values))
        text = " ".join([f"{key}, {result.headline}.", *result.notes])
        return View(result.picture, painted, text, result.box, result)


class ClassifierExamples:
    meaning, colours = "from the least to the most relied on", heat_colours()

    def __init__(self, study: ClassifierStudy) -> None:
        self.study, self._errors = study, study.errors()
        self._evidence = lru_cache(8)(study.evidence)

    def groups(self) -> list[Group]:
        study = self.study
        pictures: dict[str, list[tuple[str, Any]]] = {}
        kinds: dict[tuple[Any, ...], list[tuple[str, Any]]] = {}
        for name in study.labels:
            evidence = self._evidence(name)
            pictures[name] = [
                (key, (name, image, None)) for image, key in enumerate(evidence["keys"])
            ]
            for number, kind in enumerate(evidence["kinds"]):
                places = zip(kind["images"], kind["boxes"].tolist(), strict=True)
                kinds[name, number] = [
                    (evidence["keys"][at], (name, at, tuple(box))) for at, box in places
                ]
        groups = []
        for number, one in enumerate(study.findings, 1):
            if one.kind == "errors":
                name = study.table["class"][one.examples[0]]
                examples = pictures.get(name, [])
            else:
                examples = kinds[tuple(study.kinds.loc[one.examples[0], ["class", "kind"]])]
            groups.append(Group(f"Finding {number}", one.text, examples))
        if errors := self._errors:
            lines = (
                f"{'said' if at % 2 else 'is'} {errors.caption(at)}"
                for at in range(len(errors.maps))
            )
            groups.append(
                Group(
                    "worst errors",
                    "The true class, then the predicted one.",
                    [*zip(lines, range(len(errors.maps)), strict=True)],
                )
            )
        groups += [
            Group(name, "Its mapped pictures.", examples) for name, examples in pictures.items()
        ]
        for _, kind in study.kinds.iterrows():
            text = f"A patch {kind['place']}, with an effect of {kind['effect']:.2f}."
            groups.append(
                Group(
                    f"{kind['class']}: kind {kind['kind'] + 1}",
                    text,
                    kinds[kind["class"], kind["kind"]],
                )
            )
        return [one for one in groups if one.examples]

    def view(self, key: Any) -> View:
        if isinstance(key, int):
            assert self._errors is not None
            picture = self._errors.pictures[key // 2]
            name = self._errors.settings["images"][key // 2]
            return View(
                picture,
                heat_overlay(picture, self._errors.maps[key]),
                f"{name}: {self._errors.caption(key)}",
            )
        name, image, box = key
        evidence = self._evidence(name)
        picture, row = evidence["pictures"][image], self.study.table.loc[evidence["keys"][image]]
        text = f"{row.name}: {name} ({row['probability']:.1%}), predicted {row['predicted']}."
        return View(
            picture, heat_overlay(picture, evidence["maps"][image] / np.float32(255)), text, box
        )


def _listed(people: pd.DataFrame) -> list[tuple[str, Any]]:
    return [(f"q = {q:.2f}  {key}", key) for key, q in people["full"].items()]
