"""Shapley-CAM (Cai, 2025), with Grad-CAM, HiResCAM and a random map as special cases."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from tqdm.auto import tqdm

from ..checks import check_choice
from ..models.borrowing import check_precision, computing_in, device_and_dtype, differentiating
from ..models.classifiers.classifier import Classifier, as_batch, load_classifier
from ..models.classifiers.layers import Layer, find_layer
from .saliency import Saliency

UTILITIES: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "rest": lambda logits: logits + logits.log_softmax(1),
    "logit": lambda logits: logits,
    "probability": lambda logits: logits.softmax(1),
}
VARIANTS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "mean": lambda weights, maps: (weights.mean((2, 3), keepdim=True) * maps).sum(1).relu(),
    "hires": lambda weights, maps: (weights * maps).sum(1).relu(),
    "elementwise": lambda weights, maps: (weights * maps).relu().sum(1),
}
# For each method: its name in figures, and the variant and utility that it has unless told.
METHODS = {
    "shapley": ("Shapley-CAM", "mean", "rest"),
    "gradcam": ("Grad-CAM", "mean", "logit"),
    "hirescam": ("HiResCAM", "hires", "logit"),
    "random": ("Random", "mean", "logit"),
}
_DIFFERENCE_STEP = 0.01


@dataclass(frozen=True)
class Cam:
    """One way of making maps."""

    method: str
    variant: str
    utility: str
    layer: str | None
    hessian: str
    precision: str
    seed: int

    @classmethod
    def choose(
        cls,
        method: str = "shapley",
        variant: str | None = None,
        utility: str | None = None,
        layer: str | None = None,
        hessian: str = "autograd",
        precision: str = "float32",
        seed: int = 0,
    ) -> Cam:
        _, usual_variant, usual_utility = METHODS[check_choice("method", method, METHODS)]
        return cls(
            method,
            check_choice("variant", variant or usual_variant, VARIANTS),
            check_choice("utility", utility or usual_utility, UTILITIES),
            layer,
            check_choice("hessian", hessian, ("autograd", "finite-differences")),
            check_precision(precision),
            seed,
        )

    @property
    def title(self) -> str:
        name, usual_variant, _ = METHODS[self.method]
        return name if self.variant == usual_variant else f"{name} ({self.variant})"

    def __call__(
        self, model: Classifier, inputs: torch.Tensor, targets: torch.Tensor | None, start: int = 0
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Maps (B, K, H, W), logits and targets (B, K), from one forward pass.

        `start` is the first image's place in a longer series, which seeds its random map.
        """
        layer = find_layer(model, inputs, self.layer)
        with differentiating(model.module):
            passes = [self._forward(model, layer, inputs, 1.0)]
            activations, logits = passes[0]
            if self.method == "shapley" and self.hessian == "finite-differences":
                if self.precision != "float32" or activations.element_size() < 4:
                    raise ValueError("Finite differences need float32; use hessian='autograd'.")
                scales = (1 + _DIFFERENCE_STEP, 1 - _DIFFERENCE_STEP)
                passes += [self._forward(model, layer, inputs, scale) for scale in scales]
            targets = logits.argmax(1, keepdim=True) if targets is None else targets.clone()
            if not 0 <= targets.min() <= targets.max() < logits.shape[1]:
                raise ValueError(
                    f"Targets must lie in 0..{logits.shape[1] - 1}, the model's classes."
                )
            features = layer.as_maps(activations.detach()).float()
            if self.method == "random":
                coarse = random_maps(self.seed, start, targets.shape, layer.grid)
            else:
                weights = (self._weights(passes, one.to(logits.device)) for one in targets.T)
                combine = VARIANTS[self.variant]
                coarse = torch.stack([combine(layer.as_maps(w), features) for w in weights], 1)
        if not coarse.isfinite().all():
            raise ValueError(f"The gradient at {layer.name!r} is NaN or infinite.")
        return finish_maps(coarse.cpu(), inputs.shape[-2:]), logits.detach().cpu(), targets.cpu()

    def _forward(
        self, model: Classifier, layer: Layer, inputs: torch.Tensor, scale: float
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The layer's output as a leaf, and the logits. No graph is built before the layer."""
        leaves = []
        with ExitStack() as stack:

            def start_graph(output: torch.Tensor) -> torch.Tensor:
                leaves.append((output.detach() * scale).requires_grad_())
                # Fused attention has no second derivative.
                stack.enter_context(sdpa_kernel(SDPBackend.MATH))
                return leaves[0].clone()

            stack.enter_context(layer.replaced(model.module, start_graph))
            stack.enter_context(computing_in(self.precision, device_and_dtype(model.module)[0]))
            logits = model(inputs.clone())
        return leaves[0], logits

    def _weights(
        self, passes: list[tuple[torch.Tensor, torch.Tensor]], targets: torch.Tensor
    ) -> torch.Tensor:
        """W = grad U - H A / 2. Only Shapley-CAM has the second term."""
        by_autograd = self.method == "shapley" and self.hessian == "autograd"
        gradient, *shifted = (
            torch.autograd.grad(
                UTILITIES[self.utility](logits).gather(1, targets[:, None]).sum(),
                leaf,
                create_graph=by_autograd,
                retain_graph=True,
            )[0]
            for leaf, logits in passes
        )
        leaf = passes[0][0]
        if shifted:
            product = (shifted[0] - shifted[1]) / (2 * _DIFFERENCE_STEP)
        elif gradient.requires_grad:
            (product,) = torch.autograd.grad(
                gradient, leaf, leaf.detach(), retain_graph=True, materialize_grads=True
            )
        else:
            product = torch.zeros_like(gradient)
        return gradient.detach().float() - 0.5 * product.detach().float()


def random_maps(seed: int, start: int, shape: torch.Size, grid: tuple[int, int]) -> torch.Tensor:
    """Uniform noise on the layer's grid, the same for an image however it is batched."""
    generators = (np.random.default_rng([seed, start + index]) for index in range(shape[0]))
    return torch.from_numpy(np.stack([g.random((shape[1], *grid), np.float32) for g in generators]))


def finish_maps(coarse: torch.Tensor, size: torch.Size) -> torch.Tensor:
    """Scale (B, K, h, w) maps to 0..1, resize them bilinearly, and scale them again."""
    return _scaled(F.interpolate(_scaled(coarse), size, mode="bilinear"))


def _scaled(maps: torch.Tensor) -> torch.Tensor:
    low, high = maps.amin((2, 3), keepdim=True), maps.amax((2, 3), keepdim=True)
    # Stretching a map that is constant up to rounding would show only the rounding.
    return torch.where(high - low > 1e-6 * high.abs(), (maps - low) / (high - low), 0)


def shapley_cam(
    model: Classifier | torch.nn.Module | str,
    images: Any,
    targets: Any = None,
    *,
    batch_size: int = 8,
    progress: bool = True,
    **options: Any,
) -> Saliency:
    """Maps of where `model` finds the target classes (by default, the predicted ones).

    `images` is a normalised tensor, or paths, arrays or PIL images. `targets` holds indices or
    names: one for all images, one for each, several for a single image, or a row for each image.
    `options` are method, variant, utility, layer, hessian, precision and seed.
    """
    classifier, cam = load_classifier(model), Cam.choose(**options)
    items = as_batch(images)
    wanted = _target_rows(classifier, targets, len(items))
    parts = []
    starts = range(0, len(items), batch_size)
    for start in tqdm(starts, cam.title, disable=not progress, delay=2, leave=False):
        inputs = classifier.inputs(items[start : start + batch_size])
        rows = None if wanted is None else wanted[start : start + batch_size]
        parts.append((*cam(classifier, inputs, rows, start), classifier.pictures(inputs)))
    maps, logits, chosen, pictures = (torch.cat(column) for column in zip(*parts, strict=True))
    settings = asdict(cam) | {"layer": find_layer(classifier, inputs, cam.layer).name}
    return as_saliency(classifier, maps, logits, chosen, pictures, cam.title, settings)


def as_saliency(
    model: Classifier,
    maps: torch.Tensor,
    logits: torch.Tensor,
    targets: torch.Tensor,
    pictures: torch.Tensor,
    title: str,
    settings: dict[str, Any],
) -> Saliency:
    return Saliency(
        maps=maps.flatten(0, 1).numpy(),
        targets=targets.flatten().numpy(),
        image_indices=np.arange(len(targets)).repeat(targets.shape[1]),
        pictures=pictures.numpy(),
        probabilities=logits.softmax(1).numpy(),
        class_names=tuple(map(model.class_name, range(logits.shape[1]))),
        title=title,
        settings=settings | {"model": model.name},
    )


def _target_rows(model: Classifier, targets: Any, count: int) -> torch.Tensor | None:
    if targets is None:
        return None
    given = np.array(targets.tolist() if isinstance(targets, torch.Tensor) else targets, object)
    if given.ndim == 0:
        given = given.repeat(count)
    if given.ndim > 2 or not given.size or (len(given) != count and (count, given.ndim) != (1, 1)):
        raise ValueError(
            f"There are {count} images but targets has shape {given.shape}. Give one class for "
            "all, one for each image, or a row of classes for each image."
        )
    return torch.tensor([model.class_index(target) for target in given.flat]).view(count, -1)
