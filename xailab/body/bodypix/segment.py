"""BodyPix's parts of the person in a box."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from ...images.boxes import Box, window
from ...images.reading import Picture
from ...images.regions import Regions
from ...runs.files import PathLike
from ..fallback import SegmentationError, too_small
from ..parts import PARTS
from .instances import belongs_to_chosen
from .network import BodyPix, Heads, load_bodypix, upsample

MIN_HEIGHT = 80
_CROP_SIDE = 513
_SECOND_CROP_SIDE = 641
_EDGE_REACH = 0.035
_CONTEXT = 0.3
_THRESHOLD = 0.6
_MIN_BOX_SHARE = 0.1
_MIN_PART_SHARE = 0.001


def bodypix_parts(
    picture: Picture, box: Box, checkpoint: PathLike | None = None, min_height: float = MIN_HEIGHT
) -> Regions:
    """Level 0's 24 parts, clipped to the box."""
    if box[3] - box[1] < min_height:
        return too_small(picture, box, min_height)
    parts, others = _segment(load_bodypix(checkpoint), picture, box)
    if (parts[window(box, picture.shape)] >= 0).mean() < _MIN_BOX_SHARE:
        raise SegmentationError("BodyPix")
    return Regions(parts, PARTS, spared=others)


def _segment(
    network: BodyPix, picture: Picture, box: Box
) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
    """The chosen person's part ids, and a mask of other people, at the picture's size."""
    near = window(box, picture.shape, _CONTEXT * (box[3] - box[1]))
    crop = picture[near]
    enlarged, heads = _look(network, crop, _CROP_SIDE)
    size = enlarged.shape[0], enlarged.shape[1]
    # A second look, mirrored and closer, steadies the outline.
    _, mirrored = _look(network, crop[:, ::-1], _SECOND_CROP_SIDE)
    outline = (upsample(heads.person, size) + upsample(mirrored.person, size).flip(2))[0] / 2

    origin = np.array([near[1].start, near[0].start] * 2)
    x0, y0, x1, y1 = (np.array(box) - origin) * np.tile(np.divide(size, crop.shape[:2])[::-1], 2)
    is_nearest = belongs_to_chosen(heads, size, (x0, y0, x1, y1))
    sharpened = _follow_edges(
        (outline.sigmoid() * is_nearest).numpy(), enlarged, _EDGE_REACH * (y1 - y0)
    )
    chosen = torch.from_numpy(sharpened > _THRESHOLD)
    others = (outline.sigmoid() > _THRESHOLD) & ~is_nearest
    logits = upsample(heads.parts, size)
    # A few stray pixels would cost a whole player, so they join their second-best part.
    areas = logits.max(0).indices[chosen].bincount(minlength=len(PARTS))
    logits[areas < _MIN_PART_SHARE * areas.sum()] = -torch.inf
    ids = torch.where(chosen, logits.max(0).indices, torch.where(others, -2, -1)).short().numpy()

    everyone = np.full(picture.shape[:2], -1, np.int16)
    everyone[near] = cv2.resize(ids, crop.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    parts = np.full_like(everyone, -1)
    inside = window(box, picture.shape)
    parts[inside] = everyone[inside].clip(-1)
    return parts, everyone == -2


def _look(network: BodyPix, crop: Picture, long_side: int) -> tuple[Picture, Heads]:
    scale = long_side / max(crop.shape[:2])
    size = network.side(crop.shape[1] * scale), network.side(crop.shape[0] * scale)
    resampling = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    resized = np.asarray(cv2.resize(crop, size, interpolation=resampling), np.uint8)
    return resized, network.heads(torch.from_numpy(resized).permute(2, 0, 1).float())


def _follow_edges(mask: NDArray[np.float32], picture: Picture, reach: float) -> NDArray[np.float32]:
    """A guided filter: the coarse mask, refitted locally as a linear function of colour."""

    def local_mean(values: NDArray[np.floating]) -> NDArray[np.float32]:
        return np.asarray(cv2.blur(values, (int(reach) | 1,) * 2), np.float32)

    colours = picture.astype(np.float32) / 255
    mean_colour, mean_mask = local_mean(colours), local_mean(mask)
    covariance = local_mean(colours * mask[..., None]) - mean_colour * mean_mask[..., None]
    variance = (local_mean(colours**2) - mean_colour**2).sum(2, keepdims=True)
    slopes = covariance / (variance + 0.001)
    offsets = mean_mask - (slopes * mean_colour).sum(2)
    return np.asarray((local_mean(slopes) * colours).sum(2) + local_mean(offsets))
