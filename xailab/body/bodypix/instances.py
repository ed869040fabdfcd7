"""Tell the chosen person from others in the crop, by where each cell says its keypoints are."""

from __future__ import annotations

import numpy as np
import torch
import torch.nn.functional as F

from ...images.boxes import Box, iou
from ..parts import PARTS
from .network import Heads, upsample

_REFINEMENTS = 2
_SAME_PERSON = 0.18
_MAX_PEOPLE = 10
_SAME_SKELETON = 0.07
_MAX_OUTSIDE = 0.15
_BOX_SLACK = 0.02
_MIN_SUPPORT = 0.05
_MIN_TORSO = 0.15
_TORSO = torch.tensor([PARTS.index("torso front"), PARTS.index("torso back")])


def belongs_to_chosen(heads: Heads, size: tuple[int, int], box: Box) -> torch.Tensor:
    """Of shape `size`: true where the nearest skeleton is of the person who fits `box` best."""
    poses = _poses(heads, size).flatten(2).permute(2, 0, 1) / (box[3] - box[1])
    on_person = heads.person.flatten() > 0
    skeletons = _modes(poses[on_person])
    everywhere = torch.ones(size, dtype=torch.bool)
    if len(skeletons) < 2:
        return everywhere
    distances = _distances(skeletons, poses)
    cells = (distances.argmin(0) == torch.arange(len(skeletons))[:, None]) & on_person
    places = torch.stack(_cell_centres(heads, size)).flatten(1).flip(0).T
    slack = _BOX_SLACK * (box[3] - box[1])
    in_box = (
        (places >= torch.tensor(box[:2]) - slack) & (places <= torch.tensor(box[2:]) + slack)
    ).all(1)
    outside = (cells & ~in_box).sum(1) / cells.sum(1).clamp(min=1)
    # Striding legs or a bent head can agree on a skeleton of their own, but a person has a torso.
    torsos = (cells & torch.isin(heads.parts.flatten(1).argmax(0), _TORSO)).sum(1)
    is_person = torsos >= _MIN_TORSO * torsos.max()

    # Skeletons that nearly agree are one person's, unless one of them reaches out of the box.
    alike = (_distances(skeletons, skeletons) < _SAME_PERSON) & (outside < _MAX_OUTSIDE)
    groups = (alike | torch.eye(len(skeletons), dtype=torch.bool))[is_person]
    fits = [_fit(places, cells[group].any(0), in_box, box) for group in groups]
    own = groups[int(np.argmax(fits))]
    rivals = ~own & (is_person | (outside >= _MAX_OUTSIDE))
    if not rivals.any():
        return everywhere
    lead = distances[rivals].amin(0) - distances[own].amin(0)
    return upsample(lead.view(heads.person.shape), size)[0] >= 0


def _fit(places: torch.Tensor, cells: torch.Tensor, in_box: torch.Tensor, box: Box) -> float:
    """How well some cells fill the box, and stay inside it."""
    if not cells.any():
        return 0.0
    extent = torch.cat([places[cells].amin(0), places[cells].amax(0)])
    return float(iou(extent.numpy(), box)[0]) * int((cells & in_box).sum())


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
    close = distances < _SAME_SKELETON / 2
    free = torch.ones(len(poses), dtype=torch.bool)
    modes: list[int] = []
    while free.any() and len(modes) < _MAX_PEOPLE:
        support = (close & free).sum(1) * free
        if modes and support.max() < _MIN_SUPPORT * close[modes[0]].sum():
            break
        modes.append(int(support.argmax()))
        free &= distances[modes[-1]] > _SAME_SKELETON
    return poses[modes]
