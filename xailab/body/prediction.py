"""What our network makes of one box: two mirrored views, joined into one map of parts."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from ..images.boxes import Box, bounding_box, iou
from ..images.reading import Picture
from .crop import View
from .network import CHOSEN, KINDS, OTHER, Logits, PartNetwork
from .parts import parts_at

PARTS = parts_at(1)
_ENDS = {"lower arm": "hand", "lower leg": "foot"}
_BODY_THRESHOLD = 0.45
_MIN_PART_SHARE = 0.003
# A bigger view is decided at this size, and its labels are then enlarged.
_MAX_SIDE = 640


@dataclass(frozen=True, eq=False)
class Prediction:
    """Probabilities of shape (2, channels, h, w): of the plain view and of the mirrored one.

    The second is mirrored back, sides included, so that both describe the picture as it is.
    """

    view: View
    box: Box
    owner: Tensor
    kind: Tensor
    end: Tensor
    left: Tensor

    @classmethod
    def of(cls, network: PartNetwork, picture: Picture, box: Box) -> Prediction:
        view = View.around(box)
        crop, place = torch.from_numpy(view.crop(picture)), torch.from_numpy(view.place(box))
        mirrored_place = torch.stack([1 - place[2], place[1], 1 - place[0], place[3]])
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            both = network(torch.stack([crop, crop.flip(1)]), torch.stack([place, mirrored_place]))
        logits = Logits(*(torch.stack([one[0], one[1].flip(2)]) for one in both))
        size = logits.owner.shape[2:]
        kind, end, left = (F.interpolate(one, size, mode="bilinear") for one in logits[1:])
        left[1] *= -1
        return cls(
            view, box, logits.owner.softmax(1), kind.softmax(1), end.sigmoid(), left.sigmoid()
        )

    @cached_property
    def body(self) -> Tensor:
        return self.owner[:, CHOSEN].mean(0) > _BODY_THRESHOLD

    @property
    def box_share(self) -> float:
        """The body's area over the box's."""
        x0, y0, x1, y1 = self.view.place(self.box)
        return float(self.body.float().mean() / ((x1 - x0) * (y1 - y0)))

    def evidence(self) -> dict[str, float]:
        """Signs of a good map, each in 0..1. The body must not be empty."""
        body, chosen, kinds = self.body, self.owner[:, CHOSEN], self.kind.mean(0)
        chance = chosen.mean(0)
        labels = torch.where(chosen > _BODY_THRESHOLD, self.kind.max(1).indices, -1)
        either = (labels >= 0).any(0)
        shares = kinds.max(0).indices[body].bincount(minlength=len(KINDS)) / body.sum()
        extent = np.divide(bounding_box(body.numpy()), body.shape[::-1] * 2)
        return {
            "outline confidence": float(chance[body].sum() / (body.sum() + chance[~body].sum())),
            "part confidence": float(kinds.amax(0)[body].mean()),
            "agreement of the views": float((labels[0] == labels[1])[either].float().mean()),
            "fit to the box": float(iou(extent, self.view.place(self.box))[0]),
            "head and torso": float((shares[:2] / 0.03).clamp(max=1).mean()),
            "height": min(1.0, float(np.log(self.box[3] - self.box[1]) / np.log(128))),
        }

    def regions(self, shape: tuple[int, ...]) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
        """For a picture of `shape`: indices into `PARTS` or -1, and a mask of other people."""
        view = self.view
        scale = min(1.0, _MAX_SIDE / max(view.height, view.width))
        size = max(1, round(view.height * scale)), max(1, round(view.width * scale))
        maps = torch.cat([self.owner.mean(0), self._part_scores()])[None]
        owner, scores = F.interpolate(maps, size, mode="bilinear", antialias=True)[0].tensor_split(
            [3]
        )
        body = owner[CHOSEN] > _BODY_THRESHOLD
        # A few stray pixels would cost a whole player, so they join their second-best part.
        areas = scores.max(0).indices[body].bincount(minlength=len(PARTS))
        scores[areas < _MIN_PART_SHARE * areas.sum()] = -1
        is_other = owner[OTHER] + owner[CHOSEN] > 0.5
        is_other &= owner[OTHER] > owner[CHOSEN]
        ids = (
            torch.where(body, scores.max(0).indices, torch.where(is_other, -2, -1)).short().numpy()
        )
        in_picture, in_view = view.windows(shape)
        everyone = np.full(shape[:2], -1, np.int16)
        whole = cv2.resize(ids, (view.width, view.height), interpolation=cv2.INTER_NEAREST_EXACT)
        everyone[in_picture] = whole[in_view]
        return everyone.clip(-1), everyone == -2

    def _part_scores(self) -> Tensor:
        """For each of `PARTS`. The kind is decided first, so that an unsure side cannot cost it."""
        kinds = dict(zip(KINDS, self.kind.mean(0), strict=True))
        end, left = self.end.mean(0)[0], self._left()
        scores = {"face": kinds.pop("head"), "torso": kinds.pop("torso")}
        for side, chance in (("left", left), ("right", 1 - left)):
            for kind, score in kinds.items():
                scores[f"{side} {kind}"] = score * _lead(chance)
            for kind, tip in _ENDS.items():
                scores[f"{side} {tip}"] = scores[f"{side} {kind}"] * _lead(end)
                scores[f"{side} {kind}"] *= _lead(1 - end)
        return torch.stack([scores[part] for part in PARTS])

    def _left(self) -> Tensor:
        """Views that swap the arms or the legs would cancel, so the surer one wins."""
        leads = 2 * self.left[:, 0] - 1
        is_leg = self.kind.mean(0)[2:].max(0).indices >= 2
        limbs = self.body * self.kind.mean(0)[2:].sum(0)
        for pair in (~is_leg, is_leg):
            if (leads[0] * leads[1] * limbs * pair).sum() < 0:
                leads[(leads.abs() * limbs * pair).sum((1, 2)).argmin(), pair] *= -1
        return (leads.mean(0) + 1) / 2


def _lead(chance: Tensor) -> Tensor:
    """1 for the likelier of two options, and the odds for the other."""
    return chance / torch.maximum(chance, 1 - chance)
