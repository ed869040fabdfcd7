"""Which side of the body each limb pixel is on.

The shape of the labels splits a pair of limbs in two. Where VOC's makers say which way the person
faces, that names the two; otherwise BodyPix does, if its two views agree.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.segmentation import watershed

from .pascal import HEAD, LOWER_ARM, LOWER_LEG, TORSO, UPPER_ARM, UPPER_LEG

Mask = NDArray[np.bool_]
Signs = NDArray[np.int8]

_MIN_PIECE = 0.12
_MIN_VOTE = 0.15
# Seen from the front, a person's left is on the right of the picture.
_LEFT_LIES = {"Frontal": 1, "Rear": -1}
# Someone who faces the picture's left turns their left side to the camera.
_NEAR_SIDE = {"Left": 1, "Right": -1}


def sides_of(classes: NDArray[np.int8], facing: str, leftness: NDArray[np.int8]) -> Signs:
    """1 on one person's left limbs, -1 on the right ones, and 0 where that is not known."""
    sides = np.zeros(classes.shape, np.int8)
    if not (classes == TORSO).any():
        return sides
    across, along = _body_axes(classes)
    arms = _split(classes == UPPER_ARM, classes == LOWER_ARM, across)
    upper_legs, lower_legs = classes == UPPER_LEG, classes == LOWER_LEG
    legs = _split_legs(upper_legs, lower_legs, across, along, facing in _NEAR_SIDE)
    votes = leftness / 100
    if facing not in _NEAR_SIDE:
        return (arms + legs) * np.int8(_LEFT_LIES.get(facing) or _voted(arms + legs, votes))
    # In profile, more of the near limb shows than of the far one.
    arm_lead, leg_lead = (
        halves[shown].mean() if shown.any() else 0
        for halves, shown in ((arms, classes == UPPER_ARM), (legs, upper_legs | lower_legs))
    )
    near = _NEAR_SIDE[facing]
    sides += arms * int(np.sign(arm_lead) * near if abs(arm_lead) > 0.3 else _voted(arms, votes))
    # Nothing tells a stride's near leg from its far one. Named as from the front, they stay two.
    sides += legs * int(np.sign(leg_lead) * near if abs(leg_lead) > 0.55 else 1)
    return sides


def _voted(halves: Signs, votes: NDArray[np.float64]) -> int:
    """1 if both views take the half marked 1 for the left, -1 if both take the other, else 0."""
    if not halves.any():
        return 0
    leads = (votes * halves)[:, halves != 0].mean(1)
    return int(np.sign(leads[0])) if leads.prod() > 0 and abs(leads).min() > _MIN_VOTE else 0


def _body_axes(classes: NDArray[np.int8]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each pixel's distance from the torso's centre, across the body and along it."""
    centre = np.array(ndimage.center_of_mass(classes == TORSO))
    down = np.array([1.0, 0.0])
    if (classes == HEAD).any():
        from_head = centre - ndimage.center_of_mass(classes == HEAD)
        down = 0.5 * down + from_head / (np.linalg.norm(from_head) or 1)
        down /= np.linalg.norm(down)
    rows, columns = np.indices(classes.shape) - centre[:, None, None]
    return columns * down[0] - rows * down[1], rows * down[0] + columns * down[1]


def _pieces(mask: Mask) -> list[Mask]:
    """The two biggest connected pieces that are not specks."""
    labels, _ = ndimage.label(mask)
    areas = np.bincount(labels[mask], minlength=2)
    return [labels == one for one in areas.argsort()[-2:] if areas[one] > _MIN_PIECE * areas.max()]


def _split(first: Mask, second: Mask, across: NDArray[np.float64]) -> Signs:
    """A pair of limbs as -1 and 1, in their order across the body, grown from `first`'s pieces."""
    pieces = sorted(_pieces(first), key=lambda piece: across[piece].mean())
    seeds = np.zeros(first.shape, np.int32)
    for index, piece in enumerate(pieces):
        seeds[piece] = 1 + (index if len(pieces) == 2 else across[piece].mean() > 0)
    both = first | second
    grown = watershed(np.zeros(first.shape), seeds, mask=ndimage.binary_dilation(both, None, 2))
    halves = np.array([0, -1, 1], np.int8)[grown] * both
    if len(pieces) == 1:
        # A lower limb that hangs on nothing is the other one, if this one has its own.
        attached = (halves != 0) & second
        if attached.any():
            halves[second & ~attached] = -halves[pieces[0]][0]
    return halves


def _split_legs(
    upper: Mask, lower: Mask, across: NDArray[np.float64], along: NDArray[np.float64], profile: bool
) -> Signs:
    if len(_pieces(upper)) == 2:
        return _split(upper, lower, across)
    if len(_pieces(lower)) == 2:
        return _split(lower, upper, across)
    if profile:
        return _split(upper, lower, across)
    # Legs that touch all the way down are halved at each height.
    legs, halves = upper | lower, np.zeros(upper.shape, np.int8)
    if legs.any() and np.ptp(along[legs]) > 0.6 * np.ptp(across[legs]):
        heights = (along[legs] - along[legs].min()).astype(int) // 3
        middles = np.bincount(heights, across[legs]) / np.bincount(heights).clip(1)
        halves[legs] = np.where(across[legs] > middles[heights], 1, -1)
    return halves
