"""The table of metrics that need only a map and the model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from .maps import adcc, correlation


@dataclass(frozen=True)
class MapBatch:
    """What a metric gets. Each thing that costs a pass through the model is worked out once.

    Attributes
    ----------
    maps : (batch, H, W) in 0..1
    inputs : (batch, channels, H, W), normalised
    original : (batch,), each target's probability
    probability : function
        Gives that for other inputs.
    remap : function
        Gives the same method's maps for other inputs, and the probabilities with them.
    """

    maps: Tensor
    inputs: Tensor
    original: Tensor
    probability: Callable[[Tensor], Tensor]
    remap: Callable[[Tensor], tuple[Tensor, Tensor]]

    @cached_property
    def remapped(self) -> tuple[Tensor, Tensor]:
        """The maps and probabilities of the inputs times the maps."""
        return self.remap(self.inputs * self.maps[:, None])

    def drop_to(self, probabilities: Tensor) -> Tensor:
        return ((self.original - probabilities) / self.original).clamp(0, 1)


def average_drop(batch: MapBatch) -> Tensor:
    return batch.drop_to(batch.remapped[1])


def coherency(batch: MapBatch) -> Tensor:
    return ((correlation(batch.maps, batch.remapped[0]) + 1) / 2).nan_to_num(0)


def complexity(batch: MapBatch) -> Tensor:
    return batch.maps.mean((1, 2))


def drop_in_deletion(batch: MapBatch) -> Tensor:
    return batch.drop_to(batch.probability(batch.inputs * (1 - batch.maps[:, None])))


METRICS: dict[str, Callable[[MapBatch], Tensor]] = {
    "ADCC": lambda batch: adcc(coherency(batch), complexity(batch), average_drop(batch)),
    "average drop": average_drop,
    "coherency": coherency,
    "complexity": complexity,
    "increase in confidence": lambda batch: batch.remapped[1] > batch.original,
    "drop in deletion": drop_in_deletion,
    "blank": lambda batch: batch.maps.amax((1, 2)) == 0,
}


def scores_of(batch: MapBatch) -> dict[str, Tensor]:
    """Each metric's score for each map."""
    scores = {name: torch.as_tensor(metric(batch)).float() for name, metric in METRICS.items()}
    for name, values in scores.items():
        if values.shape != batch.original.shape:
            raise ValueError(f"The metric {name!r} must return one number for each map.")
    return scores
