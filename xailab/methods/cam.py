"""Class activation maps from one layer's output, its gradient and its Hessian."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..checks import check_choice, entry, name_of
from ..metrics.maps import finish_maps
from ..models.borrowing import check_precision, computed_in, differentiating
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.target import UTILITIES, chosen_targets
from .cams import CAMS, VARIANTS, CamMethod, Combine
from .layer_pass import LayerPass

OPTIONS = ("method", "variant", "utility", "layer", "hessian", "precision", "seed")


@dataclass(frozen=True)
class Cam:
    """One CAM, with its options."""

    method: str | Combine = "shapley"
    variant: str | None = None
    utility: str | None = None
    layer: str | None = None
    hessian: str = "autograd"
    precision: str = "float32"
    seed: int = 0

    def __post_init__(self) -> None:
        usual = self.entry
        variant = check_choice("variant", self.variant or usual.variant, VARIANTS)
        object.__setattr__(self, "variant", variant)
        utility = check_choice("utility", self.utility or usual.utility, UTILITIES)
        object.__setattr__(self, "utility", utility)
        check_choice("hessian", self.hessian, ("autograd", "finite-differences"))
        check_precision(self.precision)

    @property
    def entry(self) -> CamMethod:
        found = entry("method", self.method, CAMS)
        return (
            found
            if isinstance(found, CamMethod)
            else CamMethod(name_of(self.method), combine=found)
        )

    @property
    def title(self) -> str:
        usual = self.entry
        return usual.title if self.variant == usual.variant else f"{usual.title} ({self.variant})"

    def settings(self, model: Classifier, inputs: Tensor) -> dict[str, Any]:
        """The options, with the layer and the precision that they come to."""
        return vars(self) | {
            "method": name_of(self.method),
            "layer": model.layer(inputs, self.layer).name,
            "computed in": computed_in(self.precision, model.module),
        }

    def coarse(self, run: LayerPass, targets: Tensor) -> Tensor:
        """Maps (batch, h, w) for one target of each image."""
        method, activations = self.entry, run.activations
        if method.order == 2:
            weights = run.shapley_weights(str(self.utility), targets, self.hessian)
        elif method.order == 1:
            weights = run.gradient(str(self.utility), targets)
        else:
            weights = torch.ones_like(activations)
        if method.combine is None:
            return self.weighted(
                run, method.reweigh(activations, weights) if method.reweigh else weights
            )
        maps = torch.as_tensor(method.combine(activations, weights)).float()
        if maps.shape != activations[:, 0].shape:
            raise ValueError(
                f"{self.title} must return maps of shape {tuple(activations[:, 0].shape)}; "
                f"got {tuple(maps.shape)}."
            )
        return maps

    def weighted(self, run: LayerPass, weights: Tensor) -> Tensor:
        terms = VARIANTS[str(self.variant)](run.activations, weights.to(run.activations.device))
        maps = terms.sum(1).relu()
        # Where the terms cancel, as they do before a layer norm, only rounding is left.
        rounding = max(1e-4, torch.finfo(run.dtype).eps / 4) * terms.abs().sum(1).amax((1, 2))
        return maps * ~(maps.amax((1, 2)) <= rounding)[:, None, None]


def cam_maps(
    cams: Sequence[Cam], model: Classifier, inputs: Tensor, targets: Tensor | None, start: int = 0
) -> tuple[list[Tensor], Tensor, Tensor]:
    """Each CAM's maps (B, K, H, W), the logits and the targets (B, K), from one forward pass.

    The CAMs have one layer and precision. `start` is the first image's place in a longer series,
    which seeds its random map.
    """
    layer, order = model.layer(inputs, cams[0].layer), max(cam.entry.order for cam in cams)
    with differentiating(model.module):
        run = LayerPass(model, inputs, layer, cams[0].precision, order)
        targets = chosen_targets(run.logits, targets)
        by_gradient = [cam for cam in cams if cam.entry.order or cam.entry.combine]
        columns = [[cam.coarse(run, column) for cam in by_gradient] for column in targets.T]
        coarse = dict(zip(by_gradient, zip(*columns, strict=True), strict=True))
        for cam in cams:
            if weigh := cam.entry.channels:
                weights = torch.stack([weigh(run, *one) for one in enumerate(targets)], 1)
                coarse[cam] = tuple(cam.weighted(run, one[..., None, None]) for one in weights)
            elif cam not in coarse:
                coarse[cam] = random_maps(cam.seed, start, targets.shape, layer.grid).unbind(1)
    maps = [torch.stack(coarse[cam], 1).cpu() for cam in cams]
    if not all(one.isfinite().all() for one in maps):
        raise ValueError(f"The gradient at {layer.name!r} is NaN or infinite.")
    return [finish_maps(one, inputs.shape[-2:]) for one in maps], run.logits.detach().cpu(), targets


def random_maps(seed: int, start: int, shape: Sequence[int], grid: tuple[int, int]) -> Tensor:
    """Uniform noise on a grid, the same for an image however it is batched."""
    generators = (np.random.default_rng([seed, start + index]) for index in range(shape[0]))
    return torch.from_numpy(np.stack([g.random((shape[1], *grid), np.float32) for g in generators]))
