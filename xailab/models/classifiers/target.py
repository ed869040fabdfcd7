"""One class's score, as a target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...checks import check_choice, check_count
from ...images.reading import Picture
from ...shapley.samples import Floats
from ..borrowing import device_and_dtype, weights_state
from ..target import Target
from .classifier import Classifier

_FINER_RIVALS = 3


def _at(values: Tensor, targets: Tensor) -> Tensor:
    return values.gather(1, targets.to(values.device)[:, None])[:, 0]


def _centred(model: Classifier, logits: Tensor, targets: Tensor) -> Tensor:
    return _at(logits, targets) - (0 if model.is_sigmoid else logits.mean(1))


def _log_odds(model: Classifier, logits: Tensor, targets: Tensor) -> Tensor:
    if model.is_sigmoid:
        return _at(logits, targets)
    rivals = logits.scatter(1, targets.to(logits.device)[:, None], -torch.inf)
    return _at(logits, targets) - rivals.logsumexp(1)


def _finer(model: Classifier, logits: Tensor, targets: Tensor) -> Tensor:
    """The lead over the classes with the nearest logits, weighted by their probabilities."""
    if logits.shape[1] < 2:
        raise ValueError("Finer-CAM compares classes, and this target has no others.")
    own = _at(logits, targets)[:, None]
    distances = (logits - own).abs().scatter(1, targets.to(logits.device)[:, None], torch.inf)
    nearest = distances.topk(min(_FINER_RIVALS, logits.shape[1] - 1), largest=False).indices
    rivals = logits.gather(1, nearest)
    return (rivals.softmax(1) * (own - rivals)).sum(1)


# From a model, its logits (batch, classes) and a class for each row, to a number for each row.
UTILITIES: dict[str, Callable[[Classifier, Tensor, Tensor], Tensor]] = {
    "rest": lambda model, logits, targets: _at(logits + model.log_probabilities(logits), targets),
    "logit": lambda model, logits, targets: _at(logits, targets),
    "probability": lambda model, logits, targets: _at(model.probabilities(logits), targets),
    "centred logit": _centred,
    "log-odds": _log_odds,
    "finer": _finer,
}


def utility_of(model: Classifier, logits: Tensor, index: int, utility: str) -> Tensor:
    """One class's utility in each row."""
    return UTILITIES[utility](model, logits, torch.full((len(logits),), index))


def class_of(model: Classifier, logits: Tensor, target: int | str | None) -> int:
    """The index of the named class, or of the predicted one."""
    if target is None:
        return int(logits.argmax())
    return check_count("target", model.class_index(target), 0, logits.shape[1] - 1)


def target_rows(model: Classifier, targets: Any, count: int) -> Tensor | None:
    """(images, K) indices, from the forms in which users give classes."""
    if targets is None:
        return None
    given = np.array(targets.tolist() if isinstance(targets, Tensor) else targets, object)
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


def chosen_targets(logits: Tensor, targets: Tensor | None) -> Tensor:
    """The rows of targets, on the CPU; by default each image's predicted class."""
    targets = (logits.argmax(1, keepdim=True) if targets is None else targets).cpu().clone()
    if not 0 <= targets.min() <= targets.max() < logits.shape[1]:
        raise ValueError(f"Targets must lie in 0..{logits.shape[1] - 1}, the model's classes.")
    return targets


class ClassTarget(Target):
    def __init__(self, model: Classifier, index: int, utility: str) -> None:
        self.model, self.index = model, index
        self.utility = check_choice("utility", utility, UTILITIES)
        self.quantity = f"{'ReST' if utility == 'rest' else utility} of {model.class_name(index)}"
        device, dtype = device_and_dtype(model.module)
        self.tolerance = 1e-3 if device.type == "cpu" and dtype.itemsize >= 4 else 0.1

    def __call__(self, pictures: Sequence[Picture]) -> Floats:
        logits = self.model.logits(self.model.inputs(list(pictures)))
        return utility_of(self.model, logits, self.index, self.utility).numpy()

    @property
    def settings(self) -> dict[str, Any]:
        model = {"name": self.model.name, **self.model.fingerprint()}
        return {"model": model, "target": self.index, "utility": self.utility}

    def state(self) -> Any:
        return weights_state(self.model.module)
