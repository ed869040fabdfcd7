"""Maps from gradients at many layers, or along a path."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from functools import partial

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from scipy.special import expit, ndtri
from scipy.stats import rankdata
from torch import Tensor

from ..models.balanced import Balanced
from ..models.borrowing import computing_in, device_and_dtype, differentiating
from ..models.classifiers.target import utility_of
from .cases import Case, Network

Map = NDArray[np.float32]

# A pass forward and back, in forward passes.
GRADIENT_COST = 2.3
_PATH_BATCH = 4
# Maps are worked on with a cell for four pixels, within these counts on the long side.
_STRIDE, _CELLS = 4, (56, 256)
# In cells.
_BLUR, _STEP_BLUR = 1.5, 0.5
_COALITION_GRID = 9
# The top shares that are in turn kept and hidden.
_SHARES = (0.1, 0.1, 0.2, 0.2, 0.05, 0.35, 0.15, 0.15)
# On the scale of normal scores: a mask's edge, how far from it ranks move, and all steps together.
_SOFTNESS, _BAND, _TRAVEL = 0.5, 1.4, 0.5
# In multiples of the root mean square.
_OUTSTANDING, _LONGEST_MOVE = 4, 4


class _Trunk:
    """A model's blocks, read on one grid of cells. Use it while `differentiating`."""

    def __init__(self, network: Network) -> None:
        self.network, size = network, np.array(network.inputs.shape[2:])
        layers = network.model.trunk(network.inputs)
        # The first, finest layers cost the most and hold mostly noise.
        self.layers = [one for one in layers if _STRIDE * one.grid[0] <= size[0] + 3] or layers
        cells = np.clip(size.max() // _STRIDE, *_CELLS)
        rows, columns = np.maximum(1, np.rint(size * cells / size.max())).astype(int).tolist()
        self.shape = rows, columns

    def run(
        self, shown: Map, utility: str | None, is_balanced: bool = False
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Each block's output and gradient, with the picture seen through the mask `shown`."""
        network, outputs = self.network, dict[str, Tensor]()
        module, inputs = network.model.module, network.inputs
        mask = F.interpolate(torch.tensor(shown)[None, None], inputs.shape[2:], mode="bilinear")
        masked = (inputs * mask.to(inputs.device)).requires_grad_(utility is not None).clone()
        with ExitStack() as stack:
            for layer in self.layers:
                stack.enter_context(layer.replaced(module, partial(outputs.setdefault, layer.name)))
            stack.enter_context(computing_in(network.precision, device_and_dtype(module)[0]))
            with Balanced() if is_balanced else nullcontext():
                logits = network.model(masked)
        seen, gradients = [outputs[layer.name] for layer in self.layers], []
        if utility is not None:
            score = utility_of(network.model, logits, network.index, utility)
            gradients = self._as_maps(torch.autograd.grad(score, seen, materialize_grads=True))
        return self._as_maps(seen), gradients

    def products(self, values: list[Tensor], gradients: list[Tensor]) -> list[Map]:
        """Each block's gradient times `values`, summed over the channels."""
        maps = []
        for value, gradient in zip(values, gradients, strict=True):
            coarse = (value * gradient).sum(0, dtype=torch.float32).cpu().numpy()
            fine = cv2.resize(coarse, self.shape[::-1])
            maps.append(_blurred(fine * (coarse.size / fine.size), _BLUR))
        if not np.isfinite(maps).all():
            raise ValueError("The model's gradient is NaN or infinite.")
        return maps

    def _as_maps(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(self.layers, outputs, strict=True)
        return [layer.as_maps(output.detach())[0] for layer, output in pairs]


def balanced_gradients(case: Case, budget: int, seed: int) -> Tensor:
    """Balanced gradient times activation, summed over all blocks."""
    trunk = _Trunk(case.network)
    with differentiating(case.network.model.module):
        run = trunk.run(np.ones(trunk.shape, np.float32), "centred logit", is_balanced=True)
    return case.on_picture(torch.from_numpy(np.sum(trunk.products(*run), 0)).relu())


def refined_gradients(case: Case, budget: int, seed: int) -> Tensor:
    """Balanced gradients over random coalitions, whose ranking the true gradients then correct."""
    passes = int((budget - 2) / GRADIENT_COST)
    pairs, trunk = passes // 6, _Trunk(case.network)
    with differentiating(case.network.model.module):
        values, changes = _over_coalitions(trunk, pairs, np.random.default_rng(seed))
        if not np.ptp(values):
            return torch.zeros(case.size)
        order = _refined(trunk, values, changes, passes - 1 - 2 * pairs)
    # Ranks forget how far a small cue stands out, so that is put back.
    order = order + (_unit(values) - _OUTSTANDING).clip(0)
    # The first values, in the new order. What speaks against the target stays near zero.
    levels = np.logaddexp(0, 4 * _unit(np.sort(values, None)))
    ranked = levels[rankdata(order, "ordinal") - 1].reshape(trunk.shape)
    return case.on_picture(torch.from_numpy(ranked))


def _over_coalitions(
    trunk: _Trunk, pairs: int, rng: np.random.Generator
) -> tuple[Map, list[Tensor]]:
    """The mean attribution, and what the picture changes in each block against a blank one."""
    shown = np.ones(trunk.shape, np.float32)
    blank, _ = trunk.run(0 * shown, None)
    changes: list[Tensor] = []
    own, gained, counts = np.zeros((3, *trunk.shape), np.float32)
    for turn in range(1 + 2 * pairs):
        if turn % 2:
            noise = cv2.resize(rng.standard_normal((_COALITION_GRID,) * 2), trunk.shape[::-1])
            shown = (noise > np.median(noise)).astype(np.float32)
        elif turn:
            shown = 1 - shown
        outputs, gradients = trunk.run(shown, "centred logit", is_balanced=True)
        changes = changes or [one - zero for one, zero in zip(outputs, blank, strict=True)]
        own += _unit(_agreeing(trunk.products(outputs, gradients)) * shown) * shown.mean() ** 0.5
        gained += _unit(_agreeing(trunk.products(changes, gradients)))
        counts += shown
    return _unit(own / counts) + _unit(gained), changes


def _refined(trunk: _Trunk, values: Map, changes: list[Tensor], steps: int) -> Map:
    """Keep or hide the top pixels, and move those near the cut by what they would add there."""
    for step in range(steps):
        values = _normal_scores(values)
        above = values - np.quantile(values, 1 - _SHARES[step % len(_SHARES)])
        _, gradients = trunk.run(expit((-above if step % 2 else above) / _SOFTNESS), "log-odds")
        gains = np.sum(trunk.products(changes, gradients), 0) * np.exp(-((above / _BAND) ** 2))
        moves = _unit(_blurred(gains, _STEP_BLUR)).clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        values = values + _TRAVEL / steps**0.5 * moves
    return values


def _agreeing(maps: list[Map]) -> Map:
    """The blocks' sum. One whose values cancel, as a CNN's early ones do, counts for little."""
    agreement = [max(0, one.sum()) / (np.abs(one).sum() + 1e-30) for one in maps]
    return np.tensordot(np.square(agreement) + 0.01, maps, 1).astype(np.float32)


def _normal_scores(values: Map) -> Map:
    return ndtri((rankdata(values) - 0.5) / values.size).reshape(values.shape).astype(np.float32)


def _unit(values: Map) -> Map:
    return values / np.float32(max(np.sqrt(np.square(values, dtype=float).mean()), 1e-30))


def _blurred(values: NDArray[np.floating], sigma: float) -> Map:
    """With zeros outside: a mirror would draw peaks to the picture's edge."""
    blurred = cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
    return np.asarray(blurred, np.float32)


def integrated_gradients(case: Case, budget: int, seed: int) -> Tensor:
    """The logit's gradient, integrated from the mean colour by Gauss-Legendre quadrature."""
    network = case.network
    model, inputs = network.model, network.inputs
    nodes, weights = torch.tensor(np.array(np.polynomial.legendre.leggauss(budget))).to(inputs)
    total = torch.zeros(inputs.shape[1:], device=inputs.device)
    batches = zip(nodes.split(_PATH_BATCH), weights.split(_PATH_BATCH), strict=True)
    with differentiating(model.module):
        for some, their_weights in batches:
            path = (inputs * (some[:, None, None, None] + 1) / 2).requires_grad_()
            with computing_in(network.precision, device_and_dtype(model.module)[0]):
                logits = model(path.clone())[:, network.index]
            total += torch.autograd.grad(logits, path, their_weights.to(logits))[0].sum(0)
    return case.on_picture((total * inputs[0]).sum(0).relu().float().cpu())
