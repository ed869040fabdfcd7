"""Class activation maps from one layer's output, its gradient and its Hessian."""

from __future__ import annotations

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from tqdm.auto import tqdm

from ..checks import check_choice, entry, name_of
from ..models.borrowing import check_precision, computing_in, device_and_dtype, differentiating
from ..models.classifiers.classifier import Classifier, as_batch, joined
from ..models.classifiers.layers import Layer, find_layer
from ..models.classifiers.loading import load_classifier
from ..models.classifiers.target import UTILITIES
from ..runs.fingerprint import differences, weights_sample
from .cams import CAMS, VARIANTS, CamMethod, Combine
from .saliency import Saliency

OPTIONS = ("method", "variant", "utility", "layer", "hessian", "precision", "seed")
_DIFFERENCE_STEP = 0.01


class _TwiceDifferentiable(TorchFunctionMode):
    """Spells out hardsigmoid, whose own derivative has no derivative."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return F.relu6(args[0] + 3) / 6 if func is F.hardsigmoid else func(*args, **(kwargs or {}))


@dataclass(frozen=True)
class Cam:
    """One way of making maps."""

    method: str | Combine = "shapley"
    variant: str | None = None
    utility: str | None = None
    layer: str | None = None
    hessian: str = "autograd"
    precision: str = "float32"
    seed: int = 0

    def __post_init__(self) -> None:
        usual = self._entry
        variant = check_choice("variant", self.variant or usual.variant, VARIANTS)
        object.__setattr__(self, "variant", variant)
        utility = check_choice("utility", self.utility or usual.utility, UTILITIES)
        object.__setattr__(self, "utility", utility)
        check_choice("hessian", self.hessian, ("autograd", "finite-differences"))
        check_precision(self.precision)

    @classmethod
    def of(cls, saliency: Saliency) -> Cam:
        """The way that made these maps, if `shapley_cam` did."""
        return cls(**{name: saliency.settings[name] for name in OPTIONS})

    @property
    def _entry(self) -> CamMethod:
        found = entry("method", self.method, CAMS)
        return (
            found
            if isinstance(found, CamMethod)
            else CamMethod(name_of(self.method), combine=found)
        )

    @property
    def title(self) -> str:
        usual = self._entry
        return usual.title if self.variant == usual.variant else f"{usual.title} ({self.variant})"

    def settings(self, model: Classifier, inputs: torch.Tensor) -> dict[str, Any]:
        """The options, with the precision that the model's own weights impose."""
        dtype = device_and_dtype(model.module)[1]
        return vars(self) | {
            "method": name_of(self.method),
            "layer": find_layer(model, inputs, self.layer).name,
            "computed in": self.precision if dtype == torch.float32 else str(dtype).split(".")[1],
        }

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
            if self._entry.order == 2 and self.hessian == "finite-differences":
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
            if self._entry.order == 0:
                coarse = random_maps(self.seed, start, targets.shape, layer.grid)
            else:
                weights = (self._weights(model, passes, one.to(logits.device)) for one in targets.T)
                coarse = torch.stack(
                    [
                        self._combined(features, layer.as_maps(w), activations.dtype)
                        for w in weights
                    ],
                    1,
                )
        if not coarse.isfinite().all():
            raise ValueError(f"The gradient at {layer.name!r} is NaN or infinite.")
        return finish_maps(coarse.cpu(), inputs.shape[-2:]), logits.detach().cpu(), targets.cpu()

    def _combined(
        self, features: torch.Tensor, weights: torch.Tensor, dtype: torch.dtype
    ) -> torch.Tensor:
        if self._entry.combine is not None:
            maps = torch.as_tensor(self._entry.combine(features, weights)).float()
            if maps.shape != features[:, 0].shape:
                raise ValueError(
                    f"{self.title} must return maps of shape {tuple(features[:, 0].shape)}; "
                    f"got {tuple(maps.shape)}."
                )
            return maps
        terms = VARIANTS[str(self.variant)](features, weights)
        maps = terms.sum(1).relu()
        # Where the terms cancel, as they do before a layer norm, only rounding is left.
        rounding = max(1e-4, torch.finfo(dtype).eps / 4) * terms.abs().sum(1).amax((1, 2))
        return maps * ~(maps.amax((1, 2)) <= rounding)[:, None, None]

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
                stack.enter_context(_TwiceDifferentiable())
                return leaves[0].clone()

            stack.enter_context(layer.replaced(model.module, start_graph))
            stack.enter_context(computing_in(self.precision, device_and_dtype(model.module)[0]))
            logits = model(inputs.clone())
        return leaves[0], logits

    def _weights(
        self,
        model: Classifier,
        passes: list[tuple[torch.Tensor, torch.Tensor]],
        targets: torch.Tensor,
    ) -> torch.Tensor:
        """W = grad U - H A / 2. Only a method of the second order has the second term."""
        by_autograd = self._entry.order == 2 and self.hessian == "autograd"
        gradient, *shifted = (
            torch.autograd.grad(
                UTILITIES[str(self.utility)](model, logits).gather(1, targets[:, None]).sum(),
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
    model: Any,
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
    classifier, cam = load_classifier(model), Cam(**options)
    items = as_batch(images)
    # Knowing the layers means that the model has run, and so that its classes are known too.
    settings = cam.settings(classifier, classifier.inputs(items[:1]))
    wanted = _target_rows(classifier, targets, len(items))
    parts = []
    starts = range(0, len(items), batch_size)
    for start in tqdm(starts, cam.title, disable=not progress, delay=2, leave=False):
        inputs, pictures = classifier.inputs_and_pictures(items[start : start + batch_size])
        rows = None if wanted is None else wanted[start : start + batch_size]
        parts.append((*cam(classifier, inputs, rows, start), pictures))
    maps, logits, chosen, pictures = map(joined, zip(*parts, strict=True))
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
        probabilities=model.probabilities(logits).numpy(),
        class_names=tuple(map(model.class_name, range(logits.shape[1]))),
        title=title,
        settings=settings | {"model": model.name, "weights": weights_sample(model.module)},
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
    rows = torch.tensor([model.class_index(target) for target in given.flat]).view(count, -1)
    if rows.shape[1] > 2 and set(rows.unique().tolist()) <= {0, 1}:
        raise ValueError("targets looks like a 0 or 1 for each label. Give the labels' indices.")
    return rows


def check_same_model(saliency: Saliency, model: Classifier) -> None:
    now = {"model": model.name, "weights": weights_sample(model.module)}
    if phrases := differences(saliency.settings, now, shared_only=True):
        raise ValueError(f"These maps are of another model: {'; '.join(phrases)}.")
