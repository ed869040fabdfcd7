"""Ultralytics models, through their own `predict`. The package itself is never imported."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torchvision.ops import box_convert

from ...images.reading import Picture
from ...runs.fingerprint import digest, weights_digest
from .base import MAX_ASPECT, Detector, as_detections, class_index
from .gradients import Candidates, OpenNetwork
from .quality import Detections

_LOWEST_SCORE, _SILENT = 1e-4, -100.0
_DEFAULT_SIDE, _STRIDE = 640, 32
_PADDING = 114 / 255
_SETUP = ("imgsz", "iou", "max_det", "augment")


class UltralyticsDetector(Detector):
    batch_size = 4

    def __init__(
        self, model: Any, label: int | str | None, size: int | None, device: str | None
    ) -> None:
        names = model.names if isinstance(model.names, dict) else dict(enumerate(model.names))
        self._label = class_index(label, names, len(names))
        self.by_default, self._size = label is None, size
        self._options = {"device": device} if device else {}
        self.settings = {"name": type(model).__name__, "label": names[self._label], "size": size}
        # Predicting fuses the layers and remembers its options, so it works on a copy.
        self._model = copy.deepcopy(model, {id(model.predictor): None})
        self._fingerprint = {
            "weights": weights_digest(model.model),
            "setup": digest(model.overrides.get(name) for name in _SETUP),
        }
        for branch in _class_branches(self._model.model.model[-1]):
            branch.register_forward_hook(_OnlyClass(self._label))

    def __getstate__(self) -> dict[str, Any]:
        # The predictor holds a lock, and is made again on the next call.
        model = copy.copy(self._model)
        model.predictor = None
        return vars(self) | {"_model": model}

    def fingerprint(self) -> dict[str, str | None]:
        return dict(self._fingerprint)

    def input_size(self, picture: Picture) -> list[int]:
        scale = self._long_side(picture) / max(picture.shape[:2])
        return [round(side * scale) for side in picture.shape[1::-1]]

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        results = self._model.predict(
            [np.ascontiguousarray(picture[..., ::-1]) for picture in pictures],  # It reads BGR.
            conf=_LOWEST_SCORE,
            classes=[self._label],
            verbose=False,
            **self._options | ({"imgsz": self._long_side(pictures[0])} if self._size else {}),
        )
        return [as_detections(result.boxes.xyxy, result.boxes.conf) for result in results]

    def opened(self, picture: Picture) -> OpenNetwork:
        # Predicting leaves weights that autograd cannot use, but a copy of them is free of that.
        with torch.inference_mode(False):
            network = copy.deepcopy(self._model.model)
        head = network.model[-1]
        if not _class_branches(head):
            raise ValueError(f"Gradients need a YOLO head; this model has {type(head).__name__}.")
        width, height = self.input_size(picture)
        resized = torch.from_numpy(cv2.resize(picture, (width, height))).permute(2, 0, 1) / 255
        pixels = F.pad(resized, (0, -width % _STRIDE, 0, -height % _STRIDE), value=_PADDING)

        def candidates(inputs: torch.Tensor) -> Candidates:
            output = network(inputs)
            while not isinstance(output, torch.Tensor):
                output = output[0]
            if getattr(head, "end2end", False):
                boxes, scores = output[..., :4], output[..., 4] * (output[..., 5] == self._label)
            else:
                boxes = box_convert(output[:, :4].transpose(1, 2), "cxcywh", "xyxy")
                scores = output[:, 4 + self._label]
            return list(zip(boxes * picture.shape[1] / width, scores, strict=True))

        in_head = f"model.{len(network.model) - 1}."
        return OpenNetwork(
            network,
            pixels[None],
            (height, width),
            candidates,
            lambda name: name.count(".") == 1 and not f"{name}.".startswith(in_head),
        )

    def _long_side(self, picture: Picture) -> int:
        """Ultralytics' `imgsz` is the long side, in multiples of its stride."""
        if self._size is None:
            return int(np.max(self._model.overrides.get("imgsz") or _DEFAULT_SIDE))
        aspect = min(MAX_ASPECT, max(picture.shape[:2]) / min(picture.shape[:2]))
        return round(self._size * aspect / _STRIDE) * _STRIDE


def _class_branches(head: Any) -> list[torch.nn.Module]:
    """The layers that give a YOLO head's class logits: cv3, or cv4 where cv3 is an embedding."""
    if not hasattr(head, "cv3") or not hasattr(head, "cv2"):
        return []
    has_embeddings = "Contrastive" in type((getattr(head, "cv4", None) or [None])[0]).__name__
    name = "cv4" if has_embeddings else "cv3"
    return [one for stem in (name, f"one2one_{name}") for one in getattr(head, stem, None) or ()]


class _OnlyClass:
    """Silences the other classes, since Ultralytics keeps only each candidate's top class."""

    def __init__(self, label: int) -> None:
        self._label = label

    def __call__(self, module: torch.nn.Module, arguments: Any, logits: torch.Tensor) -> None:
        logits[:, : self._label] = logits[:, self._label + 1 :] = _SILENT
