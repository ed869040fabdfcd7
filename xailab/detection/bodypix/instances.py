"""Tell the chosen person from others in the crop, by where each cell says its keypoints are."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F

from ...images.boxes import Box, iou
from .network import Heads, upsample
from .parts import PARTS

_REFINEMENTS = 2
_SAME_PERSON = 0.18
_MAX_PEOPLE = 6
_MIN_SUPPORT = 0.08
_MIN_TRUNK = 0.15
_TRUNK = torch.tensor(
    [index for index, part in enumerate(PARTS) if "torso" in part or "face" in part]
)


def belongs_to_chosen(heads: Heads, size: tuple[int, int], box: Box) -> torch.Tensor:
    """Of shape `size`: true where the nearest skeleton is the one that fits `box` best."""
    poses = _poses(heads, size).flatten(2).permute(2, 0, 1) / (box[3] - box[1])
    weights = heads.person.sigmoid().flatten()
    on_person = weights > 0.5
    skeletons = _modes(poses[on_person])
    if len(skeletons) < 2:
        return torch.ones(size, dtype=torch.bool)
    distances = _distances(skeletons, poses)
    # Striding legs often agree on a skeleton of their own, but a person also has a trunk.
    is_trunk = on_person & torch.isin(heads.parts.flatten(1).argmax(0), _TRUNK)
    trunks = distances.argmin(0)[is_trunk].bincount(minlength=len(skeletons))
    distances = distances[trunks >= _MIN_TRUNK * trunks.max()]
    if len(distances) < 2:
        return torch.ones(size, dtype=torch.bool)
    places, owner = (
        torch.stack(_cell_centres(heads, size)).flatten(1).flip(0).T,
        distances.argmin(0),
    )
    chosen = int(
        np.argmax(
            [_fit(places[on_person & (owner == index)], box) for index in range(len(distances))]
        )
    )
    distances = distances.unflatten(1, heads.person.shape[1:])
    others = torch.cat([distances[:chosen], distances[chosen + 1 :]]).amin(0)
    return upsample((others - distances[chosen])[None], size)[0] >= 0


def _fit(places: torch.Tensor, box: Box) -> float:
    """How well the (x, y) cells of one person fill the box, and stay inside it."""
    if not len(places):
        return 0.0
    inside = ((places >= torch.tensor(box[:2])) & (places <= torch.tensor(box[2:]))).all(1)
    extent = torch.cat([places.amin(0), places.amax(0)])
    return float(iou(extent.numpy(), box)[0] * inside.sum())


def _cell_centres(heads: Heads, size: tuple[int, int]) -> tuple[torch.Tensor, ...]:
    axes = (
        torch.linspace(0, side - 1, n) for side, n in zip(size, heads.person.shape[1:], strict=True)
    )
    return torch.meshgrid(*axes, indexing="ij")


def _poses(heads: Heads, size: tuple[int, int]) -> torch.Tensor:
    """(17, 2, h, w): for each cell, its person's keypoints, after following the offsets."""
    places = torch.stack(_cell_centres(heads, size)) + heads.long_offsets
    extent = torch.tensor(size)[:, None, None] - 1
    for offsets in [heads.long_offsets] * _REFINEMENTS + [heads.short_offsets]:
        grid = (places / extent * 2 - 1).flip(1).permute(0, 2, 3, 1)
        places = places + F.grid_sample(offsets, grid, padding_mode="border", align_corners=True)
    return places


def _distances(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """The mean distance between corresponding keypoints, for every pair of poses."""
    return torch.cdist(first.transpose(0, 1), second.transpose(0, 1)).mean(0)


def _modes(poses: torch.Tensor) -> torch.Tensor:
    """The skeletons on which many cells agree, the best supported first."""
    distances = _distances(poses, poses)
    close = distances < _SAME_PERSON / 2
    free = torch.ones(len(poses), dtype=torch.bool)
    modes: list[int] = []
    while free.any() and len(modes) < _MAX_PEOPLE:
        support = (close & free).sum(1) * free
        if modes and support.max() < _MIN_SUPPORT * close[modes[0]].sum():
            break
        modes.append(int(support.argmax()))
        free &= distances[modes[-1]] > _SAME_PERSON
    return poses[modes]
