"""Ultralytics models, through their own `predict`. The package itself is never imported."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ...images.reading import Picture
from ...runs.fingerprint import weights_digest
from .base import Detector, as_detections, class_index
from .quality import Detections

_LOWEST_SCORE = 1e-4


class UltralyticsDetector(Detector):
    batch_size = 4

    def __init__(
        self, model: Any, label: int | str | None, size: int | None, device: str | None
    ) -> None:
        names = model.names if isinstance(model.names, dict) else dict(enumerate(model.names))
        self._label = class_index(label, names, len(names))
        self._options = {
            name: value for name, value in (("imgsz", size), ("device", device)) if value
        }
        self.settings = {"name": type(model).__name__, "label": names[self._label], "size": size}
        self._model, self._weights = model, None
        if isinstance(getattr(model, "model", None), torch.nn.Module):
            # Predicting fuses the layers and remembers its options, so it works on a copy.
            self._model = copy.deepcopy(model, {id(model.predictor): None})
            self._weights = weights_digest(model.model)
            self._model.model.register_forward_hook(_OnlyClass(self._label, len(names)))

    def weights(self) -> str | None:
        return self._weights

    def detect(self, pictures: Sequence[Picture]) -> list[Detections]:
        results = self._model.predict(
            [np.ascontiguousarray(picture[..., ::-1]) for picture in pictures],  # It reads BGR.
            conf=_LOWEST_SCORE,
            classes=[self._label],
            verbose=False,
            **self._options,
        )
        return [as_detections(result.boxes.xyxy, result.boxes.conf) for result in results]


class _OnlyClass:
    """Silences the other classes, since Ultralytics keeps only each candidate's top class."""

    def __init__(self, label: int, count: int) -> None:
        self._count = count
        self._other_rows = [4 + index for index in range(count) if index != label]

    def __call__(self, module: torch.nn.Module, arguments: Any, output: Any) -> None:
        candidates = output[0] if isinstance(output, (tuple, list)) else output
        if isinstance(candidates, torch.Tensor) and candidates.shape[1] == 4 + self._count:
            candidates[:, self._other_rows] = 0
