"""One class's score, as a target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ...checks import check_choice, check_count
from ...images.reading import Picture
from ...shapley.samples import Floats
from ..borrowing import device_and_dtype, weights_state
from ..target import Target
from .classifier import Classifier

UTILITIES: dict[str, Callable[[Classifier, torch.Tensor], torch.Tensor]] = {
    "rest": lambda model, logits: logits + model.log_probabilities(logits),
    "logit": lambda model, logits: logits,
    "probability": lambda model, logits: model.probabilities(logits),
}


def class_of(model: Classifier, logits: torch.Tensor, target: int | str | None) -> int:
    """The index of the named class, or of the predicted one."""
    if target is None:
        return int(logits.argmax())
    return check_count("target", model.class_index(target), 0, logits.shape[1] - 1)


class ClassTarget(Target):
    def __init__(self, model: Classifier, index: int, utility: str) -> None:
        self.model, self.index = model, index
        self.utility = check_choice("utility", utility, UTILITIES)
        self.quantity = f"{'ReST' if utility == 'rest' else utility} of {model.class_name(index)}"
        device, dtype = device_and_dtype(model.module)
        self.tolerance = 1e-3 if device.type == "cpu" and dtype.itemsize >= 4 else 0.1

    def __call__(self, pictures: Sequence[Picture]) -> Floats:
        logits = self.model.logits(self.model.inputs(list(pictures)))
        return UTILITIES[self.utility](self.model, logits)[:, self.index].numpy()

    @property
    def settings(self) -> dict[str, Any]:
        model = {"name": self.model.name, **self.model.fingerprint()}
        return {"model": model, "target": self.index, "utility": self.utility}

    def state(self) -> Any:
        return weights_state(self.model.module)
