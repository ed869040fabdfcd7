"""Our own segmenter: the network's map, passed, merged or given up as its judge decides."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..images.boxes import Box
from ..images.reading import Picture
from ..images.regions import Regions
from ..runs.tensors import read_tensors
from .fallback import SegmentationError, bands, too_small
from .network import PartNetwork
from .parts import at_level
from .prediction import PARTS, Prediction

WEIGHTS = Path(__file__).with_name("segmenter.safetensors")
MIN_HEIGHT = 20
MIN_BOX_SHARE = 0.03
# The least expected accuracy at which a map passes, and at which its merged parts do.
PASS_MARKS = 0.45, 0.4
_COARSEST = 3


@dataclass(frozen=True)
class Judge:
    """A logistic model of a map's accuracy: its pixels with the right part, over all pixels that
    it or the truth gives the person. `coefficients` has a row for fine and for merged parts.
    """

    coefficients: NDArray[np.float64]

    @staticmethod
    def inputs(prediction: Prediction) -> list[float]:
        return [1.0, *prediction.evidence().values()]

    def accuracies(self, prediction: Prediction) -> NDArray[np.float64]:
        return np.asarray(1 / (1 + np.exp(-self.coefficients @ self.inputs(prediction))))


@cache
def load_segmenter() -> tuple[PartNetwork, Judge]:
    tensors, about = read_tensors(WEIGHTS)
    with torch.random.fork_rng([]), torch.inference_mode(False), torch.device("cpu"):
        network = PartNetwork().float().eval().requires_grad_(False)
        network.load_state_dict(tensors)
    return network, Judge(np.array(about["judge"]))


def own_parts(picture: Picture, box: Box, min_height: float = MIN_HEIGHT) -> Regions:
    """Level 1's 14 parts; or level 3's, or bands, with a note that says why."""
    if box[3] - box[1] < min_height:
        return too_small(picture, box, min_height)
    network, judge = load_segmenter()
    prediction = Prediction.of(network, picture, box)
    labels, others = prediction.regions(picture.shape)
    if prediction.box_share < MIN_BOX_SHARE or labels.max() < 0:
        raise SegmentationError("The segmenter")
    regions = Regions(labels, PARTS, spared=others)
    fine, merged = judge.accuracies(prediction)
    if fine >= PASS_MARKS[0]:
        return regions
    doubt = f"only about {fine:.0%} of the part map is expected to be right"
    if merged >= PASS_MARKS[1]:
        return replace(at_level(regions, _COARSEST), note=f"Limbs are whole: {doubt}.")
    return bands(picture, box, doubt, others)
