"""torchvision's detectors, read before their score threshold."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import torch
from torchvision.models.detection import FCOS, RetinaNet, RetinaNet_ResNet50_FPN_Weights
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.ssd import SSD
from torchvision.ops import clip_boxes_to_image, nms

from ...images.reading import Picture
from ..borrowing import device_and_dtype
from .base import MAX_ASPECT, class_index
from .gradients import Candidates
from .network import NetworkDetector
from .patches import Prepared
from .quality import CONFIDENT

_COCO_NAMES = dict(enumerate(RetinaNet_ResNet50_FPN_Weights.DEFAULT.meta["categories"]))
_MAX_CANDIDATES = 3000


class TorchvisionDetector(NetworkDetector):
    """RetinaNet, FCOS, SSD and the R-CNNs. Their suppression of duplicates stays in place."""

    def __init__(
        self,
        module: Any,
        label: int | str | None,
        size: int | None,
        precision: str,
        accelerate: bool,
    ) -> None:
        super().__init__(module, precision, accelerate)
        self._is_dense = isinstance(module, (RetinaNet, FCOS, SSD))
        count = self._class_count()
        self._names = names = _COCO_NAMES if count == len(_COCO_NAMES) else {}
        self._label = class_index(1 if label is None and count == 2 else label, names, count)
        self._transform = transform = copy.deepcopy(module.transform).eval()
        if size is not None and transform.fixed_size:
            raise ValueError(f"{type(module).__name__} has a fixed input size; leave size out.")
        if size is not None:
            transform.max_size = size * MAX_ASPECT
            transform.min_size = (size,)
        self.settings = {
            "name": type(module).__name__,
            "label": names.get(self._label, self._label),
            "size": transform.min_size[-1],
            "precision": precision,
        }

    def _class_count(self) -> int:
        if not self._is_dense:
            return int(self.module.roi_heads.box_predictor.cls_score.out_features)
        head = self.module.head.classification_head
        return int(head.num_columns if isinstance(self.module, SSD) else head.num_classes)

    def configuration(self) -> Any:
        owner = self.module if self._is_dense else self.module.roi_heads
        transform, rpn = self._transform, getattr(self.module, "rpn", None)
        proposing = rpn and (
            rpn.nms_thresh,
            rpn.score_thresh,
            rpn._pre_nms_top_n,
            rpn._post_nms_top_n,
        )
        return (
            transform.image_mean,
            transform.image_std,
            transform.max_size,
            owner.nms_thresh,
            proposing,
        )

    def prepare(self, picture: Picture) -> Prepared:
        device, dtype = device_and_dtype(self.module)
        batch, _ = self._transform([torch.tensor(picture, device=device).permute(2, 0, 1) / 255])
        mean, std = self._transform.image_mean, self._transform.image_std
        return Prepared(
            batch.tensors.to(dtype), picture.shape, batch.image_sizes[0], mean, std, False
        )

    def forward(self, pixels: torch.Tensor, prepared: Prepared) -> list[torch.Tensor]:
        """The feature maps, and for one-stage detectors the heads' outputs after them."""
        features = self.module.backbone(pixels)
        named = features if isinstance(features, dict) else {"0": features}
        self._feature_names = list(named)
        maps = list(named.values())
        return [*maps, *self.module.head(maps).values()] if self._is_dense else maps

    def classes_in_view(self, outputs: list[torch.Tensor], prepared: Prepared) -> dict[int, Any]:
        mean, std = torch.tensor([prepared.mean, prepared.std]).to(prepared.pixels)[..., None, None]
        (found,) = self.module([prepared.pixels[0] * std + mean])
        indices = found["labels"][found["scores"] >= CONFIDENT].unique().tolist()
        return {index: self._names.get(index, index) for index in indices}

    def candidates(self, outputs: list[torch.Tensor], prepared: Prepared) -> Candidates:
        count, levels = len(outputs[0]), len(self._feature_names)
        images = ImageList(prepared.pixels.expand(count, -1, -1, -1), [prepared.size] * count)
        if self._is_dense:
            candidates = self._dense_candidates(images, outputs[:levels], outputs[levels:])
        else:
            candidates = self._second_stage(
                images, dict(zip(self._feature_names, outputs, strict=True))
            )
        threshold = (self.module if self._is_dense else self.module.roi_heads).nms_thresh
        scale = [prepared.shape[1] / prepared.size[1], prepared.shape[0] / prepared.size[0]] * 2
        found = []
        for boxes, scores in candidates:
            if not (boxes.isfinite().all() and scores.isfinite().all()):
                raise ValueError("The detector returned NaN or infinity.")
            best = scores.topk(min(_MAX_CANDIDATES, len(scores))).indices
            clipped = clip_boxes_to_image(boxes[best], prepared.size)
            kept = nms(clipped, scores[best], threshold)
            found.append((clipped[kept].cpu() * torch.tensor(scale), scores[best][kept]))
        return found

    def _dense_candidates(
        self, images: ImageList, maps: list[torch.Tensor], heads: list[torch.Tensor]
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        model = self.module
        anchors = model.anchor_generator(images, [one.float() for one in maps])[0]
        if isinstance(model, SSD):
            offsets, scores = heads[0], heads[1].float().softmax(-1)[..., self._label]
        else:
            offsets, scores = heads[1], heads[0][..., self._label].float().sigmoid()
        if isinstance(model, FCOS):
            scores = (scores * heads[2][..., 0].sigmoid()).sqrt()
        decode = (
            model.box_coder.decode if isinstance(model, FCOS) else model.box_coder.decode_single
        )
        return zip((decode(one, anchors) for one in offsets.float()), scores, strict=True)

    def _second_stage(
        self, images: ImageList, features: dict[str, torch.Tensor]
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        heads = self.module.roi_heads
        proposals, _ = self.module.rpn(images, features)
        pooled = heads.box_roi_pool(features, proposals, images.image_sizes)
        logits, offsets = heads.box_predictor(heads.box_head(pooled))
        boxes = heads.box_coder.decode(offsets.float(), proposals)[:, self._label]
        scores = logits.float().softmax(-1)[:, self._label]
        counts = [len(one) for one in proposals]
        return zip(boxes.split(counts), scores.split(counts), strict=True)
