"""One detection's logit as a network's score, so that the gradient methods apply to it.

That is ODAM, by Zhao and Chan, arXiv 2304.06354.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from ...images.boxes import dice
from ..borrowing import device_and_dtype, differentiating
from ..classifiers.scores import Score
from ..layer import Layer, recording
from ..target import to_numpy
from .quality import Subject

Candidates = list[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class OpenNetwork:
    """A detector's network and its input (1, 3, H, W), of which the picture fills `size`."""

    module: nn.Module
    pixels: Tensor
    size: tuple[int, int]
    candidates: Callable[[Tensor], Candidates]
    is_in_backbone: Callable[[str], bool]


class DetectionScore(Score):
    """The logit of the candidate that earns the subject's q."""

    def __init__(self, network: OpenNetwork, subject: Subject, name: str) -> None:
        super().__init__(network.module, None, ["detection"], name)
        self.network, self._subject = network, subject

    def __call__(self, inputs: Tensor) -> Tensor:
        logits = []
        for boxes, scores in self.network.candidates(inputs.to(*device_and_dtype(self.module))):
            corners = to_numpy(boxes).astype(float)
            fits = dice(corners, self._subject.box) * self._subject.owns(corners)
            best = int((fits * to_numpy(scores)).argmax())
            # With no candidate of the subject's there is no gradient, and the map is blank.
            logits.append(scores[best].float().logit(1e-30) * float(fits[best] > 0))
        return torch.stack(logits).clamp(max=20)[:, None]

    def layer(self, inputs: Tensor, name: str | None = None) -> Layer:
        """By default the backbone's last map that reaches the score: a pyramid's own level."""
        layers, reached = self._layers
        in_backbone = [one for one in layers if self.network.is_in_backbone(one)]
        if not in_backbone:
            raise ValueError(f"{self.name} has no convolutional backbone. Use method='auto'.")
        usual = ([one for one in in_backbone if one in reached] or in_backbone)[-1]
        if name is not None and name not in reached:
            raise ValueError(
                f"The layer {name!r} has no feature map that reaches this detection. A layer that "
                f"works is {usual!r}."
            )
        return layers[name or usual]

    def trunk(self, inputs: Tensor) -> list[Layer]:
        return [self.layer(inputs)]

    @cached_property
    def _layers(self) -> tuple[dict[str, Layer], set[str]]:
        """The layers with feature maps, and those of them that get a gradient."""
        pixels = self.network.pixels
        with differentiating(self.module), recording(self.module) as outputs:
            score = self(pixels.clone().requires_grad_().clone())
            maps = {
                name: one
                for name, one in outputs.items()
                if one.ndim == 4 and one.requires_grad and _has_aspect_of(one, pixels)
            }
            wanted = list(maps.values())
            gradients = torch.autograd.grad(score, wanted, allow_unused=True) if maps else ()
        layers = {
            name: Layer(name, "channels first", (one.shape[2], one.shape[3]))
            for name, one in maps.items()
        }
        pairs = zip(maps, gradients, strict=True)
        return layers, {name for name, gradient in pairs if gradient is not None and gradient.any()}


def _has_aspect_of(maps: Tensor, pixels: Tensor) -> bool:
    (rows, columns), (height, width) = maps.shape[2:], pixels.shape[2:]
    is_grid = len(maps) == 1 and rows * columns > 1
    return is_grid and abs(rows * width - columns * height) <= max(height, width)
