"""The table of class activation maps. docs/maps.md gives each one's paper."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from ..models.layer import replaying
from .layer_pass import LayerPass

# From a layer's activations and their gradient, each (batch, channels, h, w), to (batch, h, w).
Combine = Callable[[Tensor, Tensor], Tensor]

# Each gives the terms whose sum over the channels, after a ReLU, is the map.
VARIANTS: dict[str, Combine] = {
    "mean": lambda activations, weights: weights.mean((2, 3), keepdim=True) * activations,
    "hires": lambda activations, weights: weights * activations,
    "elementwise": lambda activations, weights: (weights * activations).relu(),
}

_BATCH_SIZE = 8
_FAR_BELOW = 1e7


@dataclass(frozen=True)
class CamMethod:
    """`order` is that of the derivatives that it needs.

    Its weights are those derivatives, or `reweigh` of the activations and them. With `channels`
    they come from a pass, one image's place in it, and its targets, as (targets, channels).
    `combine` makes the map itself.
    """

    title: str
    variant: str = "mean"
    utility: str = "logit"
    order: int = 1
    reweigh: Combine | None = None
    channels: Callable[[LayerPass, int, Tensor], Tensor] | None = None
    combine: Combine | None = None


def _plus_plus(activations: Tensor, gradients: Tensor) -> Tensor:
    totals = activations.sum((2, 3), keepdim=True)
    shares = gradients**2 / (2 * gradients**2 + totals * gradients**3 + 1e-6)
    return shares.nan_to_num(0, 0, 0) * gradients.relu()


def _axiomatic(activations: Tensor, gradients: Tensor) -> Tensor:
    return gradients * activations / (activations.sum((2, 3), keepdim=True) + 1e-7)


def _first_component(activations: Tensor, gradients: Tensor) -> Tensor:
    centred = activations.flatten(2) - activations.mean((2, 3))[..., None]
    component = (
        torch.linalg.svd(centred, full_matrices=False).Vh[:, 0] * centred.any((1, 2))[:, None]
    )
    # A component's sign is arbitrary, so its strongest position counts as positive.
    sign = component.gather(1, component.abs().argmax(1, keepdim=True)).sign()
    return (sign * component).relu().unflatten(1, activations.shape[2:])


def _masked_scores(run: LayerPass, image: int, targets: Tensor) -> Tensor:
    """Score-CAM: the softmax of the logits of the picture as seen through each feature map."""
    picture, logits = run.inputs[image], []
    for maps in run.activations[image].to(picture.device).split(_BATCH_SIZE):
        masks = F.interpolate(maps[:, None], picture.shape[1:], mode="bilinear", align_corners=True)
        masks -= masks.amin((2, 3), keepdim=True)
        masks /= masks.amax((2, 3), keepdim=True) + 1e-8
        logits.append(run.model.logits(picture * masks, run.precision)[:, targets])
    return torch.cat(logits).softmax(0).T


def _ablation_drops(run: LayerPass, image: int, targets: Tensor) -> Tensor:
    """Ablation-CAM: how far each logit falls without a channel. Only later layers run again."""
    copies = run.inputs[image].expand(_BATCH_SIZE, -1, -1, -1)
    count, lowest = run.activations.shape[1], float(run.activations[image].min())

    def logits() -> Tensor:
        return run.model.logits(copies, run.precision)[:, targets]

    def without(channels: Tensor) -> Tensor:
        def ablate(output: Tensor) -> Tensor:
            # Zero is no absence where activations have both signs.
            absent = (
                0 if lowest >= 0 else lowest - min(_FAR_BELOW, torch.finfo(output.dtype).max / 64)
            )
            run.layer.as_maps(output)[torch.arange(len(channels)), channels] = absent
            return output

        with run.layer.replaced(run.model.module, ablate):
            return logits()[: len(channels)]

    with replaying(run.model.module, run.layer, logits):
        ablated = torch.cat([without(some) for some in torch.arange(count).split(_BATCH_SIZE)])
        return (logits()[0] - ablated).T


CAMS: dict[str, CamMethod | Combine] = {
    "shapley": CamMethod("Shapley-CAM", utility="rest", order=2),
    "gradcam": CamMethod("Grad-CAM"),
    "hirescam": CamMethod("HiResCAM", "hires"),
    "gradcam++": CamMethod("Grad-CAM++", reweigh=_plus_plus),
    "xgradcam": CamMethod("XGrad-CAM", reweigh=_axiomatic),
    "layercam": CamMethod("Layer-CAM", "hires", reweigh=lambda _, gradients: gradients.relu()),
    "finercam": CamMethod("Finer-CAM", utility="finer"),
    "eigencam": CamMethod("Eigen-CAM", order=0, combine=_first_component),
    "scorecam": CamMethod("Score-CAM", order=0, channels=_masked_scores),
    "ablationcam": CamMethod("Ablation-CAM", order=0, channels=_ablation_drops),
    "random": CamMethod("Random", order=0),
}
