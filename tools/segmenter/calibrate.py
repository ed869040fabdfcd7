"""Fit the judge of part maps to people whom the network was not trained on."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import least_squares
from scipy.special import expit
from tqdm.auto import tqdm

from xailab.body.crop import resized
from xailab.body.network import CHOSEN, KINDS, PartNetwork
from xailab.body.parts import name_at
from xailab.body.prediction import PARTS, Prediction
from xailab.body.segmenter import MIN_BOX_SHARE, PASS_MARKS, Judge

from .augment import filmed, harder
from .people import KIND, OWNER, UNKNOWN, Person

# For each of `PARTS`, and then for the background: its index in `KINDS`.
KIND_OF_PART = np.array(
    [KINDS.index(name_at(part, 2).split(" ", 1)[-1].replace("face", "head")) for part in PARTS]
    + [-1]
)
_MERGED_KIND = np.array([0, 1, 2, 2, 3, 3, -1])
_HARD_COPIES = 3


def shrunk(person: Person, height: float) -> Person:
    """The picture at that height of the box. The labels keep their size."""
    rows, columns = person.labels.shape[:2]
    scale = min(1.0, height / (person.box[3] - person.box[1]))
    size = max(2, round(columns * scale)), max(2, round(rows * scale))
    x0, y0, x1, y1 = (np.array(person.box) * np.tile(np.divide(size, (columns, rows)), 2)).tolist()
    return replace(person, picture=resized(person.picture, size), box=(x0, y0, x1, y1))


def kinds_of(prediction: Prediction, person: Person) -> NDArray[np.int64]:
    """The predicted kind of part for each of the person's labels."""
    labels, _ = prediction.regions(person.picture.shape)
    size = person.labels.shape[1::-1]
    labels = np.asarray(cv2.resize(labels, size, interpolation=cv2.INTER_NEAREST_EXACT), np.int16)
    return np.asarray(KIND_OF_PART[labels])


def accuracies(kinds: NDArray[np.int64], person: Person) -> list[float]:
    """What the judge predicts: the share that is right, of fine parts and of whole limbs."""
    truth, owner = person.labels[..., KIND], person.labels[..., OWNER]
    either = ((kinds >= 0) & (owner != UNKNOWN)) | (owner == CHOSEN)
    pairs = (kinds, truth), (_MERGED_KIND[kinds], _MERGED_KIND[truth])
    return [float((ours == theirs)[either].mean()) if either.any() else 0 for ours, theirs in pairs]


def cases(people: Sequence[Person]) -> Iterator[Person]:
    """Each person as they are, and the upright ones also small, dark, crowded and loosely boxed."""
    rng = np.random.default_rng(0)
    crowd = [person for person in people if person.is_upright]
    yield from (person for person in people if person.has_parts)
    for person in [person for person in crowd if person.has_parts] * _HARD_COPIES:
        small = shrunk(harder(person, crowd, rng), np.exp(rng.uniform(np.log(16), np.log(128))))
        yield replace(small, picture=filmed(small.picture, rng))


def calibrate(network: PartNetwork, people: Sequence[Person]) -> tuple[Judge, pd.DataFrame]:
    """The judge, and for each of its verdicts the accuracy of the maps that got it."""
    inputs, truths = [], []
    for case in tqdm(list(cases(people)), "Calibrating", mininterval=30):
        prediction = Prediction.of(network, case.picture, case.box)
        if prediction.box_share >= MIN_BOX_SHARE:
            inputs.append(Judge.inputs(prediction))
            truths.append(accuracies(kinds_of(prediction, case), case))
    design, actual = np.array(inputs), np.array(truths).T
    start = np.zeros(design.shape[1])
    judge = Judge(
        np.array([least_squares(lambda w, y=y: expit(design @ w) - y, start).x for y in actual])
    )
    expected = expit(judge.coefficients @ design.T)
    passes = expected >= np.array(PASS_MARKS)[:, None]
    table = pd.DataFrame(
        {
            "verdict": np.select(list(passes), ["passed", "whole limbs"], "bands"),
            "expected": expected[0],
            "accuracy": actual[0],
            "under a third right": actual[0] < 1 / 3,
        }
    ).groupby("verdict")
    return judge, table.mean().assign(maps=table.size())
