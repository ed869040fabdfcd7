"""What PASCAL's labels lack, from two other models: SAM says whose a pixel is, and BodyPix which
side it is on and whether it is a hand or a foot.
"""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray

from xailab.body.bodypix.network import load_bodypix, upsample
from xailab.body.parts import PARTS
from xailab.images.boxes import Box, bounding_box, window
from xailab.images.reading import Picture
from xailab.models.borrowing import has_bfloat16
from xailab.runs.files import atomic

from .pascal import LOWER_ARM, LOWER_LEG, UPPER_ARM, Photo, read_photo

_SAM = "facebook/sam-vit-base"
_SAM_SIDE, _SAM_GRID = 448, 28
_IMAGENET = np.array([[123.675, 116.28, 103.53], [58.395, 57.12, 57.375]], np.float32)
_BOX_SLACK = 2
_MIN_SHARED = 0.02
_BODYPIX_SIDE = 417
_MIN_BODYPIX_HEIGHT = 70


def _channels(*words: str) -> torch.Tensor:
    return torch.tensor([any(word in part for word in words) for part in PARTS])


_LIMB = _channels("arm", "hand", "leg", "foot")
_LEFT, _RIGHT = _channels("left") & _LIMB, _channels("right") & _LIMB
_ENDS = {LOWER_ARM: ("hand", "lower arm"), LOWER_LEG: ("foot", "lower leg")}


def teach(folder: Path, out: Path, name: str) -> None:
    """Save the teachers' answers for one picture, unless they are there."""
    file = out / f"{name}.npz"
    if file.exists():
        return
    photo = read_photo(folder, name)
    with torch.inference_mode():
        owners = _owners(photo)
        leftness = np.zeros((2, *owners.shape), np.int8)
        ends = np.full(owners.shape, -1, np.int8)
        for index, box in enumerate(photo.boxes):
            limbs = (owners == index) & (photo.classes >= UPPER_ARM)
            if limbs.any() and box[3] - box[1] >= _MIN_BODYPIX_HEIGHT:
                near = window(box, owners.shape, 0.15 * (box[3] - box[1]))
                own_leftness, own_ends = _limb_votes(photo.picture[near], photo.classes[near])
                np.copyto(leftness[:, *near], own_leftness, where=limbs[near])
                np.copyto(ends[near], own_ends, where=limbs[near])
    with atomic(file) as partial, partial.open("wb") as opened:
        np.savez_compressed(opened, owners=owners, leftness=leftness, ends=ends)


def _owners(photo: Photo) -> NDArray[np.int8]:
    """For each labelled pixel, the index of its person's box; -1 elsewhere."""
    claims = np.zeros((len(photo.boxes), *photo.classes.shape), bool)
    for claim, box in zip(claims, photo.boxes, strict=True):
        claim[window(box, claim.shape, _BOX_SLACK)] = True
    claims &= photo.classes >= 0
    if not claims.any():
        return np.full(photo.classes.shape, -1, np.int8)
    shared = (claims & (claims.sum(0) > 1)).sum((1, 2))
    rivals = np.flatnonzero(shared > _MIN_SHARED * claims.sum((1, 2)))
    logits = np.zeros(claims.shape, np.float32)
    if len(rivals):
        rivals = np.flatnonzero(shared)
        near = window(bounding_box(claims[rivals].max(0)), claims.shape[1:], 20)
        boxes = np.array(photo.boxes)[rivals] - [near[1].start, near[0].start] * 2
        logits[rivals, *near] = _sam_logits(photo.picture[near], boxes.tolist())
    owners = np.where(claims, logits, -np.inf).argmax(0)
    return np.where(claims.any(0), owners, -1).astype(np.int8)


@cache
def _sam() -> Any:
    """SAM for a smaller input than its own, which is several times faster and good enough."""
    from transformers import SamModel

    sam = SamModel.from_pretrained(_SAM, use_safetensors=True).eval().requires_grad_(False)
    encoder, prompts = sam.vision_encoder, sam.prompt_encoder
    positions = F.interpolate(encoder.pos_embed.permute(0, 3, 1, 2), _SAM_GRID, mode="bicubic")
    encoder.pos_embed.data = positions.permute(0, 2, 3, 1)
    encoder.patch_embed.image_size = (_SAM_SIDE, _SAM_SIDE)
    prompts.input_image_size, prompts.image_embedding_size = _SAM_SIDE, (_SAM_GRID, _SAM_GRID)
    sam.config.prompt_encoder_config.image_embedding_size = _SAM_GRID
    return sam


def _sam_logits(picture: Picture, boxes: list[Box]) -> NDArray[np.float32]:
    height, width = picture.shape[:2]
    side = max(height, width)
    square = np.zeros((side, side, 3), np.float32)
    square[:height, :width] = (picture - _IMAGENET[0]) / _IMAGENET[1]
    pixels = torch.from_numpy(cv2.resize(square, (_SAM_SIDE, _SAM_SIDE))).permute(2, 0, 1)[None]
    with torch.autocast("cpu", enabled=has_bfloat16(pixels.device)):
        embeddings = _sam().get_image_embeddings(pixels).float()
    prompts = torch.tensor([boxes]) * _SAM_SIDE / side
    masks = _sam()(image_embeddings=embeddings, input_boxes=prompts, multimask_output=False)
    return F.interpolate(masks.pred_masks[0], side, mode="bilinear")[:, 0, :height, :width].numpy()


def _limb_votes(
    crop: Picture, classes: NDArray[np.int8]
) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """In percent: each view's lead of left over right, and the chance of a hand or foot (or -1)."""
    network = load_bodypix()
    scale = _BODYPIX_SIDE / max(crop.shape[:2])
    size = network.side(crop.shape[1] * scale), network.side(crop.shape[0] * scale)
    pixels = torch.from_numpy(cv2.resize(crop, size)).permute(2, 0, 1).float()
    plain = network.heads(pixels).parts
    mirrored = network.heads(pixels.flip(2)).parts.flip(2)
    chances = [upsample(view, classes.shape).softmax(0) for view in (plain, mirrored)]
    leads = [view[_LEFT].sum(0) - view[_RIGHT].sum(0) for view in chances]
    leftness = torch.stack([leads[0], -leads[1]])
    mean, ends = (chances[0] + chances[1]) / 2, torch.full(classes.shape, -0.01)
    for part, (end, rest) in _ENDS.items():
        at_end, at_either = mean[_channels(end)].sum(0), mean[_channels(end, rest)].sum(0)
        ends = torch.where(
            torch.from_numpy(classes == part) & (at_either > 0.3), at_end / at_either, ends
        )
    return (100 * leftness).round().char().numpy(), (100 * ends).round().char().numpy()
