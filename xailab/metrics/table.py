"""The table of metrics that need only a map and the model."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from ..images.boxes import Box, area
from .imputation import NOISE, imputed
from .maps import adcc, correlation

PICTURE_SHARES = (0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1)
BOX_SHARES = (0, 0.05, 0.1, 0.2, 0.35, 0.6, 1)
ROAD_SHARES = (0.2, 0.4, 0.6, 0.8)
LOWER_IS_BETTER = (
    "deletion",
    "average drop",
    "complexity",
    "similarity after randomising",
    "blank",
)
# These need the method as well as its map, and these a score in 0..1.
NEED_THE_METHOD = ("ADCC", "coherency")
NEED_A_PROBABILITY = ("ADCC", "average drop", "drop in deletion")
_PASS_SIZE, _PASS_PIXELS = 8, 4_000_000


@dataclass(frozen=True)
class MapBatch:
    """What a metric gets. Each thing that costs a pass through the model is worked out once.

    Attributes
    ----------
    maps : (batch, H, W) in 0..1
    inputs : (batch, channels, H, W), normalised, so that 0 is the mean colour
    original : (batch,), each target's probability, or q for a detection
    probability : function
        Gives that for other inputs: one batch, or several one after the other.
    remap : function or None
        Gives the same method's maps for other inputs, and the probabilities with them.
    box : (x0, y0, x1, y1) or None
        A detection's box, of whose area the curves take their shares.
    """

    maps: Tensor
    inputs: Tensor
    original: Tensor
    probability: Callable[[Tensor], Tensor]
    remap: Callable[[Tensor], tuple[Tensor, Tensor]] | None = None
    box: Box | None = None

    @cached_property
    def remapped(self) -> tuple[Tensor, Tensor]:
        """The maps and probabilities of the inputs times the maps."""
        masked = self.inputs * self.maps[:, None]
        return self.remap(masked) if self.remap else (self.maps, self.probability(masked))

    @property
    def shares(self) -> Tensor:
        return torch.tensor(PICTURE_SHARES if self.box is None else BOX_SHARES)

    @cached_property
    def curves(self) -> tuple[Tensor, Tensor]:
        """Insertion and deletion, each (batch, shares): with only the top, and without it."""
        # The top 100% of a picture is all of it, so two more points are known.
        shares = self.shares[1 : None if self.box else -1].tolist()
        sides = (side for share in shares for side in (self.top(share), ~self.top(share)))
        empty = self.probability(0 * self.inputs)[:, None]
        scores = self.scores(self.inputs * side[:, None] for side in sides)
        full = self.original[:, None]
        kept = torch.cat([empty, scores[:, ::2], full], 1)
        hidden = torch.cat([full, scores[:, 1::2], empty], 1)
        return kept[:, : len(self.shares)], hidden[:, : len(self.shares)]

    def top(self, share: float) -> Tensor:
        """Which pixels rank in that top share of the area. Ties go in reading order."""
        return self._ranks < share * (area(self.box) if self.box else self.maps[0].numel())

    def scores(self, versions: Iterable[Tensor]) -> Tensor:
        """(batch, versions), for several changed copies of the inputs, a few at a time."""
        count = min(_PASS_SIZE // len(self.maps), _PASS_PIXELS // self.maps.numel())
        waiting, scores = iter(versions), []
        while some := list(islice(waiting, max(1, count))):
            scores.append(self.probability(torch.cat(some)).view(len(some), -1))
        return torch.cat(scores).T

    def drop_to(self, probabilities: Tensor) -> Tensor:
        return ((self.original - probabilities) / self.original).clamp(0, 1)

    @cached_property
    def _ranks(self) -> Tensor:
        order = self.maps.flatten(1).argsort(dim=1, descending=True, stable=True)
        places = torch.arange(order.shape[1]).expand_as(order)
        return torch.empty_like(order).scatter_(1, order, places).view_as(self.maps)


def insertion(batch: MapBatch) -> Tensor:
    return torch.trapezoid(batch.curves[0], batch.shares)


def deletion(batch: MapBatch) -> Tensor:
    return torch.trapezoid(batch.curves[1], batch.shares)


def road(batch: MapBatch) -> Tensor:
    """Half the mean gap between keeping and removing the top shares, with the rest imputed."""
    rng, inputs = np.random.default_rng(0), batch.inputs.float().numpy()
    noise = NOISE * rng.standard_normal(inputs.shape[1:], np.float32)

    def filled(known: Tensor) -> Tensor:
        pairs = zip(inputs, known.numpy(), strict=True)
        return torch.from_numpy(
            np.stack([imputed(one, mask) + noise * ~mask for one, mask in pairs])
        )

    sides = (side for share in ROAD_SHARES for side in (batch.top(share), ~batch.top(share)))
    scores = batch.scores(map(filled, sides))
    return (scores[:, ::2] - scores[:, 1::2]).mean(1) / 2


def average_drop(batch: MapBatch) -> Tensor:
    return batch.drop_to(batch.remapped[1])


def coherency(batch: MapBatch) -> Tensor:
    return ((correlation(batch.maps, batch.remapped[0]) + 1) / 2).nan_to_num(0)


def complexity(batch: MapBatch) -> Tensor:
    return batch.maps.mean((1, 2))


def drop_in_deletion(batch: MapBatch) -> Tensor:
    return batch.drop_to(batch.probability(batch.inputs * (1 - batch.maps[:, None])))


METRICS: dict[str, Callable[[MapBatch], Tensor]] = {
    "gap": lambda batch: insertion(batch) - deletion(batch),
    "insertion": insertion,
    "deletion": deletion,
    "ROAD": road,
    "ADCC": lambda batch: adcc(coherency(batch), complexity(batch), average_drop(batch)),
    "average drop": average_drop,
    "coherency": coherency,
    "complexity": complexity,
    "increase in confidence": lambda batch: batch.remapped[1] > batch.original,
    "drop in deletion": drop_in_deletion,
    "blank": lambda batch: batch.maps.amax((1, 2)) == 0,
}


def scores_of(batch: MapBatch, names: Collection[str]) -> dict[str, Tensor]:
    """Those metrics' scores for each map."""
    scores = {
        name: torch.as_tensor(metric(batch)).float()
        for name, metric in METRICS.items()
        if name in names
    }
    for name, values in scores.items():
        if values.shape != batch.original.shape:
            raise ValueError(f"The metric {name!r} must return one number for each map.")
    return scores
