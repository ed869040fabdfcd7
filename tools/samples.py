"""Redraw the part maps of the embedded photos."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.ndimage import distance_transform_edt

import xailab as xl
from xailab.body.parts import PARTS, name_at
from xailab.datasets.samples import PART_MAPS, sample_photos
from xailab.runs.files import write_archive


def redraw_samples() -> None:
    for person in sample_photos():
        ours, halves = (xl.segment_body(person.image, person.box, level) for level in (1, 0))
        write_archive(PART_MAPS / f"{person.key}.npz", "regions", vars(_halved(ours, halves)))


def _halved(ours: xl.Regions, bodypix: xl.Regions) -> xl.Regions:
    """Our parts at level 0: each pixel takes the nearest of BodyPix's halves of its own part."""
    labels = np.full_like(ours.labels, -1)
    for index, name in enumerate(ours.names):
        halves = [half for half in PARTS if name_at(half, 1) == name]
        seen = [half for half in halves if half in bodypix.names] or halves[:1]
        distances = [
            distance_transform_edt(bodypix.labels != bodypix.names.index(half))
            if half in bodypix.names
            else np.zeros(labels.shape)
            for half in seen
        ]
        nearest = np.array([PARTS.index(half) for half in seen])[np.argmin(distances, axis=0)]
        np.copyto(labels, nearest, "unsafe", ours.labels == index)
    return xl.at_level(replace(ours, labels=labels, names=PARTS), 0)
