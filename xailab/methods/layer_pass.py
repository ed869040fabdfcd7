"""One pass through a model, from which any number of CAMs take what they need."""

from __future__ import annotations

from contextlib import ExitStack
from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from ..models.borrowing import computing_in, device_and_dtype
from ..models.classifiers.classifier import Classifier
from ..models.classifiers.target import UTILITIES
from ..models.layer import Layer

_DIFFERENCE_STEP = 0.01


class _TwiceDifferentiable(TorchFunctionMode):
    """Spells out hardsigmoid, whose own derivative has no derivative."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return F.relu6(args[0] + 3) / 6 if func is F.hardsigmoid else func(*args, **(kwargs or {}))


class LayerPass:
    """Use it while `differentiating`. `order` is that of the highest derivative to be asked for."""

    def __init__(
        self, model: Classifier, inputs: Tensor, layer: Layer, precision: str, order: int
    ) -> None:
        self.model, self.inputs, self.layer, self.precision = model, inputs, layer, precision
        self._order = order
        self._leaf, self.logits = self._forward(1.0)
        self.dtype = self._leaf.dtype
        self.activations = layer.as_maps(self._leaf.detach()).float()
        self._gradients: dict[tuple[str, tuple[int, ...]], Tensor] = {}

    def gradient(self, utility: str, targets: Tensor) -> Tensor:
        """As (batch, channels, h, w), for one target of each image."""
        key = utility, tuple(targets.tolist())
        if key not in self._gradients:
            # Only the latest targets' gradients are asked for again.
            self._gradients = {old: one for old, one in self._gradients.items() if old[1] == key[1]}
            self._gradients[key] = self._gradient(utility, targets, self._leaf, self.logits)
        return self.layer.as_maps(self._gradients[key]).float()

    def shapley_weights(self, utility: str, targets: Tensor, hessian: str) -> Tensor:
        """W = grad U - H A / 2."""
        leaf = self._leaf
        gradient = self._gradient(utility, targets, leaf, self.logits, hessian == "autograd")
        if hessian != "autograd":
            above, below = (self._gradient(utility, targets, *one) for one in self._shifted)
            product = (above - below) / (2 * _DIFFERENCE_STEP)
        elif gradient.requires_grad:
            (product,) = torch.autograd.grad(
                gradient, leaf, leaf.detach(), retain_graph=True, materialize_grads=True
            )
        else:
            product = torch.zeros_like(gradient)
        return self.layer.as_maps(gradient.detach().float() - 0.5 * product.detach().float())

    @cached_property
    def _shifted(self) -> list[tuple[Tensor, Tensor]]:
        if self.precision != "float32" or self._leaf.element_size() < 4:
            raise ValueError("Finite differences need float32; use hessian='autograd'.")
        return [self._forward(1 + step) for step in (_DIFFERENCE_STEP, -_DIFFERENCE_STEP)]

    def _gradient(
        self, utility: str, targets: Tensor, leaf: Tensor, logits: Tensor, twice: bool = False
    ) -> Tensor:
        total = UTILITIES[utility](self.model, logits, targets).sum()
        return torch.autograd.grad(total, leaf, create_graph=twice, retain_graph=True)[0]

    def _forward(self, scale: float) -> tuple[Tensor, Tensor]:
        """The layer's output as a leaf, and the logits. No graph is built before the layer."""
        leaves, module = [], self.model.module
        with ExitStack() as stack:

            def start_graph(output: Tensor) -> Tensor:
                leaves.append((output.detach() * scale).requires_grad_(self._order > 0))
                if self._order == 2:
                    # Fused attention has no second derivative.
                    stack.enter_context(sdpa_kernel(SDPBackend.MATH))
                    stack.enter_context(_TwiceDifferentiable())
                return leaves[0].clone()

            stack.enter_context(self.layer.replaced(module, start_graph))
            stack.enter_context(computing_in(self.precision, device_and_dtype(module)[0]))
            logits = self.model(self.inputs.clone())
        return leaves[0], logits
