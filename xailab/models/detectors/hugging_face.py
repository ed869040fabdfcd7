"""Hugging Face object detectors: DETR and its relatives."""

from __future__ import annotations

import json
from typing import Any

import torch
from PIL import Image
from torchvision.ops import box_convert

from ...images.reading import Picture
from ..borrowing import device_and_dtype
from .base import MAX_ASPECT, class_index
from .gradients import Candidates
from .network import NetworkDetector
from .patches import Prepared
from .quality import CONFIDENT

# Pyramids that halve and double their maps need sides that are multiples of this.
_STRIDE = 32


class HuggingFaceDetector(NetworkDetector):
    def __init__(
        self,
        module: Any,
        processor: Any,
        label: int | str | None,
        size: int | None,
        precision: str,
        accelerate: bool,
    ) -> None:
        super().__init__(module, precision, accelerate)
        self._processor = processor or _processor_of(module)
        self._label = class_index(label, module.config.id2label, module.config.num_labels)
        self.by_default = label is None
        own = {name: side for name, side in dict(self._processor.size).items() if side}
        if size is None:
            self._size = own
        elif "shortest_edge" in own:
            self._size = {"shortest_edge": size, "longest_edge": size * MAX_ASPECT}
        else:
            self._size = dict.fromkeys(own, round(size / _STRIDE) * _STRIDE)
        self.settings = {
            "name": module.name_or_path or type(module).__name__,
            "label": module.config.id2label[self._label],
            "size": min(self._size.values()),
            "precision": precision,
        }

    def configuration(self) -> Any:
        options = self._processor.to_dict()
        names = ("image_mean", "image_std", "rescale_factor", "resample", "pad_size")
        return json.dumps(
            [self._size, {k: v for k, v in options.items() if k in names or k.startswith("do_")}],
            default=str,
            sort_keys=True,
        )

    def disagreement(self, ours: list[torch.Tensor], theirs: list[torch.Tensor]) -> float:
        """RT-DETR and its kin sort their queries by score, so each meets its nearest."""
        first, second = (torch.cat([one.float() for one in both], 2)[0] for both in (ours, theirs))
        nearest = torch.cdist(second, first, compute_mode="donot_use_mm_for_euclid_dist").argmin(1)
        return super().disagreement([one[:, nearest] for one in ours], theirs)

    def prepare(self, picture: Picture) -> Prepared:
        device, dtype = device_and_dtype(self.module)
        processor = self._processor
        batch = dict(
            processor(images=Image.fromarray(picture), size=self._size, return_tensors="pt").to(
                device
            )
        )
        pixels = batch.pop("pixel_values").to(dtype)
        mask = batch.get("pixel_mask")
        size = (
            pixels.shape[2:] if mask is None else (int(mask[0, :, 0].sum()), int(mask[0, 0].sum()))
        )
        mean, std = (
            (processor.image_mean, processor.image_std)
            if processor.do_normalize
            else ([0] * 3, [1] * 3)
        )
        return Prepared(pixels, picture.shape, size, mean, std, True, batch)

    def forward(self, pixels: torch.Tensor, prepared: Prepared) -> list[torch.Tensor]:
        extras = {
            name: torch.cat([value] * pixels.shape[0]) for name, value in prepared.extras.items()
        }
        output = self.module(pixel_values=pixels, **extras)
        return [output.logits, output.pred_boxes]

    def classes_in_view(self, outputs: list[torch.Tensor], prepared: Prepared) -> dict[int, Any]:
        is_confident = self._scores(outputs)[0].amax(0) >= CONFIDENT
        return {
            index: name
            for index, name in self.module.config.id2label.items()
            if is_confident[index]
        }

    def _scores(self, outputs: list[torch.Tensor]) -> torch.Tensor:
        logits = outputs[0].float().cpu()
        # DETR has one more logit, for "no object"; its successors score each class on its own.
        competing = logits.shape[-1] > self.module.config.num_labels
        return logits.softmax(-1) if competing else logits.sigmoid()

    def candidates(self, outputs: list[torch.Tensor], prepared: Prepared) -> Candidates:
        scores, centred = self._scores(outputs)[..., self._label], outputs[1].float().cpu()
        # Boxes are shares of the padded input, of which the picture fills `size`.
        height, width = (
            side * padded / filled
            for side, padded, filled in zip(
                prepared.shape, prepared.pixels.shape[2:], prepared.size, strict=False
            )
        )
        boxes = box_convert(centred, "cxcywh", "xyxy") * torch.tensor([width, height] * 2)
        return list(zip(boxes, scores, strict=True))


def _processor_of(module: Any) -> Any:
    from transformers import AutoImageProcessor

    if not module.name_or_path:
        raise ValueError("This model's preprocessing is unknown. Pass processor= to load_detector.")
    return AutoImageProcessor.from_pretrained(module.name_or_path)
