"""What a detector's report says."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from ..methods.losses import HALVES
from ..plots.audit import rates_figure
from ..plots.page import Example, Page, Section, rates_table
from ..plots.raster import brightened, enlarged, painted_regions, with_box
from ..plots.style import centred_colours
from .findings import share_text

if TYPE_CHECKING:
    from .study_result import Study

_EXAMPLES, _FINDING_EXAMPLES = 12, 4
_CAUSES = {
    "low score": "a box in the right place, with a score under 0.5",
    "poor box": "a confident box that fits badly (IoU under 0.5)",
    "no candidate": "no box in the right place at all",
}
_CHECKED = (
    "The study looked for groups that are missed more than the rest, and for single parts without "
    "which most detections are lost. It cannot see a fault that this data does not show, and it "
    "does not count false alarms. Groups can overlap: small people are often occluded too."
)
_RELEVANCE = (
    "The quality q of a detection is its score times its overlap with the true box, from 0 to 1. "
    "A region's relevance is the q that it adds on average. Red helps and blue hurts."
)


def detector_page(study: Study, photos: bool) -> Page:
    found = study.findings
    findings = [
        Section(one.text, examples=_examples(study, one.examples[:_FINDING_EXAMPLES], photos))
        for one in found
    ]
    title = f"Audit of {study.settings['detector']['name']} on {study.settings['data']}"
    facts, sections = list(_facts(study, bool(found))), list(_sections(study, photos))
    return Page(title, findings, facts, _CHECKED, sections, study.settings)


def _facts(study: Study, has_findings: bool) -> Iterator[str]:
    counts, noun = study.counts, study.noun
    if not counts["detected"] + counts["missed"]:
        yield f"The study is empty: no {noun} could be explained, so it says nothing of the model."
    else:
        everyone = study.miss_rates().iloc[0]
        if np.isnan(everyone["low"]):
            yield "There are too few pictures to say which groups are missed or parts needed."
        elif not has_findings:
            yield "No group stands out as missed more often, and no single part as needed."
        missed = f"{counts['missed']} of {everyone['count']} {noun}"
        yield f"The detector misses {missed}: {share_text(everyone)}."
    if counts["missed"]:
        cause, count = next(iter(study.causes.items()))
        yield f"The most common cause, in {count} of the misses, is {_CAUSES[str(cause)]}."
    if counts["detected"] and study.has_parts:
        means = study.summary()
        leading = means["mean"][means["count"] >= means["count"].max() / 2].nlargest(3)
        parts = ", ".join(f"{part} {mean:.2f}" for part, mean in leading.items())
        yield f"The parts that add most to a detection's quality, on average: {parts}."
    for half, rate in study.loss_rates().filter(HALVES, axis=0).iterrows():
        yield f"With the {half} hidden, it loses {share_text(rate)} of those it had found."
    if counts["skipped"]:
        yield f"{counts['skipped']} were skipped, since their picture or box could not be used."


def _sections(study: Study, photos: bool) -> Iterator[Section]:
    counts, people, noun = study.counts, study.people, study.noun
    if counts["detected"] + counts["missed"]:
        rates = study.miss_rates()
        text = "A miss has no box with both a score and an IoU of 0.5 or more."
        table = rates_table(rates, "rate", "missed")
        yield Section("Who is missed", text, rates_figure(rates, "Share that is missed"), table)
    if counts["missed"]:
        causes = study.causes.to_frame().assign(meaning=lambda table: table.index.map(_CAUSES))
        tallest = people[people["missed"]].sort_values("height", ascending=False).index
        examples = _examples(study, tallest, photos)
        text = f"The tallest of the missed {noun} follow. In each map, red helps and blue hurts."
        yield Section("Why they are missed", text, table=causes, examples=examples)
    if counts["detected"]:
        typical = people[people["status"] == "detected"].sample(frac=1, random_state=0).index
        examples = _examples(study, typical[: _EXAMPLES // 2], photos)
        yield Section("What detections rest on", _RELEVANCE, study.plot(), examples=examples)
    if counts["missed"]:
        text = "The same for the faint or misplaced boxes of the missed, on its own colour scale."
        text = text if counts["detected"] else _RELEVANCE
        # Misses are few, and many have whole limbs only: finer parts would each rest on one or two.
        yield Section("What misses rest on", text, study.plot(level=3, status="missed"))
    if len(losses := study.loss_rates()):
        text = f"Each was hidden on its own, on the {noun} that the detector had found."
        yield Section("What loses a detection", text, rates_figure(losses, "Share that is lost"))
    if counts["skipped"] and photos:
        skipped = people[people["status"] == "skipped"][["reason"]]
        yield Section("Skipped", f"The first {_EXAMPLES} at most.", table=skipped[:_EXAMPLES])


def _examples(study: Study, keys: Iterable[str], photos: bool) -> list[Example]:
    results = {key: study.explanation(key) for key in islice(keys, _EXAMPLES)}
    colours = centred_colours(study.table["relevance"].quantile([0.01, 0.99]))
    heights, examples = study.people["height"], []
    for key, result in results.items():
        shown = brightened(result.picture) if photos else np.full_like(result.picture, 255)
        picture, labels, factor = enlarged(shown, result.regions.labels)
        pictures = [painted_regions(picture, labels, colours.to_rgba(result.estimate.values))]
        lines = [f"{heights[key]:.0f} px, q = {result.full:.2f}", result.miss]
        if photos:
            pictures.insert(0, with_box(picture, result.box, factor))
            lines += [None if shown is result.picture else "shown brighter", key]
        examples.append(Example(pictures, "\n".join(filter(None, lines))))
    return examples
