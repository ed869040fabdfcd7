"""The table of class activation maps. Shapley-CAM is Cai's, arXiv 2501.06261."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

# From a layer's activations and their gradient, each (batch, channels, h, w), to (batch, h, w).
Combine = Callable[[Tensor, Tensor], Tensor]

# Each gives the terms whose sum over the channels, after a ReLU, is the map.
VARIANTS: dict[str, Combine] = {
    "mean": lambda activations, weights: weights.mean((2, 3), keepdim=True) * activations,
    "hires": lambda activations, weights: weights * activations,
    "elementwise": lambda activations, weights: (weights * activations).relu(),
}


@dataclass(frozen=True)
class CamMethod:
    """`order` is that of the derivatives in its weights; 0 is a random map."""

    title: str
    variant: str = "mean"
    utility: str = "logit"
    order: int = 1
    combine: Combine | None = None


CAMS: dict[str, CamMethod | Combine] = {
    "shapley": CamMethod("Shapley-CAM", utility="rest", order=2),
    "gradcam": CamMethod("Grad-CAM"),
    "hirescam": CamMethod("HiResCAM", "hires"),
    "random": CamMethod("Random", order=0),
}
