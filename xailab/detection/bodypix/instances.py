"""Tell the chosen person from others in the crop, by where each cell says its keypoints are."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F

from ...images.boxes import Box
from .network import Heads, upsample

_REFINEMENTS = 2
_SAME_PERSON = 0.18
_MAX_PEOPLE = 6
_MIN_SUPPORT = 0.08


def belongs_to_chosen(heads: Heads, size: tuple[int, int], box: Box) -> torch.Tensor:
    """Of shape `size`: true where the nearest skeleton is the one that fits `box` best."""
    poses = _poses(heads, size).flatten(2).permute(2, 0, 1) / (box[3] - box[1])
    weights = heads.person.sigmoid().flatten()
    on_person = weights > 0.5
    skeletons = _modes(poses[on_person])
    if len(skeletons) < 2:
        return torch.ones(size, dtype=torch.bool)
    distances = _distances(skeletons, poses).unflatten(1, heads.person.shape[1:])
    owner = distances.argmin(0)
    rows, columns = _cell_centres(heads, size)
    in_box = (columns >= box[0]) & (columns <= box[2]) & (rows >= box[1]) & (rows <= box[3])
    fits = []
    for index in range(len(skeletons)):
        own = (owner == index) & on_person.view(owner.shape)
        fits.append(float((own & in_box).sum() / (own | in_box).sum().clamp(min=1)))
    chosen = int(np.argmax(fits))
    others = torch.cat([distances[:chosen], distances[chosen + 1 :]]).amin(0)
    return upsample((others - distances[chosen])[None], size)[0] >= 0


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
